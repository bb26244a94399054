"""The mma.sync kernel. It reads its operands where they lie, and splits float32 in registers."""

from collections.abc import Callable, Sequence
from math import prod

from ....codegen import Index, Kernel, choose
from ....codegen.ptx import WARP, Flag, Updated, asm, word
from ....codegen.teams import Team
from ....codegen.values import Real, define
from ....core.dtypes import HALVES, float64, is_complex
from ..tiling import Tiling
from .arithmetic import OCTET, Arithmetic, is_too_small, smallness
from .config import WarpConfig
from .finish import BYTE, Finish, Fragments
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
    place, room, dtype = tiling.locate(k, k.group), k.shared(BYTE, room_bytes, "room"), a.view.memory.dtype
    first_bytes = config.STAGES * prod(stage_shape(dtype, a.deep, a.tile, config.KWG)) * dtype.itemsize
    rings = (
        Stages(k, b, place.batch, place.tile_n, config.KWG, room.at(first_bytes)),
        Stages(k, a, place.batch, place.tile_m, config.KWG, room),
    )
    warp, spans = k.thread // WARP, (config.NWG // config.NWARPS, config.MWG // config.MWARPS)
    corner = k.let(warp // config.MWARPS * spans[0], "y"), k.let(warp % config.MWARPS * spans[1], "x")
    down, across = (span // OCTET * (1 + is_complex(dtype)) for span in spans)
    sums: Fragments = [
        [[define("0", arithmetic.total, stem="sum") for _ in range(2)] for _ in range(across)]
        for _ in range(down)
    ]
    smallest = word("~0u")
    steps = k.let((place.end - place.begin + (config.KWG - 1)) // config.KWG, "steps")

    def load(step: Index) -> list[Callable[[], None]]:
        start = k.let(place.begin + step * config.KWG, "start")
        puts = [
            ring.fill(step % config.STAGES, start, choose(step < steps, place.end, start)) for ring in rings
        ]
        asm("cp.async.commit_group;")
        return puts

    def multiply(stage: Index, ks: range) -> None:
        rows, columns = (
            ring.read(stage, first, span // OCTET, ks, as_rows=ring is rings[0])
            for ring, first, span in zip(rings, corner, spans, strict=True)
        )
        if arithmetic.splits:
            for value in (value for octet in rows + columns for value in octet):
                k.assign([smallest], [word("{0} < {1} ? {0} : {1}", smallness(value), smallest)])
        split = (lambda words: [words]) if dtype in HALVES else arithmetic.split
        right = list(map(split, columns))
        for y in range(0, down, 2):
            _accumulate(k, arithmetic, list(map(split, rows[y : y + 2])), right, sums[y : y + 2])

    for step in k.loop(0, config.STAGES - 1, name="step"):
        for put in load(step):
            put()
    for step in k.loop(0, steps, name="step"):
        asm(f"cp.async.wait_group {config.STAGES - 2};")
        k.barrier()
        stage = k.let(step % config.STAGES, "stage")
        puts = load(k.let(step + (config.STAGES - 1), "ahead"))
        for depth in range(0, config.KWG, arithmetic.depth):
            multiply(stage, range(depth, depth + arithmetic.depth))
        for put in puts:
            put()
    asm("cp.async.wait_group 0;")

    doubt = Flag("doubt")
    if arithmetic.splits:
        doubt.note(is_too_small(smallest))
    else:
        k.barrier()
    start = place.tile_n * config.NWG + corner[0], place.tile_m * config.MWG + corner[1]
    finish.run(Team(k, k.threads, room, room_bytes), room, sums, start, place, doubt)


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
            _mma(k, arithmetic, rows[0][p], rows[1][p], column[q], target)
    for total, part in zip(totals, parts, strict=False):
        k.assign(total, [x + y for x, y in zip(total, part, strict=True)])


def _mma(
    k: Kernel,
    arithmetic: Arithmetic,
    upper: Sequence[Real],
    lower: Sequence[Real],
    column: Sequence[Real],
    sums: Sequence[Real],
) -> None:
    name, total = arithmetic.name, f"f{8 * arithmetic.total.itemsize}"
    text = f"mma.sync.aligned.{{}}.row.col.{total}.{name}.{name}.{total} " + "{{$d}}, {{$a}}, {{$b}}, {{$d}};"
    if arithmetic.stored == float64 and k.limits.capability < 90:
        for i in range(2):
            for octet, pair in ((upper, sums[:2]), (lower, sums[2:])):
                asm(text.format("m8n8k4"), d=Updated(pair), a=octet[i], b=column[i])
    else:
        rows = [upper[0], lower[0], upper[1], lower[1]]
        asm(text.format(f"m16n8k{arithmetic.depth}"), d=Updated(sums), a=rows, b=list(column))
