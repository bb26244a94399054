"""A model of how long a GPU takes over a config, relative to a plain copy of the same data.

Three things can hold a kernel back from the speed of memory: the load and store unit, which serves global
and shared memory alike; the issue of instructions; and latency, when too few bytes are resident.
"""

from functools import cache
from math import gcd, log2, prod
from typing import Any, NamedTuple

from ...core.integers import ceil_div, prime_factors, round_up

WARP = 32
REGISTERS = 65536
"""Of a compute unit."""


class Weights(NamedTuple):
    """Least-squares fits to timings of some thousands of configs on Hopper."""

    exchange: float = 0
    odd_exchange: float = 0.17
    twiddle: float = 0.089
    issue: float = 0.0046
    barrier: float = 2200
    chain: float = 14
    read_waste: float = 0.015
    write_waste: float = 0.14
    bulk: float = 0.0036
    edge: float = 0.91
    repeats: float = 0.0055
    first_repeats: float = 0.0018
    sharpness: float = 3.7


class Stages(NamedTuple):
    """What depends on the radices alone. Traffic is for one point, in units of its own size."""

    exchanges: float
    odd_exchanges: float
    twiddles: float
    read_waste: float
    write_waste: float
    """The share of sectors that an access covers only in part."""
    instructions: float
    """For 8 bytes."""


class Groups(NamedTuple):
    """What depends on the rows and threads as well."""

    padding: float
    """Instructions issued for each that is needed, since warps run whole."""
    chain: float
    """Instructions of the busiest thread."""
    resident_bytes: float
    bulk: float
    """The logarithm of a group's bytes. Memory serves small groups in a better order."""
    edge: float
    """The share of sectors that a group has in common with its neighbours."""
    repeats: float
    first_repeats: float
    """Rounds past the first, in the mean over the stages and in the first stage."""


def duration(stages: Any, groups: Any, weights: Weights = Weights()) -> Any:  # noqa: B008
    """Fields may be NumPy arrays, for fitting."""
    w = weights
    traffic = w.exchange * stages.exchanges + w.odd_exchange * stages.odd_exchanges
    traffic += w.twiddle * stages.twiddles
    issue = w.issue * stages.instructions * groups.padding
    latency = (w.barrier * stages.exchanges + w.chain * groups.chain) / groups.resident_bytes
    waste = w.read_waste * stages.read_waste + w.write_waste * stages.write_waste
    spread = w.bulk * groups.bulk + w.repeats * groups.repeats + w.first_repeats * groups.first_repeats
    memory = 1 + waste + w.edge * groups.edge + spread
    return sum(term**w.sharpness for term in (memory, traffic, issue, latency)) ** (1 / w.sharpness)


def describe_stages(radices: tuple[int, ...], itemsize: int) -> Stages:
    length, access = prod(radices), WARP * itemsize
    wastes = []
    for radix in (radices[0], radices[-1]):
        run = length // radix * itemsize if radix > 1 else access
        cuts = max(1, access / run)
        wastes.append(cuts * (1 - gcd(run, 32) / 32) * 32 / access)
    twiddled = [radix for radix in radices if radix > 1][:-1]
    return Stages(
        len(radices) - 1,
        sum(prod(radices[i:]) * itemsize % 128 > 0 for i in range(2, len(radices))),
        sum((radix - 1).bit_length() / radix for radix in twiddled),
        wastes[0],
        wastes[1],
        sum(_instructions(radix, i < len(radices) - 1) / radix for i, radix in enumerate(radices))
        * (0.6 + 3.2 / itemsize),
    )


def describe_groups(
    radices: tuple[int, ...], rows: int, threads: int, itemsize: int, residents: int
) -> Groups:
    points = rows * prod(radices)
    nbytes, rounds = points * itemsize, [ceil_div(points // radix, threads) for radix in radices]
    needed = issued = chain = 0.0
    for i, radix in enumerate(radices):
        count, instructions = points // radix, _instructions(radix, i < len(radices) - 1)
        needed += count * instructions
        issued += round_up(count, WARP) * instructions
        chain += rounds[i] * instructions
    repeats = [(count - 1) * (radix > 1) for count, radix in zip(rounds, radices, strict=True)]
    edge = (32 - gcd(nbytes, 32)) / nbytes
    return Groups(
        issued / needed,
        chain,
        residents * nbytes,
        log2(nbytes / 2048),
        edge,
        sum(repeats) / len(radices),
        repeats[0],
    )


def residents(
    radices: tuple[int, ...], rows: int, threads: int, itemsize: int, slices: int, unit_shared_bytes: int
) -> int:
    """Groups that fit a compute unit at once."""
    points = rows * prod(radices)
    warps = min(64, REGISTERS // (4 * WARP * _registers(radices, points, threads, itemsize, slices)) * 4)
    shared = 1024 + (len(radices) > 1) * points * itemsize * 17 // (16 * slices)
    return max(1, min(32, warps // ceil_div(threads, WARP), unit_shared_bytes // shared))


def _registers(radices: tuple[int, ...], points: int, threads: int, itemsize: int, slices: int) -> int:
    """About what a compiler gives a thread."""
    holding = radices if slices == 2 else radices[:1]
    held = max(ceil_div(points // radix, threads) * radix for radix in holding)
    return round_up(18 + max(radices) * (itemsize * 3 - 11) // 8 + min(held, 32 * slices), 8)


@cache
def _instructions(radix: int, twiddled: bool) -> float:
    """Of one butterfly: its arithmetic, twiddles, loads, stores and addresses."""
    return (
        _arithmetic(radix) + twiddled * max(0, 8 * (radix - 1) - 3 * (radix - 1).bit_length()) + 2 * radix + 8
    )


def _arithmetic(radix: int) -> float:
    factors = prime_factors(radix)
    if len(factors) < 2:
        return 4 if radix == 2 else (radix - 1) * (radix + 3)
    width, height = factors[0], radix // factors[0]
    rotations = 3 * (width - 1) * (height - 1) * (height % width == 0 and radix > 4)
    return width * _arithmetic(height) + height * _arithmetic(width) + rotations
