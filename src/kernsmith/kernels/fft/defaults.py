"""Untuned configs for the FFT. They come from a model of the device, not from a table of lengths."""

from collections.abc import Iterator
from functools import lru_cache
from heapq import nsmallest
from itertools import permutations
from typing import NamedTuple

from ...core.dtypes import DType
from ...core.integers import ceil_div, ceil_power_of_two, divisors, floor_power_of_two, round_up
from ...core.limits import Limits
from . import model
from .config import LARGEST_PRIME, MOST_HELD, MOST_UNROLLED, FftConfig

_LONGEST = 16384
"""Beyond this, two passes beat one kernel even where it would fit."""
_SHORT_RUN = 512
"""Bytes. Where a stage would touch memory in shorter runs, a stage that only moves data may pay."""
_TYPICAL_GROUPS = model.Groups(
    padding=1.1, chain=600, resident_bytes=100_000, bulk=2, edge=0, repeats=0, first_repeats=0
)
_AHEAD_KIB = 3072


class Work(NamedTuple):
    length: int
    batch: int
    dtype: DType
    columns: bool
    """Whether neighbouring transforms lie closer together than neighbouring points."""
    packed: bool
    """Whether the source's rows follow each other without gaps."""


def config_for(work: Work, limits: Limits, radices: tuple[int, ...] = (), whole: bool = False) -> FftConfig:
    """With the given radices if any, and if `whole` without a split."""
    if not (radices or whole) and work.length > _longest(work, limits):
        return FftConfig(SPLIT=splits(work, limits)[0])
    if (
        not radices
        and work.length * work.dtype.itemsize > limits.shared_bytes
        and work.length <= LARGEST_PRIME
    ):
        return FftConfig((work.length,), limits.max_threads, limits.max_threads)  # in registers alone
    if limits.is_cpu:
        return _for_cpu(work, limits, radices)
    return min(rated(work, limits, [radices] if radices else _promising(work, 4)), key=lambda pair: pair[0])[
        1
    ]


def rated(work: Work, limits: Limits, choices: list[tuple[int, ...]]) -> Iterator[tuple[float, FftConfig]]:
    """Sensible configs for a GPU, each with its modelled duration."""
    itemsize = work.dtype.itemsize
    unit_bytes = 228 << 10 if limits.is_hopper else max(limits.shared_bytes, 64 << 10)
    slices = 1 if work.length * itemsize <= limits.shared_bytes else 2
    ahead = _AHEAD_KIB * (limits.prefetches and work.packed)
    for radices in choices:
        stages = model.describe_stages(radices, itemsize)
        for rows in _row_choices(work, limits):
            for threads in _thread_choices(radices, rows * work.length, slices, limits):
                residents = model.residents(radices, rows, threads, itemsize, slices, unit_bytes)
                duration = model.duration(
                    stages, model.describe_groups(radices, rows, threads, itemsize, residents)
                )
                # Where groups are few, two registers too many would cost a good share of them.
                pinned = residents if limits.backend == "cuda" and residents <= 4 else 0
                yield (
                    duration,
                    FftConfig(radices, rows, threads, SLICES=slices, RESIDENTS=pinned, AHEAD=ahead),
                )


def radix_choices(length: int, itemsize: int, movers: bool = True) -> list[tuple[int, ...]]:
    """Few, even stages, in every order of the first and last. `movers` adds radices of 1 that may pay."""
    counts = range(_fewest(length, 25), _fewest(length, 13) + 1 + (length < 200))
    choices = []
    for factors in (each for count in counts for each in sorted(_factorings(length, count, 25), key=sum)[:3]):
        for first, last in dict.fromkeys(permutations(factors, 2)) or [(length, 0)]:
            middle = list(factors)
            for radix in filter(None, (first, last)):
                middle.remove(radix)
            order = tuple(filter(None, (first, *middle, last)))
            heads, tails = (
                [(), (1,)] if movers and 1 < length * itemsize // end < _SHORT_RUN else [()]
                for end in (first, order[-1])
            )
            choices += [head + order + tail for head in heads for tail in tails]
    return choices


def splits(work: Work, limits: Limits) -> list[tuple[int, ...]]:
    """The most even first. A pass transforms columns, and wants room for several."""
    largest = max(LARGEST_PRIME, min(2048, limits.shared_bytes // work.dtype.itemsize // 8))
    return sorted(_factorings(work.length, max(2, _fewest(work.length, largest)), largest))[:16]


def _promising(work: Work, count: int) -> list[tuple[int, ...]]:
    def duration(radices: tuple[int, ...]) -> float:
        stages = model.describe_stages(radices, itemsize)
        if work.columns:  # runs lie across the rows, whatever the radices
            stages = stages._replace(read_waste=0, write_waste=0)
        return float(
            model.duration(stages, _TYPICAL_GROUPS._replace(resident_bytes=2e6 / (10 + max(radices))))
        )

    itemsize = work.dtype.itemsize
    return nsmallest(
        count, radix_choices(work.length, itemsize, not work.columns and work.length > 1), key=duration
    )


def _row_choices(work: Work, limits: Limits) -> list[int]:
    row_bytes = work.length * work.dtype.itemsize
    most = max(1, limits.shared_bytes // row_bytes)
    if work.columns:  # as wide as leaves room for two groups, but a sector at least
        wanted = max(
            32 // work.dtype.itemsize,
            min(256 // work.dtype.itemsize, (96 << 10) // row_bytes),
            4096 // row_bytes,
        )
        return [floor_power_of_two(min(wanted, most))]
    return sorted(
        {max(1, min(most, nbytes // row_bytes)) for nbytes in (2048, 4096, 6144, 8192, 12288, 16384, 24576)}
    )


def _thread_choices(radices: tuple[int, ...], points: int, slices: int, limits: Limits) -> list[int]:
    """Enough to do some stage in one round. A thread must hold its share of the first, to load it at once."""
    holding, room = (radices, MOST_HELD) if slices == 2 else (radices[:1], MOST_UNROLLED)
    least = max(
        ceil_div(points // radix, max(1, room // 2 // radix if slices == 2 else room // radix))
        for radix in holding
    )
    # Threads that idle through the widest stage would still hold its registers.
    wanted = {points // radix for radix in radices if radix > 1 and 2 * radix > max(radices)} or {points // 4}
    return sorted({min(limits.max_threads, 512, round_up(max(count, least), model.WARP)) for count in wanted})


def _for_cpu(work: Work, limits: Limits, radices: tuple[int, ...]) -> FftConfig:
    """One work-item, with a transform in each lane. Rows are first brought into lanes in memory order."""
    if not radices:
        radices = min(_factorings(work.length, _fewest(work.length, 13), 13))  # wider ones spill
        radices = radices if work.columns or work.length == 1 else (1, *radices, 1)
    room = floor_power_of_two(limits.shared_bytes // (work.length * work.dtype.itemsize))
    lanes = min(limits.lanes(work.dtype), 8, room, ceil_power_of_two(work.batch))
    return FftConfig(radices, lanes, 1, lanes, POWERS=0)


def _longest(work: Work, limits: Limits) -> int:
    """For one kernel. Slices double the room, if the threads' registers can hold the points meanwhile."""
    fitting = limits.shared_bytes // work.dtype.itemsize
    sliced = 0 if limits.is_cpu else min(2 * fitting, min(limits.max_threads, 256) * 16)
    return min(_LONGEST * 8 // work.dtype.itemsize, max(fitting, sliced, LARGEST_PRIME))


@lru_cache(maxsize=1024)
def _factorings(length: int, count: int, largest: int) -> tuple[tuple[int, ...], ...]:
    """Every way to write `length` as `count` falling factors from 2 to `largest`."""
    if count == 1:
        return ((length,),) if length <= largest else ()
    return tuple(
        (first, *rest)
        for first in divisors(length)
        if 1 < first <= largest and first < length <= first**count
        for rest in _factorings(length // first, count - 1, first)
    )


def _fewest(length: int, largest: int) -> int:
    return next(count for count in range(1, 64) if _factorings(length, count, largest))
