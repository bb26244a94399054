"""The command tree."""

from importlib.metadata import version
from typing import Annotated

import typer

from . import bandwidth, bench, db, devices, explain, profile, tune
from .options import Debug, new_app

app = new_app()
for command in (devices.devices, bench.bench, tune.tune, explain.explain, profile.profile):
    app.command()(command)
app.command(context_settings=bandwidth.PARSING)(bandwidth.bandwidth)
app.add_typer(db.app, name="db", help="Import, export and inspect tuning results.")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("kernsmith"))
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
]


@app.callback()
def options(context: typer.Context, debug: Debug = False, _: Version = False) -> None:
    """BLAS, FFT and copy kernels, generated and tuned for CUDA and OpenCL devices."""
    context.obj = debug


def main() -> None:
    app(prog_name="kernsmith")
