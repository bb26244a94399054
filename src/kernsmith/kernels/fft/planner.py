"""Which algorithm a transform gets: one kernel, Bluestein's filter, or several passes over memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from heapq import nsmallest
from itertools import permutations
from math import inf, prod
from typing import TYPE_CHECKING

from ...core.integers import divisors, largest_prime, prime_factors, smooth_from
from ...core.limits import Limits
from ..copy.config import SECTOR_BYTES
from ..family import Arena
from . import chirp, passes
from .config import LARGEST_PRIME, LARGEST_RADIX, MOST_DIMENSIONS, FftConfig
from .defaults import Rated, by_duration, for_kernel
from .model import weight
from .radices import effort, factorings

if TYPE_CHECKING:
    from .problem import Fft

_TWO_PASSES = 2.1
"""About the least that they take."""
_SHORT = 4096
"""Points that get one kernel wherever they fit, unless a GPU has room for too few columns of them."""


@lru_cache(maxsize=64)
def best(problem: "Fft", limits: Limits) -> Rated:
    """The dearer ways are weighed only while all that have been found are slow."""
    if problem.is_cosine and len(problem.lengths) == 1:
        return best(problem.as_fourier(), limits)
    if problem.is_cosine:
        return _in_passes(problem, FftConfig(INNER=1), limits)
    options = [found] if (found := _in_one_kernel(problem, limits)) else []
    for length in paddings(problem, 3):
        if found := for_kernel(problem.as_filter(length).work, limits):
            options.append(_padded_to(length, found))
    is_short = prod(problem.lengths) <= _SHORT and (limits.is_cpu or not problem.work.columns)
    if options and is_short:
        return min(options, key=by_duration)

    def least() -> float:
        return min((each.duration for each in options), default=inf)

    if least() > _TWO_PASSES:
        options += [_in_passes(problem, config, limits) for config in divisions(problem, limits, 3)]
    if options and not is_short and least() > 1.25 * _TWO_PASSES:
        shared = [_in_passes(problem, config, limits) for config in sharings(problem, limits)]
        options += [each for each in shared if each.duration < 0.9 * least()]  # in place, they cost scratch
    if not options or (not is_short and least() > 2.5 * _TWO_PASSES):
        options += [_padded_to(each, best(problem.as_filter(each), limits)) for each in paddings(problem, 1)]
    return min(options, key=by_duration)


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
    roomy = max(LARGEST_PRIME, min(4096, limits.shared_bytes // SECTOR_BYTES // (1 + limits.is_cpu)))
    if (prime := largest_prime(length)) > roomy or prime == length:
        return

    def cost(split: tuple[int, ...]) -> float:
        unaligned = sum(pitch * itemsize % SECTOR_BYTES > 0 for pitch in (split[0], split[-1]))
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


def _padded_to(length: int, filtering: Rated) -> Rated:
    return Rated(filtering.duration, replace(filtering.config, PADDED=length))


def _in_passes(problem: "Fft", config: FftConfig, limits: Limits) -> Rated:
    parts = passes.parts(problem, config, Arena())
    few = bool(problem.work.few) and not limits.is_cpu
    total = sum(best(part, limits).duration * weight(part.work, part.count, few) for part in parts)
    return Rated(total / weight(problem.work, problem.count, few), config)
