"""The mma.sync kernel. It reads its operands where they lie, and splits float32 in registers."""

from collections.abc import Callable, Sequence
from itertools import chain
from math import prod
from typing import Any

from ....codegen import Index, Kernel, choose
from ....codegen.ptx import BYTE, WARP, Flag, asm
from ....codegen.teams import Team
from ....codegen.values import Real, define
from ....core.dtypes import HALVES, DType, float64, is_complex
from ..tiling import Place, Tiling
from .arithmetic import OCTET, Arithmetic, Smallest
from .config import WarpConfig
from .finish import Finish, Fragments
from .mma import mma, settle
from .stages import Operand, Stages, stage_shape


def gemm_warps(
    k: Kernel,
    a: Operand,
    b: Operand,
    finish: Finish,
    tiling: Tiling,
    arithmetic: Arithmetic,
    config: WarpConfig,
    room_bytes: int,
) -> None:
    """One tile of C = A @ B. The stages, and then the finish, use the same shared memory."""
    place, room, dtype = tiling.locate(k, k.group), k.shared(BYTE, room_bytes, "stages"), a.view.memory.dtype
    sizes = [prod(stage_shape(dtype, each.deep, each.tile, config.KWG)) for each in (a, b)]
    warp, spans = k.thread // WARP, (config.NWG // config.NWARPS, config.MWG // config.MWARPS)
    corner = k.let(warp // config.MWARPS * spans[0], "y"), k.let(warp % config.MWARPS * spans[1], "x")
    rows = Stages(k, b, place.batch, place.tile_n, config.KWG, room.at(sizes[0] * dtype.itemsize), sum(sizes))
    columns = Stages(k, a, place.batch, place.tile_m, config.KWG, room, sum(sizes))
    supply, doubt = _Supply(k, (rows, columns), place, config), Flag("doubt")
    supply.start()
    start = place.tile_n * config.NWG + corner[0], place.tile_m * config.MWG + corner[1]
    finish.prefetch(k, start, spans, place)
    sums = _sum(k, supply, dtype, corner, spans, arithmetic, config, doubt)
    finish.run(Team(k, k.threads, room, room_bytes), room, sums, start, place, doubt)


class _Supply:
    """Of one piece's tiles: B's, and A's."""

    def __init__(self, k: Kernel, rings: tuple[Stages, Stages], place: Place, config: WarpConfig) -> None:
        self._k, self.rings, self.place, self._config = k, rings, place, config
        self.steps = k.let((place.end - place.begin + (config.KWG - 1)) // config.KWG, "steps")

    def start(self) -> None:
        """Load all the stages but the last."""
        for step in self._k.loop(0, self._config.STAGES - 1, name="step"):
            for put in self.load(step):
                put()

    def load(self, step: Index) -> list[Callable[[], None]]:
        start = self._k.let(self.place.begin + step * self._config.KWG, "start")
        end = choose(step < self.steps, self.place.end, start)
        puts = [ring.fill(step % self._config.STAGES, start, end) for ring in self.rings]
        asm("cp.async.commit_group;")
        return puts


def _sum(
    k: Kernel,
    supply: _Supply,
    dtype: DType,
    corner: tuple[Index, Index],
    spans: tuple[int, int],
    arithmetic: Arithmetic,
    config: WarpConfig,
    doubt: Flag,
) -> Fragments:
    """A warp's part of one tile, once the supply has started. At the end the stages are free."""
    (down, across), rings = (span // OCTET * (1 + is_complex(dtype)) for span in spans), supply.rings
    sums: Fragments = [
        [[define("0", arithmetic.total, stem="sum") for _ in range(2)] for _ in range(across)]
        for _ in range(down)
    ]
    smallest = Smallest()

    def read(step: Index, depth: int) -> list[list[Real]]:
        """The octets of rows, and then those of columns."""
        ks = range(depth, depth + arithmetic.depth)
        return [
            octet
            for ring, first, span in zip(rings, corner, spans, strict=True)
            for octet in ring.read(step % config.STAGES, first, span // OCTET, ks, as_rows=ring is rings[0])
        ]

    def split(octet: Sequence[Real]) -> list[list[Real]]:
        if dtype in HALVES:
            return [list(octet)]
        return arithmetic.split(smallest.watch(octet) if arithmetic.splits else octet)

    def multiply(octets: Sequence[Sequence[Real]]) -> None:
        columns = list(map(split, octets[down:]))
        for y in range(0, down, 2):
            _accumulate(k, arithmetic, list(map(split, octets[y : y + 2])), columns, sums[y : y + 2])

    def arrive(puts: Sequence[Callable[[], None]]) -> None:
        """Wait for the next step's tiles."""
        for put in puts:
            put()
        asm(f"cp.async.wait_group {config.STAGES - 2};")
        k.barrier()

    arrive([])
    depths = range(0, config.KWG, arithmetic.depth)
    held: list[Any] = [k.variables(octet, "held") for octet in read(0, 0)] if config.DOUBLE else []
    for step in k.loop(0, supply.steps, name="step"):
        octets, puts = held, supply.load(k.let(step + (config.STAGES - 1), "ahead"))
        for depth in depths:
            if not config.DOUBLE:
                multiply(read(step, depth))
                continue
            if depth == depths[-1]:
                arrive(puts)
            following = read(step + 1, 0) if depth == depths[-1] else read(step, depth + depths.step)
            multiply(octets)
            octets = following
        if config.DOUBLE:
            k.assign(chain(*held), chain(*octets))
        else:
            arrive(puts)
    asm("cp.async.wait_group 0;")
    k.barrier()
    if arithmetic.splits:
        doubt.note(smallest.is_too_small)
    if arithmetic.total == float64:
        settle(k, arithmetic, [total for row in sums for pair in row for total in pair], supply.place.end)
    return sums


def _accumulate(
    k: Kernel, arithmetic: Arithmetic, rows: Fragments, columns: Fragments, sums: Fragments
) -> None:
    """Two octets of rows times every octet of columns. Each octet comes as its planes' registers."""
    totals = [upper + lower for upper, lower in zip(*sums, strict=True)]
    parts = [
        [define("0", arithmetic.total, stem="part") for _ in range(4)] for _ in totals if arithmetic.promotes
    ]
    for p, q in arithmetic.products:
        for column, target in zip(columns, parts or totals, strict=True):
            mma(k, arithmetic, rows[0][p], rows[1][p], column[q], target)
    for total, part in zip(totals, parts, strict=False):
        k.assign(total, [x + y for x, y in zip(total, part, strict=True)])
