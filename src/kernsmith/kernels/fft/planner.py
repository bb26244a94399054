"""Which algorithm a transform gets: one kernel, Bluestein's filter, or several passes over memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from heapq import nsmallest
from itertools import permutations
from math import prod
from typing import TYPE_CHECKING

from ...core.integers import divisors, prime_factors, smooth_from
from ...core.limits import Limits
from ..family import Arena
from . import chirp, passes
from .config import LARGEST_PRIME, LARGEST_RADIX, MOST_DIMENSIONS, FftConfig
from .defaults import Rated, for_kernel
from .model import weight
from .radices import effort, factorings, largest_prime

if TYPE_CHECKING:
    from .problem import Fft

_TWO_PASSES = 2.1
"""About the least that they take."""
_SHORT = 4096
"""Points that get one kernel wherever they fit, unless a GPU has room for too few columns of them."""


@lru_cache(maxsize=64)
def best(problem: "Fft", limits: Limits) -> Rated:
    if problem.is_cosine:
        return (
            best(problem.as_fourier(), limits)
            if len(problem.lengths) == 1
            else _in_passes(problem, FftConfig(INNER=1), limits)
        )
    options = [each for each in (_in_one_kernel(problem, limits),) if each]
    for length in paddings(problem, 3):
        if found := for_kernel(problem.as_filter(length).work, limits):
            options.append(Rated(found.duration, replace(found.config, PADDED=length)))
    is_short = prod(problem.lengths) <= _SHORT and not (problem.work.columns and not limits.is_cpu)
    if not options or (min(options, key=_duration).duration > _TWO_PASSES and not is_short):
        options += [_in_passes(problem, config, limits) for config in divisions(problem, limits, 3)]
    if options and (least := min(options, key=_duration).duration) > 1.25 * _TWO_PASSES and not is_short:
        shared = (_in_passes(problem, config, limits) for config in sharings(problem, limits))
        options += [each for each in shared if each.duration < 0.9 * least]  # in place, they cost scratch
    if not options or (min(options, key=_duration).duration > 2.5 * _TWO_PASSES and not is_short):
        for length in paddings(problem, 1):
            found = best(problem.as_filter(length), limits)
            options.append(Rated(found.duration, replace(found.config, PADDED=length)))
    return min(options, key=_duration)


def paddings(problem: "Fft", count: int) -> list[int]:
    """Lengths for Bluestein's filter, the cheapest first."""
    length = problem.lengths[0]
    if len(problem.lengths) > 1 or problem.response or largest_prime(length) <= LARGEST_PRIME:
        return []
    shortest = chirp.shortest(problem.kind, length)
    near = nsmallest(40, smooth_from(shortest, (3, 5, 7, 11, 13) if length < 1000 else (3, 5, 7)))
    return nsmallest(count, near, key=lambda padded: padded * effort(padded))


def divisions(problem: "Fft", limits: Limits, count: int) -> list[FftConfig]:
    """Values of SPLIT or INNER, the likeliest first."""
    ndim, length = len(problem.lengths), problem.lengths[0]
    if ndim > 1:
        if ndim > MOST_DIMENSIONS + 1:
            return [FftConfig(INNER=2)]
        return [FftConfig(INNER=inner) for inner in range(1, min(ndim, MOST_DIMENSIONS + 1))]
    unfused = [FftConfig(INNER=1)] * (problem.response is not None and largest_prime(length) > LARGEST_RADIX)
    return unfused or [FftConfig(SPLIT=split) for split in _splits(problem, limits, count)]


def sharings(problem: "Fft", limits: Limits) -> list[FftConfig]:
    """Values of INNER and SPLIT together, which fill the chip in the first pass to spare the second."""
    lengths, found = problem.lengths, list[FftConfig]()
    if not problem.may_share or problem.aliased or len(lengths) > MOST_DIMENSIONS:
        return found
    for inner in range(1, len(lengths)):
        length, nbytes = lengths[-inner - 1], prod(problem.sink_shape[-inner:]) * problem.dtype.itemsize
        room = limits.shared_bytes * min(2, limits.cluster) // (8 if limits.is_cpu else 1)
        fitting = [early for early in divisors(length) if 1 < early < length and early * nbytes <= room]
        found += [FftConfig(INNER=inner, SPLIT=(early, length // early)) for early in sorted(fitting)[-2:]]
    return found


def _splits(problem: "Fft", limits: Limits, count: int) -> Iterator[tuple[int, ...]]:
    """A pass transforms columns, and wants room for several."""
    length, itemsize = problem.lengths[0], problem.dtype.itemsize
    roomy = max(LARGEST_PRIME, min(4096, limits.shared_bytes // 32 // (1 + limits.is_cpu)))
    if (prime := largest_prime(length)) > roomy or prime == length:
        return

    def cost(split: tuple[int, ...]) -> float:
        unaligned = sum(pitch * itemsize % 32 > 0 for pitch in (split[0], split[-1]))
        wasted = problem.kind != "complex" and 2 / split[0]
        return sum(effort(factor) + factor / 200 for factor in split) + unaligned + 30 * wasted

    found = 0
    for parts in range(2, len(prime_factors(length)) + 1):
        largest = min(roomy, max(prime, round(8 * length ** (1 / parts))))
        choices = {
            order
            for each in nsmallest(12, factorings(length, parts, largest), key=sum)
            for order in (permutations(each) if parts < 4 else [each])
        }
        chosen = nsmallest(count if not found else 1, sorted(choices), key=cost)
        yield from chosen
        found += bool(chosen)
        if found == 2 or (chosen and max(chosen[0]) * itemsize <= 8192):
            return


def _in_one_kernel(problem: "Fft", limits: Limits) -> Rated | None:
    strides = [abs(stride) for stride in problem.sink.guides[0].strides[-len(problem.lengths) :]]
    return for_kernel(problem.work, limits) if strides[-1] == min(strides) else None


def _in_passes(problem: "Fft", config: FftConfig, limits: Limits) -> Rated:
    parts = passes.parts(problem, config, Arena())
    few = bool(problem.work.few) and not limits.is_cpu
    total = sum(best(part, limits).duration * weight(part.work, part.count, few) for part in parts)
    return Rated(total / weight(problem.work, problem.count, few), config)


def _duration(rated: Rated) -> float:
    return rated.duration
