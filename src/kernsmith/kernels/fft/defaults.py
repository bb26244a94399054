"""Untuned configs for the FFT. They come from a model of the device, not from a table of lengths."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

from ...core.dtypes import DType
from ...core.integers import ceil_div, ceil_power_of_two, divisors, floor_power_of_two, round_up
from ...core.limits import Limits
from .config import MOST_HELD, FftConfig


class Work(NamedTuple):
    length: int
    batch: int
    dtype: DType
    columns: bool
    """Whether neighbouring transforms lie closer together than neighbouring points."""


@lru_cache(maxsize=1024)
def factorings(length: int, count: int, largest: int) -> tuple[tuple[int, ...], ...]:
    """Every way to write `length` as `count` falling factors from 2 to `largest`."""
    if count == 1:
        return ((length,),) if length <= largest else ()
    return tuple(
        (first, *rest)
        for first in divisors(length)
        if 1 < first <= largest and first < length <= first**count
        for rest in factorings(length // first, count - 1, first)
    )


def fewest(length: int, largest: int) -> int:
    return next(count for count in range(1, 64) if factorings(length, count, largest))


def radix_choices(length: int) -> list[tuple[int, ...]]:
    counts = range(fewest(length, 32), fewest(length, 16) + 2)
    orders = sorted({o for n in counts for f in factorings(length, n, 32) for o in permutations(f)})
    return [(1,) * a + order + (1,) * b for order in orders for a in (0, 1) for b in (0, 1)]


def config_for(work: Work, limits: Limits, radices: tuple[int, ...] = (), whole: bool = False) -> FftConfig:
    if not (radices or whole) and work.length > longest(work, limits):
        return FftConfig(SPLIT=splits(work, limits)[0])
    length = work.length
    if not radices:
        radices = min(factorings(length, fewest(length, 16), 16))
        if not work.columns and length > 1 and (limits.is_cpu or length < 64):
            radices = (1, *radices, 1)
    nbytes = length * work.dtype.itemsize
    if limits.is_cpu:
        lanes = min(limits.lanes(work.dtype), 8, floor_power_of_two(limits.shared_bytes // nbytes), ceil_power_of_two(work.batch))
        return FftConfig(radices, lanes, 1, lanes, POWERS=0)
    rows = max(1, 16384 // nbytes, 4 * work.columns)
    rows = max(1, min(rows, limits.shared_bytes // nbytes))
    threads = min(limits.max_threads, 256, round_up(ceil_div(rows * length, max(radices)), 32))
    return FftConfig(radices, rows, threads, SLICES=1 + (nbytes > limits.shared_bytes))


def longest(work: Work, limits: Limits) -> int:
    """The longest transform worth one kernel."""
    return min(16384, limits.shared_bytes // work.dtype.itemsize * (1 if limits.is_cpu else 2))


def splits(work: Work, limits: Limits) -> list[tuple[int, ...]]:
    largest = max(16, min(2048, limits.shared_bytes // work.dtype.itemsize // 4))
    return sorted(factorings(work.length, max(2, fewest(work.length, largest)), largest))[:16]
