"""The commands' arguments and exit codes: 0 for success, 1 for a failed check or run, 2 for bad input."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from typing import Annotated

import typer

from ..bench import SUITES, Spec
from ..core.errors import DeviceError
from ..runtime import current_queue
from ..runtime import device as use_device
from . import reports
from .output import Report, errors

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[OP SHAPE [NAME=VALUE]...]",
        help="As in: gemm 4096x4096x512 transa=T. OP is gemm, matmul, fft, ifft, copy or transpose.",
        show_default=False,
    ),
]
Dtype = Annotated[
    str | None, typer.Option(help="The problem's type: float32 unless given, for an FFT complex64.")
]
Batch = Annotated[int, typer.Option(help="How many such problems one call does.")]
DeviceId = Annotated[str | None, typer.Option("--device", help='An id from "kernsmith devices".')]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV alone.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("kernsmith"))
        raise typer.Exit


@app.callback()
def options(
    context: typer.Context,
    debug: Debug = False,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """BLAS, FFT and copy kernels, generated and tuned for CUDA and OpenCL devices."""
    context.obj = debug


@app.command()
def devices(context: typer.Context, as_json: Json = False, as_csv: Csv = False, debug: Debug = False) -> None:
    """List the devices, their limits and the defaults that each gets."""
    with _session(debug or context.obj):
        reports.devices(Report(as_json, as_csv))


@app.command()
def bench(
    context: typer.Context,
    words: Words = None,
    dtype: Dtype = None,
    batch: Batch = 1,
    suite: Annotated[str | None, typer.Option(help=f"A set of problems: {', '.join(SUITES)}.")] = None,
    device: DeviceId = None,
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Check against NumPy, and time beside the installed peers and the device's ceiling."""
    with _session(debug or context.obj, device):
        correct = reports.bench(Report(as_json, as_csv), _problems(words, dtype, batch, suite))
    raise typer.Exit(0 if correct else 1)


@app.command()
def tune(
    context: typer.Context,
    words: Words = None,
    dtype: Dtype = None,
    batch: Batch = 1,
    budget: Annotated[float, typer.Option(help="Seconds to search, shared among the problems.")] = 60,
    device: DeviceId = None,
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Search for faster configs of one problem or a standard set, and keep them for later processes."""
    with _session(debug or context.obj, device):
        reports.tune(Report(as_json, as_csv), _problems(words, dtype, batch, None), budget)


def _problems(words: list[str] | None, dtype: str | None, batch: int, suite: str | None) -> list[Spec]:
    if words and suite:
        raise ValueError("give either a problem or --suite")
    if words:
        return [Spec.parse(" ".join(words).split() or words, dtype, batch)]
    if dtype or batch != 1:
        raise ValueError("--dtype and --batch describe a problem, such as: fft 1024 --batch 100")
    if (name := (suite or "quick").lower()) not in SUITES:
        raise ValueError(f"unknown suite {suite!r}; choose one of {', '.join(SUITES)}")
    return SUITES[name](current_queue().context.device)


@contextmanager
def _session(debug: bool, device: str | None = None) -> Iterator[None]:
    try:
        with use_device(device) if device else nullcontext():
            yield
    except Exception as error:
        if debug:
            raise
        bad_input = isinstance(error, ValueError | TypeError)
        expected = bad_input or isinstance(error, DeviceError | MemoryError | OSError)
        errors.print(f"error: {error}" if expected else f"error: {error!r}; --debug shows where")
        raise typer.Exit(2 if bad_input else 1) from None


def main() -> None:
    app(prog_name="kernsmith")
