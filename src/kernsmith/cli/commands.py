"""The command tree. A process imports only the command that it runs."""

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from .options import Debug, new_app

COMMANDS = "devices", "bench", "tune", "explain", "profile", "bandwidth", "db"
"""Each has a module of its name, with a function of that name or an `app` of smaller commands."""


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("kernsmith"))
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
]


def options(context: typer.Context, debug: Debug = False, _: Version = False) -> None:
    """BLAS, FFT and copy kernels, generated and tuned for CUDA and OpenCL devices."""
    context.obj = debug


def app_of(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = new_app()
    app.callback()(options)
    for name in names:
        module = import_module(f".{name}", __package__)
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, help=module.HELP)
        else:
            app.command(context_settings=getattr(module, "PARSING", None))(getattr(module, name))
    return app


def __getattr__(name: str) -> typer.Typer:
    """`app` has every command."""
    if name != "app":
        raise AttributeError(name)
    return app_of()


def main() -> None:
    app_of([word for word in sys.argv[1:2] if word in COMMANDS] or COMMANDS)(prog_name="kernsmith")
