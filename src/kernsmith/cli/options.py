"""What the commands share: common options, and exit codes. 1 is a failed check or run, and 2 bad input."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated

import typer

from ..bench import Spec
from ..core.errors import DeviceError
from ..database import DatabaseError
from ..runtime import Device
from ..runtime import device as use_device
from ..runtime.selection import find_device
from .output import errors

_MOST_BYTES = 1 << 55

Words = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[OP SHAPE [NAME=VALUE]...]",
        help="As in: gemm 4096x4096x512 transa=T. OP is matmul, copy, transpose, or in ks.blas or ks.fft.",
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


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )


def problem_in(words: list[str] | None, dtype: str | None, batch: int) -> Spec | None:
    if words:
        return _addressable(Spec.parse(" ".join(words).split() or words, dtype, batch))
    if dtype or batch != 1:
        raise ValueError("--dtype and --batch describe a problem, such as: fft 1024 --batch 100")
    return None


def required_problem(words: list[str] | None, dtype: str | None, batch: int) -> Spec:
    if (spec := problem_in(words, dtype, batch)) is None:
        raise ValueError("name a problem, such as: gemm 1024x1024x1024")
    return spec


def _addressable(spec: Spec) -> Spec:
    with suppress(OverflowError):
        if all(each.span.stop < _MOST_BYTES for planes in spec.operands.values() for each in planes):
            return spec
    raise ValueError(f"an array of this problem would span over {_MOST_BYTES >> 50} PiB")


def writable(option: str, path: Path) -> Path:
    """Checked before the run whose results it is for."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{option} cannot write {path}: it must be a file in a folder that exists")
    return path


def _named(name: str) -> Device:
    try:
        return find_device(name)
    except DeviceError as error:
        raise ValueError(*error.args) from None


@contextmanager
def session(context: typer.Context, debug: bool, device: str | None = None) -> Iterator[None]:
    try:
        with use_device(_named(device)) if device else nullcontext():
            yield
    except Exception as error:
        if debug or context.find_root().obj:
            raise
        bad_input = isinstance(error, ValueError | TypeError)
        expected = bad_input or isinstance(error, DeviceError | DatabaseError | MemoryError | OSError)
        errors.print(f"error: {error}" if expected else f"error: {error!r}; --debug shows where")
        raise typer.Exit(2 if bad_input else 1) from None
