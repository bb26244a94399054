"""What `kernsmith tune` tunes, and each problem's share of the budget."""

from typing import Any, NamedTuple

from ..bench import Spec
from ..bench.suites import for_tuning
from ..core.limits import Limits
from ..tuning.errands import Job
from ..tuning.program import needs_of
from .output import errors

LEAST_SECONDS = 4
"""For one of a program's problems. Those that would get less are left out."""


class Task(NamedTuple):
    name: str
    job: Job
    fixed: dict[str, Any]
    budget: float


def given_tasks(spec: Spec | None, limits: Limits, budget: float) -> list[Task]:
    """One problem, or the standard set."""
    specs = [spec] if spec else for_tuning(limits)
    # Products have by far the largest space, and the most to gain.
    weights = [3 if each.family == "gemm" else 1 for each in specs]
    tasks = []
    for each, weight in zip(specs, weights, strict=True):
        problem = each.posed()[0]
        jobs = Job.all_for(problem, limits, bool(each.options.get("beta")))
        if not jobs:
            raise ValueError(f"{each} has no parameters to tune")
        if each.config and not problem.tunable:
            errors.print(f"Only the parts of {each.op} are tuned, so {', '.join(each.config)} has no effect.")
        for job in jobs:
            whole, share = problem.tunable and job is jobs[-1], budget * weight / sum(weights) / len(jobs)
            tasks.append(
                Task(str(each if whole else job.problem.key), job, each.config if whole else {}, share)
            )
    return tasks


def program_tasks(command: str, device: str | None, budget: float) -> dict[str, list[Task]]:
    """By device. The budget is shared out by the square root of each problem's cost."""
    needs = needs_of(command, device, errors.print)
    weights = [need.seconds**0.5 for need in needs]
    while len(weights) > 1 and budget * weights[-1] < LEAST_SECONDS * sum(weights):
        weights.pop()
    if left := len(needs) - len(weights):
        errors.print(f"The budget leaves out the {left} cheapest of {len(needs)} problems.")
    tasks: dict[str, list[Task]] = {}
    for need, weight in zip(needs, weights, strict=False):
        name = f"{need.job.problem.key}, {need.calls} call{'s' * (need.calls > 1)}"
        tasks.setdefault(need.device, []).append(Task(name, need.job, {}, budget * weight / sum(weights)))
    return tasks
