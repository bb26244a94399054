"""kernsmith profile."""

from pathlib import Path
from typing import Annotated

import typer

from ..runtime import current_device
from .explain import plan_for
from .options import Batch, Csv, Debug, DeviceId, Dtype, Json, Words, required_problem, session, writable
from .output import Report, errors


def profile(
    context: typer.Context,
    words: Words = None,
    dtype: Dtype = None,
    batch: Batch = 1,
    device: DeviceId = None,
    runs: Annotated[int | None, typer.Option(help="By default, as many as take about a second.")] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a trace that Perfetto opens.")
    ] = None,
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Time each step of a call on the device, and set it against the roofline."""
    with session(context, debug, device):
        report, spec = Report(as_json, as_csv), required_problem(words, dtype, batch)
        trace = trace and writable("--trace", trace)
        measured = plan_for(spec, current_device()).profile(runs=runs)
        document = {"problem": str(spec), **measured.to_dict()}
        report.print(document, document["steps"], lambda _: print(measured))
        if trace:
            measured.trace(trace)
            errors.print(f"The trace is {trace}")
