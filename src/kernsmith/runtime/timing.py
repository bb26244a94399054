"""Timing rivals fairly. A device's speed drifts, so they take turns."""

from collections.abc import Callable, Mapping
from statistics import median
from time import sleep
from typing import TypeVar

from .base import Queue

K = TypeVar("K")

_SETTLE_SECONDS = 0.1
"""A CPU library's idle threads spin about this long, on the cores that the next rival needs."""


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
                sleep(_SETTLE_SECONDS)
                queue.time(work, repeats[name])  # and sleeping threads take a while to spread over the cores
            samples[name].append(queue.time(work, repeats[name]))
    return {name: median(times) for name, times in samples.items()}
