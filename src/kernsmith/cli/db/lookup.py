"""kernsmith db lookup."""

from typing import Annotated

import typer

from ...bench.spec import spell_settings
from ...core.limits import Limits
from ...database import Identity, Target, look_up
from ...runtime import current_device
from ..options import Batch, Csv, Debug, DeviceId, Dtype, Json, Words, required_problem, session
from ..output import Report


def lookup(
    context: typer.Context,
    words: Words = None,
    dtype: Dtype = None,
    batch: Batch = 1,
    device: DeviceId = None,
    name: Annotated[str, typer.Option(help="Look up for a GPU of this name that is not here,")] = "",
    vendor: Annotated[str, typer.Option(help="of this vendor,")] = "",
    architecture: Annotated[str, typer.Option(help="and of this architecture.")] = "",
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Show which config a problem gets, which level answered, and why."""
    with session(context, debug, device):
        report, spec = Report(as_json, as_csv), required_problem(words, dtype, batch)
        if name or vendor or architecture:
            identity = Identity.of(name or "unnamed", vendor, "gpu", architecture)
            target = Target(identity, Limits("opencl", identity.architecture, 32, 1024, 48 << 10))
        else:
            target = Target.of(current_device())
        problem, _ = spec.posed()
        answer = look_up(problem, target)
        entry, settings = answer.entry, answer.config.settings
        facts = {
            "device": str(target.identity),
            "key": str(problem.key),
            "level": answer.level,
            "source": answer.source,
            "why": answer.why,
        }
        stale = {"stale": bool(entry and entry.stale)}
        passed = [{"entry": str(each), "reason": reason} for each, reason in answer.passed_over]
        reasons = [f"{each}: {reason}" for each, reason in answer.passed_over]
        spelled = {"config": spell_settings(settings)}
        lines = [f"{label}: {text}" for label, text in (facts | spelled).items()]
        lines += [f"passed over: {reason}" for reason in reasons]
        report.print(
            {**facts, **stale, "config": settings, "passed_over": passed},
            [{**facts, **stale, **spelled, "passed_over": "\n".join(reasons)}],
            lambda console: console.print("\n".join(lines), soft_wrap=True),
        )
