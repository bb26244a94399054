"""The wgmma kernel. Groups stay resident; in each, one thread feeds warpgroups that multiply 64 rows each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ....codegen import Index, Kernel, Size, Value
from ....codegen.ptx import WARP, Flag, Updated, asm, pin, uniform
from ....codegen.teams import Team
from ....codegen.tensor_map import TensorMap
from ....codegen.values import define
from ....core.dtypes import HALVES, float32, is_complex
from ....core.integers import ceil_div
from ...views import View
from ..tiling import Place, Tiling
from .arithmetic import OCTET, Arithmetic
from .config import HopperConfig
from .finish import BYTE, Finish, Fragments
from .planes import unscale
from .ring import Ring

WARPGROUP, ROWS = 4 * WARP, 64
SPAN = 64
"""Lines in a box of an operand that runs across K."""

_DESCRIPTOR = np.dtype("u8")


def tile_bytes(across: bool, lines: int, depth: int, arithmetic: Arithmetic) -> int:
    """Of one plane."""
    return (ceil_div(lines, SPAN) * SPAN if across else lines) * depth * arithmetic.element.itemsize


@dataclass(frozen=True)
class Feed:
    """The map's axes are (matrix, line, k), (matrix, k, line) or (matrix and step and plane, line, k)."""

    map: TensorMap
    form: Literal["deep", "across", "planes"]
    batch: tuple[Size, ...]
    """Strides, along the map's first axis."""
    lines: int
    """Real ones, in a tile."""
    sharers: int
    """Groups that each load a share of the tile for all."""
    ranges: View | None
    """Of lines that were scaled."""


@dataclass(frozen=True)
class Schedule:
    tiling: Tiling
    pieces: Size
    clusters: Size

    def places(self, k: Kernel, cluster: int) -> Iterator[Place]:
        """Those of this group, as a loop on the device."""
        first = k.let(k.group // cluster, "first")
        for turn in k.loop(0, (self.pieces - first + self.clusters - 1) // self.clusters, name="turn"):
            place = self.tiling.locate(k, k.let(first + turn * self.clusters, "piece"))
            yield place._replace(tile_n=k.let(place.tile_n * cluster + k.rank, "tile_n"))


def gemm_hopper(
    k: Kernel,
    a: Feed,
    b: Feed,
    finish: Finish,
    schedule: Schedule,
    arithmetic: Arithmetic,
    config: HopperConfig,
    room_bytes: int,
) -> None:
    consumers = b.lines // ROWS
    tiles = _Tile(a, 0, arithmetic, config), _Tile(b, _Tile(a, 0, arithmetic, config).end, arithmetic, config)
    ring = Ring(k, config.STAGES, tiles[1].end, 4 * consumers, config.CLUSTER)
    rooms, role = (
        k.shared(BYTE, consumers * room_bytes, "rooms"),
        uniform(k.thread // WARPGROUP, consumers + 1),
    )
    for produces in k.either(role >= consumers):
        if consumers > 1:  # the producer's registers go to the others
            registers = 40 if produces else 472 // consumers // 8 * 8
            asm(f"setmaxnreg.{'dec' if produces else 'inc'}.sync.aligned.u32 {registers};")
        if produces:
            with k.when(k.thread % WARPGROUP < 1):
                for place in schedule.places(k, config.CLUSTER):
                    for start in k.loop(place.begin, place.end, config.KWG, name="start"):
                        stage = ring.claim()
                        for tile, number in zip(tiles, (place.tile_m, place.tile_n), strict=True):
                            tile.load(k, ring, stage, place.batch, number, start)
                        ring.advance()
                ring.drain()
            continue
        room = rooms.at(role * room_bytes)
        team, parts = Team(k, WARPGROUP, room, room_bytes, role), 1 + is_complex(finish.c.precision)
        for place in schedule.places(k, config.CLUSTER):
            totals = _sum(k, ring, tiles, role, place, arithmetic, config)
            sums: Fragments = [[list(totals[i : i + 2]) for i in range(y, len(totals), 4)] for y in (0, 2)]
            own, doubt = place._replace(tile_n=k.let(place.tile_n * consumers + role, "own")), Flag("doubt")
            row = own.tile_n * (ROWS // OCTET) + team.thread // WARP * 2
            if a.ranges and b.ranges:
                corner = row * OCTET, place.tile_m * a.lines
                sums = unscale(team, sums, (b.ranges, a.ranges), place.batch, corner, doubt)
            finish.run(team, room, sums, (row * (OCTET // parts), place.tile_m * config.MWG), own, doubt)


class _Tile:
    """One operand's part of each stage, which starts `offset` bytes into it."""

    def __init__(self, feed: Feed, offset: int, arithmetic: Arithmetic, config: HopperConfig) -> None:
        self._feed, self._offset, self._planes, self._depth = feed, offset, arithmetic.planes, config.KWG
        self.across, self._itemsize = feed.form == "across", arithmetic.element.itemsize
        self._plane_bytes = tile_bytes(self.across, feed.lines, config.KWG, arithmetic)
        self._row_bytes = feed.map.box[-1] * self._itemsize
        self.lines, self.end = feed.lines, offset + arithmetic.planes * self._plane_bytes

    def load(
        self, k: Kernel, ring: Ring, stage: Index, batch: Sequence[Index], tile: Index, start: Index
    ) -> None:
        feed, line = self._feed, tile * self.lines
        matrix: Index = sum(index * stride for index, stride in zip(batch, feed.batch, strict=True))
        share = k.rank * feed.map.box[1] if feed.sharers > 1 else 0
        boxes: list[tuple[int, list[Index]]]
        if self.across:
            size = self._depth * self._row_bytes
            boxes = [
                (x // SPAN * size, [matrix, start + share, line + x]) for x in range(0, self.lines, SPAN)
            ]
        elif feed.form == "deep":
            boxes = [(0, [matrix, line + share, start])]
        else:
            first = matrix + start // self._depth * self._planes
            boxes = [(p * self._plane_bytes, [first + p, line + share, 0]) for p in range(self._planes)]
        for offset, corner in boxes:
            target = stage + share * self._row_bytes + (self._offset + offset)
            ring.load(target, feed.map, corner, to_all=feed.sharers > 1)

    def descriptor(self, stage: Index, line: Index) -> Value:
        """Tells wgmma where the lines from `line` on lie, and how."""
        between_spans = self._depth * self._row_bytes if self.across else 16
        swizzle = {128: 1, 64: 2}[self._row_bytes]
        fields = between_spans // 16 << 16 | OCTET * self._row_bytes // 16 << 32 | swizzle << 62
        start = stage + line * (self._depth * self._itemsize) + self._offset
        return define(f"{fields}ull + {start % (1 << 18) // 16}", _DESCRIPTOR, stem="descriptor")

    def moved(self, descriptor: Value, plane: int, depth: int) -> Value:
        offset = plane * self._plane_bytes + depth * (self._row_bytes if self.across else self._itemsize)
        return Value(f"{descriptor} + {offset // 16}", _DESCRIPTOR)


def _sum(
    k: Kernel,
    ring: Ring,
    tiles: tuple[_Tile, _Tile],
    role: Index,
    place: Place,
    arithmetic: Arithmetic,
    config: HopperConfig,
) -> list[Value]:
    """A warpgroup's rows of one tile. While it waits or adds, the other warpgroups use the tensor cores."""
    (a, b), name = tiles, arithmetic.name
    totals = [define("0", float32, stem="sum") for _ in range(a.lines // 2)]
    parts = [define("0", float32, stem="part") for _ in totals] if arithmetic.promotes else totals
    transposed = f", {b.across:d}, {a.across:d}" * (arithmetic.element in HALVES)
    terms = [
        (p, q, depth) for p, q in arithmetic.products for depth in range(0, config.KWG, arithmetic.depth)
    ]
    for start in k.loop(place.begin, place.end, config.KWG, name="start"):
        stage = ring.take()
        rows, columns = b.descriptor(stage, role * ROWS), a.descriptor(stage, 0)
        asm("wgmma.fence.sync.aligned;")
        for term, (p, q, depth) in enumerate(terms):
            adds = term > 0 or not arithmetic.promotes
            asm(
                f"wgmma.mma_async.sync.aligned.m{ROWS}n{a.lines}k{arithmetic.depth}.f32.{name}.{name} "
                f"{{$sums}}, $rows, $columns, {adds:d}, 1, 1{transposed};",
                sums=Updated(parts),
                rows=b.moved(rows, p, depth),
                columns=a.moved(columns, q, depth),
            )
        asm("wgmma.commit_group.sync.aligned;")
        asm(f"wgmma.wait_group.sync.aligned {not arithmetic.promotes:d};")
        if arithmetic.promotes:
            ring.release(age=0)
            pin(parts)
            k.assign(totals, [total + part for total, part in zip(totals, parts, strict=True)])
        else:
            with k.when(start > place.begin):
                ring.release(age=1)
        ring.advance()
    if not arithmetic.promotes:
        asm("wgmma.wait_group.sync.aligned 0;")
        pin(totals)
        with k.when(place.begin < place.end):
            ring.release(age=1)
    return totals
