"""Hopper's kernel for double precision: the copy engine feeds warps that multiply with mma.sync.

No barrier ties the warps together, so one stores its sums while another has the tensor cores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ....codegen import Complex, Index, Int, Kernel, Memory
from ....codegen.ptx import BYTE, WARP, Flag, asm
from ....codegen.teams import Team, retyped
from ....codegen.values import Real, Value, define
from ....core.dtypes import DType, float64, is_complex
from ..tiling import Place, Schedule
from .arithmetic import OCTET, Arithmetic
from .config import ArrangedConfig
from .feeds import Feed, swizzled
from .finish import Finish
from .mma import mma, opaque_zero, settle
from .producer import consume, places
from .ring import Ring

_ARITHMETIC = Arithmetic(float64, 1, False)


@dataclass(frozen=True)
class Source:
    feed: Feed
    dtype: DType
    conj: bool


class _Reader:
    """Of a warp's lines of an operand.

    A thread may take any of a step's values of k, if it takes the same from both operands. With these, no two
    threads that read together meet in a bank, whether the rows run along K or across it.
    """

    def __init__(self, k: Kernel, source: Source, first: Index, lines: int) -> None:
        self._source, self._lines, strips = source, lines, source.feed.strips
        line, quarter = k.thread % WARP // 4, k.thread % 4
        depth = quarter * 2 if is_complex(source.dtype) else quarter * 2 + quarter // 2 * 8 + quarter % 2
        self._first = k.let(strips.offset(first, 0), "first")
        self._own = k.let(swizzled(strips.offset(line, depth)), "own")

    def read(self, tile: Memory, turn: int) -> list[Any]:
        """One number from each octet. A step has a turn for every four values of k."""
        source, strips = self._source, self._source.feed.strips
        block, within = divmod(4 * turn, strips.run)
        depth, numbers = within // (4 if is_complex(source.dtype) else 2), []
        for line in range(0, self._lines, OCTET):
            inside = line % strips.run * strips.across
            own = Int(f"({self._own} ^ {swizzled(strips.offset(inside, depth))})", 1 << 18)
            spot = tile.at(self._first + own + strips.offset(line - inside, block * strips.run))
            numbers.append(retyped(spot, source.dtype, "number")[0])
        return numbers


def gemm_doubles(
    k: Kernel,
    a: Source,
    b: Source,
    finish: Finish,
    schedule: Schedule,
    config: ArrangedConfig,
    room_bytes: int,
    residents: int,
) -> None:
    warps, spans = config.MWARPS * config.NWARPS, (config.NWG // config.NWARPS, config.MWG // config.MWARPS)
    ring = Ring(k, config.STAGES, a.feed.strips.nbytes + b.feed.strips.nbytes, warps, 1)
    room = k.shared(BYTE, room_bytes, "room")
    for _ in consume(k, ring, a.feed, b.feed, schedule, residents=residents):
        warp = k.thread // WARP
        y, x = k.let(warp // config.MWARPS * spans[0], "y"), k.let(warp % config.MWARPS * spans[1], "x")
        readers = _Reader(k, b, y, spans[0]), _Reader(k, a, x, spans[1])
        for place in places(k, schedule):
            corner = place.tile_n * config.NWG + y, place.tile_m * config.MWG + x
            finish.prefetch(k, corner, spans, place)
            sums = _sum(k, ring, a, b, readers, spans, place)
            finish.run(Team(k, warps * WARP, room, room_bytes), room, sums, corner, place, Flag("doubt"))


def _sum(
    k: Kernel,
    ring: Ring,
    a: Source,
    b: Source,
    readers: Sequence[_Reader],
    spans: tuple[int, int],
    place: Place,
) -> list[list[list[Any]]]:
    """A warp's part of one tile. An instruction's 16 rows are two octets, or both parts of a complex one."""
    parts, depth = 1 + is_complex(a.dtype), a.feed.strips.depth
    blocks: list[list[list[Real]]] = [
        [[define("0", float64, stem="sum") for _ in range(4)] for _ in range(spans[1] // OCTET)]
        for _ in range(spans[0] * parts // (2 * OCTET))
    ]
    zero = opaque_zero(place.end)
    for _ in k.loop(place.begin, place.end, depth, name="start"):
        stage = ring.take()
        tiles = ring.memory(stage + a.feed.strips.nbytes), ring.memory(stage)
        for turn in range(0, depth // 4, 2 // parts):
            rows, columns = (
                list(zip(*(reader.read(tile, turn + i) for i in range(2 // parts)), strict=True))
                for reader, tile in zip(readers, tiles, strict=True)
            )
            if parts > 1:
                rows = [half for (z,) in rows for half in _as_matrix(z, b.conj, a.conj, zero)]
                columns = [(z.real, z.imag) for (z,) in columns]
            for upper, lower, line in zip(rows[::2], rows[1::2], blocks, strict=True):
                for column, block in zip(columns, line, strict=True):
                    mma(k, _ARITHMETIC, upper, lower, column, block)
        # Without the fence, a load that is stuck behind other warps' stores may see the stage's next tile.
        asm("fence.proxy.async.shared::cta;")
        ring.release(age=0)
        ring.advance()
    settle(k, _ARITHMETIC, [total for line in blocks for block in line for total in block], place.end)
    if parts > 1:
        return [[list(map(Complex, block[:2], block[2:])) for block in line] for line in blocks]
    return [[block[i : i + 2] for block in line] for line in blocks for i in (0, 2)]


def _as_matrix(z: Complex, conj: bool, other_conj: bool, zero: Value) -> list[tuple[Real, Real]]:
    """The real matrix that multiplies another number by z, where either may be conjugated.

    An exclusive or keeps a negation off the float64 units, and makes a copy that ptxas does not repeat.
    """

    def signed(part: Real, negated: bool) -> Real:
        mask = f"({zero} | {negated:d}ull << 63)"
        return define(f"__longlong_as_double(__double_as_longlong({part}) ^ {mask})", float64)

    imag = signed(z.imag, True) if conj else z.imag
    return [(z.real, signed(z.imag, conj == other_conj)), (imag, signed(z.real, other_conj))]
