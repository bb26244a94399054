"""Untuned configs for one kernel. They come from a model of the device, not from a table of lengths."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from heapq import nsmallest
from math import prod
from typing import NamedTuple

from ...codegen.ptx import WARP
from ...core.integers import ceil_div, floor_power_of_two, round_up
from ...core.limits import Limits
from . import model
from .config import LARGEST_RADIX, MOST_DIMENSIONS, MOST_HELD, MOST_UNROLLED, FftConfig
from .model import Move
from .radices import rader_choices, radix_choices
from .work import Work

_AHEAD_KIB = 3072
_CLUSTERED_BYTES = 48 << 10
"""Of a group, from which on a cluster is weighed."""


class Rated(NamedTuple):
    duration: float
    """In units of a copy of the data."""
    config: FftConfig


def by_duration(rated: Rated) -> float:
    return rated.duration


@lru_cache(maxsize=1024)
def for_kernel(work: Work, limits: Limits, asked: FftConfig | None = None) -> Rated | None:
    """None if the work does not fit on chip. `asked` has the RADICES, RADER, GATHER and CLUSTER to use."""
    shapes = [asked] if asked else promising(work, limits, 4 if work.is_light else 6)
    return min(
        (each for shape in shapes for each in _rated(work, limits, shape)), key=by_duration, default=None
    )


def shapes_of(work: Work, limits: Limits) -> list[FftConfig]:
    """The choices of RADICES, RADER and GATHER."""
    form = work.form
    room = 2 * limits.shared_bytes * limits.cluster * (1 + form.real)
    if len(form.lengths) > MOST_DIMENSIONS or prod(form.lengths) * form.dtype.itemsize > max(room, 256):
        return []
    if len(form.lengths) > 1 and min(form.lengths) == 1:
        return []
    largest = 13 if limits.is_cpu else 25 if work.is_light or form.dtype.itemsize > 8 else 32
    shapes = [FftConfig(radices) for radices in radix_choices(work, largest)]
    shapes += [FftConfig(radices, RADER=rader) for radices, rader in rader_choices(work, largest)]
    if work.may_gather and not limits.is_cpu:
        gathering = [replace(each, GATHER=1) for each in shapes if each.RADICES[-1] > 1 and not each.RADER]
        small = form.lengths[0] > LARGEST_RADIX and form.row_bytes <= min(20 << 10, limits.shared_bytes // 4)
        shapes = gathering if small and gathering else shapes + gathering  # there it measures no slower
    return [
        each for each in shapes if each.shared_bytes(form) <= limits.shared_bytes * max(2, limits.cluster)
    ]


def promising(work: Work, limits: Limits, count: int) -> list[FftConfig]:
    """The best few choices for each size of cluster, as far as can be said without rows and threads."""

    def duration(shape: FftConfig) -> float:
        moves = model.moves_of(work.form, shape.RADICES, shape.RADER)
        stages = model.describe_stages(work, shape, moves)
        if limits.is_cpu:
            return _on_cpu(stages, moves, 1)
        widest = max(move.radix for move in moves) // (1 + work.form.real)
        resident_bytes = 2e6 / (10 + widest) * work.nbytes / _on_chip(work)
        typical = model.Groups(padding=1.1, chain=600, resident_bytes=resident_bytes, bulk=2)
        return float(model.duration(stages, typical, _weights(work)))

    shapes = shapes_of(work, limits)
    if limits.is_cpu:
        return nsmallest(1, dict.fromkeys(_with_movers(work, shape) for shape in shapes), key=duration)
    chosen = nsmallest(count, shapes, key=duration)
    may_cluster = limits.cluster > 1 and not work.is_light
    if may_cluster and _on_chip(work) * _row_choices(work, limits, limits.cluster)[-1] >= _CLUSTERED_BYTES:
        widest_first = nsmallest(6 * count, shapes, key=lambda shape: (len(shape.RADICES), -shape.RADICES[0]))
        for sizes in ((2, 3), (4, 5), (6, 7, 8)):
            clustered = (
                replace(shape, CLUSTER=size)
                for shape in widest_first
                for size in sizes
                if _shares_out(work, shape, size)
            )
            chosen += nsmallest(count // 2, clustered, key=duration)
    return chosen


def _rated(work: Work, limits: Limits, shape: FftConfig) -> Iterator[Rated]:
    """Sensible configs with a shape's radices, each with its modelled duration."""
    form, moves = work.form, model.moves_of(work.form, shape.RADICES, shape.RADER)
    stages, row_bytes = model.describe_stages(work, shape, moves), shape.shared_bytes(form)
    if limits.is_cpu:
        if row_bytes <= limits.shared_bytes:
            room = floor_power_of_two(limits.shared_bytes // max(1, row_bytes))
            lanes = min(limits.lanes(form.dtype), 8, room, work.batch)
            yield Rated(_on_cpu(stages, moves, lanes), replace(shape, ROWS=lanes, LANES=lanes, POWERS=0))
        return
    slices = 1 if row_bytes <= limits.shared_bytes else 2
    sliceable = not (shape.RADER or shape.GATHER) and shape.CLUSTER == 1 and form.real_axis(shape.RADICES) < 2
    if slices == 2 and not (
        sliceable
        and row_bytes <= min(2 * limits.shared_bytes, min(limits.max_threads, 256) * 16 * form.dtype.itemsize)
    ):
        return
    unit_bytes = 228 << 10 if limits.is_hopper else max(limits.shared_bytes, 64 << 10)
    fitting = max(1, limits.shared_bytes // row_bytes) if row_bytes else limits.max_threads
    for rows in dict.fromkeys(
        min(rows, floor_power_of_two(fitting) if work.columns else fitting)
        for rows in _row_choices(work, limits, shape.CLUSTER)
    ):
        if shape.CLUSTER > 1 and rows * row_bytes < _CLUSTERED_BYTES // 2:
            continue
        for threads in _thread_choices(work, moves, rows, shape.CLUSTER, slices, limits):
            config = replace(shape, ROWS=rows, THREADS=threads, SLICES=slices)
            groups, residents = model.describe_groups(work, config, moves, unit_bytes)
            # Where groups are few, two registers too many would cost a good share of them.
            if limits.backend == "cuda" and residents <= 4:
                config = replace(config, RESIDENTS=residents)
            if limits.prefetches and _prefetching_pays(work, config, groups):
                config = replace(config, AHEAD=_AHEAD_KIB)
            if slices == 1 or config.holds_its_points(form):
                duration = model.duration(stages, groups, _weights(work))
                duration += model.cramping(work, config, limits.shared_bytes)
                yield Rated(duration * model.idleness(work, config, limits.compute_units), config)


def _prefetching_pays(work: Work, config: FftConfig, groups: model.Groups) -> bool:
    """Not for long rows that are written in parts of sectors, where it has measured up to 15% slower."""
    if work.source.columns:
        return config.CLUSTER == 1
    return work.packed and not (work.nbytes > 64 << 10 and (groups.edge or groups.split_write))


def _weights(work: Work) -> model.Weights:
    return model.LIGHT if work.is_light else model.HEAVY


def _on_chip(work: Work) -> int:
    """About the bytes of one transform."""
    return prod(work.form.lengths) * work.form.dtype.itemsize // (1 + work.form.real)


def _shares_out(work: Work, shape: FftConfig, cluster: int) -> bool:
    """Whether the groups of a cluster would get fair shares of the first stage's results."""
    if shape.RADER or shape.GATHER or len(shape.RADICES) == 1:
        return False
    extent = work.form.extents(shape.RADICES)[0]
    return extent >= cluster and round_up(extent, cluster) <= 1.2 * extent


def _row_choices(work: Work, limits: Limits, cluster: int) -> list[int]:
    row_bytes = _on_chip(work)
    if work.columns:  # a sector at least, and no wider than gives a group of a fair size
        itemsize = min(side.itemsize for side in (work.source, work.sink) if side.columns)
        widths = [nbytes // itemsize for nbytes in (32, 64, 128, 256)]
        widths = [
            rows for rows in widths if rows == widths[0] or rows * row_bytes <= limits.shared_bytes * cluster
        ]
        return sorted({max(rows, floor_power_of_two(8192 // row_bytes)) for rows in widths})
    return sorted({max(1, nbytes // row_bytes) for nbytes in (2048, 4096, 6144, 8192, 12288, 16384, 24576)})


def _thread_choices(
    work: Work, moves: list[Move], rows: int, cluster: int, slices: int, limits: Limits
) -> list[int]:
    """Enough to do some stage in one round. A thread must hold its share of the first, to load it at once."""
    counts = [(move.radix, ceil_div(rows * move.butterflies, cluster)) for move in moves]
    holding, room = (counts, MOST_HELD // 2) if slices == 2 else (counts[:1], MOST_UNROLLED)
    least = max(ceil_div(count, max(1, room // radix)) for radix, count in holding)
    # Threads that idle through the widest stage would still hold its registers.
    widest = max(radix for radix, _ in counts) // (1 + work.form.real)
    wanted = {count for radix, count in counts if radix > 1 and 2 * radix > widest} or {counts[0][1] // 4}
    if work.is_light:
        return sorted({min(limits.max_threads, 512, round_up(max(count, least), WARP)) for count in wanted})
    shares = {
        max(ceil_div(count, rounds), least // 2)
        for count in wanted
        for rounds in (1, 2, 3)[: 1 + count // 128]
    }
    return sorted({min(limits.max_threads, round_up(max(1, count), WARP)) for count in shares})


def _with_movers(work: Work, shape: FftConfig) -> FftConfig:
    """A CPU brings rows into its lanes in memory order, and out again."""
    radices = tuple(radix for radix in shape.RADICES if radix > 1)
    if shape.RADER or not radices:
        return shape
    plain = len(work.form.lengths) == 1 and not work.form.real
    head, tail = (not (side.columns and plain) for side in work.ends)
    return FftConfig((1,) * head + radices + (1,) * (tail and work.form.way != "both"))


def _on_cpu(stages: model.Stages, moves: list[Move], lanes: int) -> float:
    """Wide radices spill."""
    spilling = 1 + max(0, max(move.radix for move in moves) - 13) / 50
    return 1 + (stages.instructions * spilling + 10 * stages.exchanges) / (8 * lanes)
