"""What runs inside the worker processes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from ..core.errors import DeviceError
from ..core.limits import Limits
from ..database import Trial
from ..database.records import unspell
from ..kernels.family import Arena, Config, Problem
from ..plans.tree import resolve
from ..runtime import Device, race
from .rig import Rig

_SLOW = 1.5
"""Times the best so far, past which one timing is enough."""

_checks: list[Callable[[], str | None]] = []


@dataclass(frozen=True)
class Job:
    problem: Problem[Any]
    """A standalone one."""
    scalars: tuple[complex, ...]

    @staticmethod
    def of(problem: Problem[Any], reads_output: bool = False) -> "Job":
        return Job(problem.standalone(), (1.0, 0.5 * reads_output)[: problem.scalar_count])

    @staticmethod
    def all_for(problem: Problem[Any], limits: Limits, reads_output: bool = False) -> list["Job"]:
        """Its passes, and then the problem itself if it has parameters to tune."""
        return [
            *map(Job.of, problem.passes(limits)),
            *[Job.of(problem, reads_output) for _ in range(problem.tunable)],
        ]

    def cases(self) -> list["Job"]:
        """What a winner is checked on."""
        relatives = self.problem.relatives()
        return [self, *(Job(each.standalone(), (0.75, -0.5)[: each.scalar_count]) for each in relatives)]

    def config(self, device: Device, spelled: str) -> Config:
        config: Config = self.problem.configure(device.limits, unspell(spelled))
        return config


def compile_ahead(device: Device, job: Job, config: str) -> None:
    for step in resolve(job.problem, job.config(device, config), device, Arena()).steps:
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


def prepare_check(device: Device, job: Job, case: Job, config: str) -> None:
    """The reference and the compiling, so that the check itself can have a short deadline."""
    rig = _rig(device, job) if case == job else Rig(case.problem, case.scalars, device.queue)
    _checks[:] = [partial(rig.fault, rig.runner(job.config(device, config)))]


def check(device: Device) -> str | None:
    """What is wrong with the prepared config's whole result."""
    return _checks.pop()()


def is_healthy(device: Device) -> bool:
    try:
        device.queue.finish()
    except DeviceError:
        return False
    return True


@lru_cache(maxsize=1)
def _rig(device: Device, job: Job) -> Rig:
    return Rig(job.problem, job.scalars, device.queue)
