"""A model of how long a GPU takes over a config, relative to a plain copy of the same data.

Three things can hold a kernel back from the speed of memory: the load and store unit, which serves global
and shared memory alike; the issue of instructions; and latency, when too few bytes are resident.
"""

from functools import cache
from math import gcd, log2, prod
from typing import Any, NamedTuple

from ...codegen.ptx import WARP
from ...core.integers import ceil_div, prime_factors, round_up
from ..copy.config import SECTOR_BYTES
from ..occupancy import QUARTERS, REGISTERS, RESERVED_BYTES, resident_warps
from .config import FftConfig, Form
from .stages import BANK_BYTES
from .work import Side, Work

_MOST_REGISTERS = 255
_CONFLICT = 0.15
"""What each further turn at the banks adds to a duration. The weights already allow for two."""
"""Of a thread."""
_MOST_WARPS, _MOST_GROUPS = 64, 32
"""On a compute unit."""
_UNITS_TOGETHER = 16
"""Among which a cluster is placed."""
_LAUNCH_BYTES = 5 << 20
"""What could be copied in the time that one more launch adds."""


class Weights(NamedTuple):
    exchange: float
    odd_exchange: float
    twiddle: float
    issue: float
    barrier: float
    chain: float
    read_waste: float
    write_waste: float
    bulk: float
    edge: float
    repeats: float
    first_repeats: float
    sharpness: float
    scatter: float = 0
    remote: float = 0
    cluster: float = 0
    narrow_read: float = 0
    narrow_write: float = 0
    lonely: float = 0
    spill: float = 0
    double: float = 0
    code: float = 0
    waits: float = 0
    crowding: float = 0
    unused: float = 0
    split_write: float = 0
    response: float = 0
    lonely_cluster: float = 0


LIGHT = Weights(0, 0.17, 0.089, 0.0046, 2200, 14, 0.015, 0.14, 0.0036, 0.91, 0.0055, 0.0018, 3.7)
HEAVY = Weights(
    exchange=0.14, odd_exchange=0.06, twiddle=0.0046, issue=0.0066, barrier=6600, chain=23,
    read_waste=0.032, write_waste=0.31, bulk=0.00063, edge=0.099, repeats=0.0033, first_repeats=0.022,
    sharpness=5.6, scatter=0.054, remote=0.46, cluster=0.0078, narrow_read=0.16, narrow_write=0.1,
    lonely=0.073, spill=1, double=0.13, code=0.018, waits=0.051, crowding=0.28, unused=0.67,
    split_write=0.59, response=0.58, lonely_cluster=0.067,
)  # fmt: skip
"""Fits to timings of some thousands of configs on an H100, for light work and for the rest."""


class Move(NamedTuple):
    radix: int
    butterflies: int
    """Of one transform."""
    instructions: float
    """Of one butterfly."""


class Stages(NamedTuple):
    """What depends on the radices alone. Traffic is in units of the data's own size."""

    barriers: int
    exchanges: float
    odd_exchanges: float
    twiddles: float
    scatters: float
    remote: float
    cluster: float
    """The logarithm of its size. Squared for real points, whose mirror images lie in other groups' lines."""
    read_waste: float
    write_waste: float
    """The share of sectors that an access covers only in part."""
    instructions: float
    """For 8 bytes."""
    double: bool
    response: bool
    """Whether columns wait for a response that is too large for the cache."""


class Groups(NamedTuple):
    """What depends on the rows and threads as well."""

    padding: float
    """Instructions issued for each that is needed, since warps run whole."""
    chain: float
    """Instructions of the busiest thread."""
    resident_bytes: float
    bulk: float
    """The logarithm of a group's bytes. Memory serves small groups in a better order."""
    edge: float = 0
    """The share of sectors that a group has in common with its neighbours."""
    repeats: float = 0
    first_repeats: float = 0
    """Rounds past the first, in the mean over the stages and in the first stage."""
    narrow_read: float = 0
    narrow_write: float = 0
    """A sector over the length of the runs in which memory is touched."""
    split_write: float = 0
    """The same for runs that end within a sector, which memory must then read as well."""
    lonely: float = 0
    """One over the resident groups. A group alone on its unit cannot compute while it waits."""
    spill: float = 0
    """The share of the registers needed that a thread cannot have."""
    code: float = 0
    """Thousands of instructions past those that the cache holds."""
    waits: float = 0
    """The logarithm of how often a thread waits for its loads."""
    crowding: float = 0
    """How far shared memory eats into the cache that loads under way need."""
    unused: float = 0
    """The share of the compute units that whole clusters leave over."""


def duration(stages: Any, groups: Any, w: Weights) -> Any:
    """Fields may be NumPy arrays, for fitting."""
    traffic = w.exchange * stages.exchanges + w.odd_exchange * stages.odd_exchanges
    traffic += w.twiddle * stages.twiddles + w.scatter * stages.scatters + w.remote * stages.remote
    issue = w.issue * stages.instructions * groups.padding * (1 + w.double * stages.double)
    latency = (w.barrier * stages.barriers + w.chain * groups.chain) / groups.resident_bytes
    waste = w.read_waste * stages.read_waste + w.write_waste * stages.write_waste
    waste += w.narrow_read * groups.narrow_read + w.narrow_write * groups.narrow_write
    waste += w.split_write * groups.split_write
    spread = w.bulk * groups.bulk + w.repeats * groups.repeats + w.first_repeats * groups.first_repeats
    memory = 1 + waste + w.edge * groups.edge + spread
    blend = sum(term**w.sharpness for term in (memory, traffic, issue, latency)) ** (1 / w.sharpness)
    stalls = (
        (w.lonely + w.lonely_cluster * stages.cluster) * groups.lonely
        + w.cluster * stages.cluster
        + w.unused * groups.unused
    )
    stalls += w.spill * groups.spill + w.code * groups.code + w.crowding * groups.crowding
    return blend * (1 + stalls + w.waits * groups.waits + w.response * stages.response)


def weight(work: Work, count: int, few: bool) -> int:
    """The bytes whose copy is the unit of a duration. With `few` transforms, a launch counts too."""
    return work.nbytes * count + few * _LAUNCH_BYTES


def idleness(work: Work, config: FftConfig, units: int) -> float:
    """How much longer a kernel takes because its groups are fewer than the compute units."""
    if not work.few:
        return 1
    busiest = units * min(config.ROWS, work.few) * work.nbytes / config.CLUSTER
    whole = weight(work, work.few, True)
    # Columns take a cluster only for longer runs, which do not pay for its start while the cache holds them.
    start = _LAUNCH_BYTES * (work.columns and config.CLUSTER > 1)
    return (max(whole, busiest + _LAUNCH_BYTES) + start) / whole


def cramping(work: Work, config: FftConfig, shared_bytes: int) -> float:
    """The time lost to bank conflicts where an even last radix leaves no room for its padding."""
    form = work.form
    last, banks = config.RADICES[-1], BANK_BYTES * config.SLICES // form.dtype.itemsize
    if work.columns or config.shared_bytes(form) * (last + 1) <= shared_bytes * last:
        return 0
    return _CONFLICT * max(0, gcd(last, banks) - 2)


def moves_of(form: Form, radices: tuple[int, ...], rader: tuple[int, ...] = ()) -> list[Move]:
    if rader:
        (before, prime, after), length = radices, form.lengths[0]
        inner = moves_of(Form((prime - 1,), form.dtype, way="both"), rader)
        first, last = (
            Move(radix, length // radix, _instructions(radix, True) + 12) for radix in (before, after)
        )
        return [
            first,
            *(move._replace(butterflies=move.butterflies * before * after) for move in inner),
            last,
        ]
    sequence, extents, real_axis = form.sequence(radices), form.extents(radices), form.real_axis(radices)
    moves = []
    for axis, (dimension, radix) in enumerate(sequence, start=1):
        twiddled = any(other == dimension for other, _ in sequence[axis:])
        count = prod(form.lengths) if axis < real_axis else prod(extents) // extents[axis - 1]
        moves.append(Move(radix, count, _instructions(radix, twiddled) * (0.6 if axis == real_axis else 1)))
    if form.way != "both":
        return moves if form.way == "there" else moves[::-1]
    radix, count, instructions = moves[-1]
    return [*moves[:-1], Move(radix, count, 2 * instructions + 3 * radix), *moves[-2::-1]]


def describe_stages(work: Work, config: FftConfig, moves: list[Move]) -> Stages:
    form, itemsize = work.form, work.form.dtype.itemsize
    ways = 2 if form.way == "both" or config.RADER else 1
    extents = form.extents(config.RADICES)
    share = ceil_div(extents[0], config.CLUSTER)
    load = prod(extents[1:]) * share * config.CLUSTER * itemsize / work.nbytes
    barriers = len(moves) - 1 + config.GATHER
    radices = config.RADER or [radix for _, radix in form.sequence(config.RADICES)]
    odd_pitches = sum(prod(radices[i:]) * itemsize % BANK_BYTES > 0 for i in range(2, len(radices)))
    twiddled = [radix for radix in radices if radix > 1][: -len(form.lengths)]
    is_chirped = form.way == "both" and work.source.points < form.lengths[0]
    tables = (ways - 1) * load + 2 * is_chirped
    time, frequency = _runs(work, config, share)
    instructions = sum(move.butterflies * move.instructions for move in moves)
    instructions += 3 * config.GATHER * form.lengths[0]
    return Stages(
        barriers=barriers,
        exchanges=barriers * load,
        odd_exchanges=odd_pitches * ways * load,
        twiddles=sum((radix - 1).bit_length() / radix for radix in twiddled) * ways * load + tables,
        scatters=bool(config.RADER),
        remote=(1 - 1 / config.CLUSTER) * ways * load,
        cluster=log2(config.CLUSTER) ** (1 + form.real),
        read_waste=_waste(work.source, frequency if form.way == "back" else time),
        write_waste=0 if config.GATHER else _waste(work.sink, frequency if form.way == "there" else time),
        instructions=instructions * itemsize / work.nbytes * (0.6 + 3.2 / itemsize),
        double=itemsize > 8,
        response=form.way == "both" and work.columns,
    )


def describe_groups(
    work: Work, config: FftConfig, moves: list[Move], unit_shared_bytes: int
) -> tuple[Groups, int]:
    """And how many groups fit a compute unit at once."""
    rows, threads, cluster, form = config.ROWS, config.THREADS, config.CLUSTER, work.form
    counts = [ceil_div(rows * move.butterflies, cluster) for move in moves]
    rounds, nbytes = [ceil_div(count, threads) for count in counts], max(1, rows * work.nbytes // cluster)
    needed, issued, chain = (
        sum(count * move.instructions for count, move in zip(each, moves, strict=True))
        for each in (counts, [round_up(count, WARP) for count in counts], rounds)
    )
    registers = _registers(form, config, moves, rounds)
    by_registers = min(_MOST_WARPS, resident_warps(registers)) // ceil_div(threads, WARP)
    shared = RESERVED_BYTES + config.shared_bytes(form) * 17 // 16  # with some padding
    residents = max(1, min(_MOST_GROUPS, by_registers, unit_shared_bytes // shared))
    repeats = [(count - 1) * (move.radix > 1) for count, move in zip(rounds, moves, strict=True)]
    unrolled = [config.unrolled(move.radix, form.dtype) for move in moves]
    code = sum(
        move.instructions * (count if count <= most else 1)
        for move, count, most in zip(moves, rounds, unrolled, strict=True)
    )
    narrow_read, _ = _narrowness(form, config, work.source, in_frequency=form.way == "back")
    narrow_write, split_write = _narrowness(form, config, work.sink, in_frequency=form.way == "there")
    groups = Groups(
        padding=issued / needed,
        chain=chain,
        resident_bytes=residents * nbytes,
        bulk=log2(nbytes / 2048),
        edge=(SECTOR_BYTES - gcd(nbytes, SECTOR_BYTES)) / nbytes * (not work.columns),
        repeats=sum(repeats) / len(moves),
        first_repeats=repeats[0],
        narrow_read=narrow_read,
        narrow_write=narrow_write,
        split_write=split_write,
        lonely=1 / residents,
        spill=max(0, 1 - min(_MOST_REGISTERS, REGISTERS // round_up(threads, QUARTERS * WARP)) / registers),
        code=max(0, code / 1000 - 1.5),
        waits=log2(ceil_div(rounds[0], config.looped(moves[0].radix, form.dtype)))
        * (rounds[0] > unrolled[0]),
        crowding=max(0, residents * shared / unit_shared_bytes - 0.7),
        unused=_UNITS_TOGETHER * residents % cluster / (_UNITS_TOGETHER * residents),
    )
    return groups, residents


def _registers(form: Form, config: FftConfig, moves: list[Move], rounds: list[int]) -> int:
    """Of a thread: for its widest butterfly, and for the points that it holds meanwhile."""
    points = [count * move.radix for count, move in zip(rounds, moves, strict=True)]
    held = (max(points) if config.SLICES == 2 else points[0]) // (1 + (form.real and form.way != "back"))
    extents = form.extents(config.RADICES)
    widest = max((*extents[::2], *config.RADER) if config.RADER else extents)
    return round_up(18 + widest * (form.dtype.itemsize * 3 - 11) // 8 + min(held, 32 * config.SLICES), 8)


def _narrowness(form: Form, config: FftConfig, side: Side, in_frequency: bool) -> tuple[float, float]:
    """A sector over the length of a run, and the same where the runs end within sectors."""
    if side.columns:
        run = period = side.itemsize * config.ROWS
    elif in_frequency and config.CLUSTER > 1 and len(form.lengths) == 1:
        run = side.itemsize * form.extents(config.RADICES, config.CLUSTER)[0]
        period = side.itemsize * config.RADICES[0]
    else:
        return 0, 0
    split = 1 - gcd(run, period, SECTOR_BYTES if side.aligned else side.itemsize) / SECTOR_BYTES
    return SECTOR_BYTES / run, SECTOR_BYTES / run * split


def _runs(work: Work, config: FftConfig, share: int) -> tuple[int, int]:
    """How many neighbouring points a warp's threads touch, in time and in frequency. 0 for any number."""
    form, sequence = work.form, work.form.sequence(config.RADICES)
    fastest, size = len(form.lengths) - 1, prod(form.lengths)
    time, frequency = (
        0 if radix == 1 or dimension < fastest else form.lengths[-1] // radix
        for dimension, radix in (sequence[0], sequence[-1])
    )
    if form.real and not fastest and size > max(config.RADICES):
        frequency = (form.extents(config.RADICES)[1] if config.RADICES[0] == 1 else share) | 1
    return time, share if config.CLUSTER > 1 and not fastest else frequency


def _waste(side: Side, points: int) -> float:
    access, run = WARP * side.itemsize, points * side.itemsize
    if side.columns or not run:
        return side.scattered and not side.columns
    return (
        side.scattered
        + max(1, access / run) * (1 - gcd(run, SECTOR_BYTES) / SECTOR_BYTES) * SECTOR_BYTES / access
    )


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
