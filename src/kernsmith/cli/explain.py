"""kernsmith explain."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..bench import Spec
from ..bench.placement import unbacked
from ..core import headstart
from ..explain import Plan, plan
from ..explain.explanation import Explanation
from ..explain.resources import Reports
from ..explain.targets import absent, double_of
from ..runtime import Device, current_device
from .options import Batch, Debug, DeviceId, Dtype, Json, Words, required_problem, session
from .output import Report, errors


def explain(
    context: typer.Context,
    words: Words = None,
    dtype: Dtype = None,
    batch: Batch = 1,
    device: DeviceId = None,
    target: Annotated[str | None, typer.Option(help="A GPU that need not be here, such as sm_90a.")] = None,
    source: Annotated[bool, typer.Option("--source", help="Print the kernels, each under its step.")] = False,
    compiler: Annotated[
        bool | None, typer.Option(help="Wait for the registers of every kernel, or of none.")
    ] = None,
    export: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a reproducer there.")] = None,
    data: Annotated[str | None, typer.Option(help="The reproducer's data: random, unit or sawtooth.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of its random data.")] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Show what a call runs, and why. A NAME=VALUE that is no option of the call overrides its config."""
    with session(context, debug, device):
        if target is not None and device:
            raise ValueError("give either --device or --target")
        if export is None and (data, seed) != (None, None):
            raise ValueError("--data and --seed go with --export")
        spec = required_problem(words, dtype, batch)
        planned = plan_for(spec, double_of(current_device()) if target is None else absent(target))
        reports = Reports(
            planned.device, True if compiler is None and export else compiler, headstart.started
        )
        explanation, exported = Explanation(planned._subject, reports), {}
        if export is not None:
            from ..explain.export import export as write

            try:
                exported["reproducer"] = str(
                    write(explanation, export, "random" if data is None else data, seed or 0)
                )
            except FileExistsError as error:
                raise ValueError(error) from None
            errors.print(f"The reproducer is {exported['reproducer']}")
        text = "\n".join(explanation.sources.values()) if source else str(explanation)
        document = {"problem": str(spec), **explanation.to_dict(source), **exported}
        Report(as_json, False).print(document, [], lambda _: print(text))
        if headstart.started and reports.running:  # a compiler cannot be stopped, nor unloaded while it runs
            sys.stdout.flush()
            os._exit(0)


def plan_for(spec: Spec, device: Device) -> Plan:
    """It takes none of the device's memory."""
    args, kwargs = spec.call(unbacked(spec.operands, device.queue))
    return plan(spec.function, *args, **kwargs, config=spec.config)
