"""What runs inside the worker processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..core.errors import DeviceError
from ..database import Trial
from ..database.records import unspell
from ..kernels.family import Arena, Config, Problem
from ..plans.schedule import lower
from ..runtime import Device, race
from .rig import Rig

_SLOW = 1.5
"""Times the best so far, past which one timing is enough."""


@dataclass(frozen=True)
class Job:
    problem: Problem[Any]
    """A standalone one."""
    scalars: tuple[complex, ...]

    @staticmethod
    def of(problem: Problem[Any], reads_output: bool = False) -> "Job":
        return Job(problem.standalone(), (1.0, 0.5 * reads_output)[: problem.scalar_count])

    def config(self, device: Device, spelled: str) -> Config:
        config: Config = self.problem.configure(device.limits, unspell(spelled))
        return config


def compile_ahead(device: Device, job: Job, config: str) -> None:
    for step in lower(job.problem, job.config(device, config), device, Arena()):
        device.compile_ahead(step)


def set_up(device: Device, job: Job) -> None:
    _rig(device, job)


def measure(device: Device, job: Job, config: str, best: float) -> Trial:
    rig = _rig(device, job)
    run = rig.runner(job.config(device, config))
    if fault := rig.glance(run):
        return Trial(None, "wrong", fault)
    # Under 20 us, a single call would time the host.
    if best > 2e-5 and (once := device.queue.time(run, 1)) > _SLOW * best + 2e-4:
        return Trial(once)
    return Trial(race(device.queue, {config: run}, rounds=3, burst=0.002)[config])


def compare(device: Device, job: Job, configs: Sequence[str]) -> dict[str, float]:
    rig = _rig(device, job)
    return race(
        device.queue,
        {config: rig.runner(job.config(device, config)) for config in configs},
        rounds=7,
        foreign=False,
    )


def examine(device: Device, job: Job, config: str) -> str | None:
    """What is wrong with a config's whole result, on the problem itself or on its relatives."""
    rig, settings = _rig(device, job), job.config(device, config)
    if fault := rig.fault(rig.runner(settings)):
        return fault
    for relative in job.problem.relatives():
        rig = Rig(relative.standalone(), (0.75, -0.5)[: relative.scalar_count], device.queue)
        if fault := rig.fault(rig.runner(settings)):
            return fault
    return None


def is_healthy(device: Device) -> bool:
    try:
        device.queue.finish()
    except DeviceError:
        return False
    return True


@lru_cache(maxsize=1)
def _rig(device: Device, job: Job) -> Rig:
    return Rig(job.problem, job.scalars, device.queue)
