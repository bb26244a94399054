"""A budgeted local search: change a few parameters of the best config so far, and keep what is faster."""

import math
import os
import random
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from time import monotonic
from typing import Any

from .. import database
from ..core.errors import ConfigError, DeviceError
from ..core.limits import Limits
from ..kernels.family import Config, Problem, Setting
from ..plans import Schedule, forget_bindings, plan
from ..runtime import Queue, race
from .rig import Rig

_MARGIN = 0.99
"""A winner must take less than this share of the default's time. The rest is noise."""
_FINALISTS = 3
_PATIENCE = 2000
"""Draws in a row that are illegal or already tried, after which the space counts as used up."""


@dataclass(frozen=True)
class Trial:
    config: dict[str, Setting]
    seconds: float
    """For one call; infinite if the config failed."""
    fault: str | None = None


@dataclass(frozen=True)
class Tuning:
    config: dict[str, Setting]
    """The winner, which later calls use."""
    seconds: float
    default_seconds: float
    """One call with the winner, and with the config that was in use, timed in turns."""
    trials: tuple[Trial, ...]
    saved: bool
    """Whether later processes will use it too, which needs a writable cache folder."""

    def __repr__(self) -> str:
        gain = self.default_seconds / self.seconds
        return f"<Tuning: {gain:.2f}x in {len(self.trials)} trials, {self.config}>"


def tune(
    operation: Callable[..., Any],
    /,
    *args: Any,
    budget: float = 30,
    seed: int = 0,
    progress: Callable[[Trial], object] | None = None,
    **kwargs: Any,
) -> Tuning:
    """Search about `budget` seconds for the fastest config of `operation(*args, **kwargs)`, and keep it.

    Only the arrays' layouts are used. `config=` gives a starting point, and `progress` hears of each trial.
    """
    if not 0 < budget < math.inf:
        raise ValueError(f"budget must be a positive number of seconds, not {budget}")
    deadline = monotonic() + budget
    start = plan(operation, *args, **kwargs)
    binding, device = start._binding, start.device
    if (problem := binding.problem) is None:
        raise ValueError("the result is empty, so there is nothing to tune")
    scalars = binding.check_scalars(start._scalars)
    queue = start.host_queue()
    rig = Rig(
        problem,
        binding.layouts,
        [scalars[0] or 1, *scalars[1:]] if scalars else [],
        binding.operation.reads_output(scalars),
        queue,
    )

    trials: dict[Config, Trial] = {}
    workers = 1 if device.limits.backend == "opencl" else min(8, os.cpu_count() or 1)
    generator, batch = random.Random(seed), [binding.config]
    with ThreadPoolExecutor(workers) as pool:
        while batch:
            for config, built in zip(
                batch, list(pool.map(lambda config: _build(rig, config), batch)), strict=True
            ):
                if not trials or monotonic() < deadline:
                    trials[config] = _try(rig, queue, config, built)
                    if progress:
                        progress(trials[config])
            best = min(trials, key=lambda config: trials[config].seconds)
            candidates = _neighbours(problem, device.limits, best, trials, generator)
            batch = list(islice(candidates, workers if monotonic() < deadline else 0))

    sound = sorted(
        (config for config in trials if not trials[config].fault), key=lambda config: trials[config].seconds
    )
    if not sound:
        raise DeviceError(f"no config gave the right result on {device}: {trials[binding.config].fault}")
    incumbent = binding.config if binding.config in sound else sound[0]
    times = race(
        queue, {config: rig.runner(rig.build(config)) for config in [incumbent, *sound[:_FINALISTS]]}
    )
    winner = min(times, key=lambda config: times[config] * (_MARGIN if config == incumbent else 1))
    saved = database.remember(device.name, device.limits, problem.family, problem.key, winner.settings)
    forget_bindings()
    return Tuning(winner.settings, times[winner], times[incumbent], tuple(trials.values()), saved)


def _build(rig: Rig, config: Config) -> Schedule | DeviceError:
    try:
        return rig.build(config)
    except DeviceError as error:
        return error


def _try(rig: Rig, queue: Queue, config: Config, built: Schedule | DeviceError) -> Trial:
    try:
        if isinstance(built, DeviceError):
            raise built
        if fault := rig.fault(built):
            return Trial(config.settings, math.inf, fault)
        return Trial(config.settings, race(queue, {config: rig.runner(built)}, rounds=3)[config])
    except DeviceError as error:
        return Trial(config.settings, math.inf, str(error))


def _neighbours(
    problem: Problem[Any], limits: Limits, best: Config, tried: Collection[Config], generator: random.Random
) -> Iterator[Config]:
    """Legal, untried configs. Some keep only the change, and let the family suit the rest to it."""
    space = {name: values for name, values in problem.space(limits).items() if len(values) > 1}
    seen, misses = set(tried), 0
    while space and misses < _PATIENCE:
        misses += 1
        names = generator.sample(sorted(space), min(len(space), generator.choice((1, 1, 2, 2, 3, 4))))
        changes = {name: generator.choice(space[name]) for name in names}
        with suppress(ConfigError):
            config = problem.configure(
                limits, changes if generator.random() < 0.25 else best.settings | changes
            )
            if config not in seen:
                seen.add(config)
                misses = 0
                yield config
