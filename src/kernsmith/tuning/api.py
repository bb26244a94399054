"""ks.tune."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..database import Store
from ..kernels.family import Settings
from ..plans import forget_bindings, plan
from .errands import Job
from .session import Attempt, Options, Session, Tuning
from .station import Station


def tune(
    operation: Callable[..., Any],
    /,
    *args: Any,
    budget: float = 30,
    seed: int = 0,
    exhaustive: bool = False,
    config: Settings | None = None,
    progress: Callable[[Attempt, float], object] | None = None,
    **kwargs: Any,
) -> Tuning:
    """Search about `budget` seconds for the fastest config of `operation(*args, **kwargs)`, and store it.

    Only the arrays' layouts are used. `config` holds some parameters fixed. `progress` is called with each
    trial and the best time so far.
    """
    options = Options(budget, seed, exhaustive, config, progress)
    planned = plan(operation, *args, config=config, **kwargs)
    if (problem := planned._binding.problem) is None:
        raise ValueError("the result is empty, so there is nothing to tune")
    jobs = Job.all_for(
        problem, planned.device.limits, planned._binding.operation.reads_output(planned._scalars)
    )
    if not jobs:
        raise ValueError(f"{planned._binding.operation.name} has no parameters to tune")
    if config and not problem.tunable:
        name = planned._binding.operation.name
        warnings.warn(f"only the parts of {name} are tuned, so config has no effect", stacklevel=2)
    tunings = []
    try:
        with Store(writable=True) as store, Station(planned.device) as station:
            for job in jobs:
                own = config if problem.tunable and job is jobs[-1] else None
                tunings.append(
                    Session(job, station, store, replace(options, budget=budget / len(jobs), fixed=own)).run()
                )
    finally:
        forget_bindings()
    return replace(tunings[-1], passes=tuple(tunings[:-1]))
