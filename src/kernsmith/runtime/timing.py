"""Timing rivals fairly, and summing up many times. A device's speed drifts, so rivals take turns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, pstdev
from time import sleep
from typing import TypeVar

from .base import Queue

K = TypeVar("K")

SETTLE_SECONDS = 0.1
"""A CPU library's idle threads spin about this long, on the cores that the next rival needs."""


@dataclass(frozen=True)
class Samples:
    """Times in seconds. All but the median leave out those beyond two standard deviations of the mean."""

    runs: int
    pruned: int
    mean: float
    median: float
    deviation: float
    least: float
    most: float

    @staticmethod
    def of(times: Sequence[float]) -> "Samples":
        middle, reach = median(times), 2 * pstdev(times)
        mean = fmean(times) if reach else middle
        kept = [time for time in times if abs(time - mean) <= reach] or times
        pruned = len(times) - len(kept)
        return Samples(len(times), pruned, fmean(kept), middle, pstdev(kept), min(kept), max(kept))


def race(
    queue: Queue,
    rivals: Mapping[K, Callable[[], object]],
    rounds: int = 5,
    burst: float = 0.004,
    foreign: bool = True,
) -> dict[K, float]:
    """The median seconds for one call of each rival. A turn is a burst of calls of about `burst` seconds.

    `foreign` says that some rivals are other libraries, with threads of their own.
    """
    shares_cores = queue.context.device.limits.is_cpu and foreign and len(rivals) > 1
    repeats, samples = {}, {name: list[float]() for name in rivals}
    for name, work in rivals.items():
        work()
        repeats[name] = max(1, min(200, round(burst * (1 + 9 * shares_cores) / queue.time(work, 1))))
    for _ in range(rounds):
        for name, work in rivals.items():
            if shares_cores:
                sleep(SETTLE_SECONDS)
                queue.time(work, repeats[name])  # and sleeping threads take a while to spread over the cores
            samples[name].append(queue.time(work, repeats[name]))
    return {name: median(times) for name, times in samples.items()}
