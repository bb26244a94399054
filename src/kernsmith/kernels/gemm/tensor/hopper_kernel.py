"""The wgmma kernel. Groups stay resident; in each, one thread feeds warpgroups that multiply 64 rows each."""

from ....codegen import Index, Kernel, Value
from ....codegen.ptx import BYTE, WARP, Flag, Updated, asm, pin
from ....codegen.teams import Team
from ....codegen.values import define
from ....core.dtypes import HALVES, float32, is_complex
from ..tiling import Place, Schedule
from .arithmetic import OCTET, Arithmetic, Smallest
from .config import HopperConfig
from .feeds import Feed
from .finish import Finish, Fragments
from .planes import unscale
from .producer import WARPGROUP, consume, places
from .ring import Ring

ROWS = 64
_SPARE_REGISTERS = 64
"""Of a thread that only holds its sums."""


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
    consumers = b.strips.lines // ROWS
    ring = Ring(k, config.STAGES, a.strips.nbytes + b.strips.nbytes, 4 * consumers, config.CLUSTER)
    rooms = k.shared(BYTE, consumers * room_bytes, "rooms")
    spare = _SPARE_REGISTERS * (arithmetic.planes == 1 and not arithmetic.promotes and not finish.retry)
    for role in consume(k, ring, a, b, schedule, config.CLUSTER):
        room = rooms.at(role * room_bytes)
        team, parts = Team(k, WARPGROUP, room, room_bytes, role), 1 + is_complex(finish.c.precision)
        for place in places(k, schedule, config.CLUSTER):
            doubt, own = Flag("doubt"), place._replace(tile_n=k.let(place.tile_n * consumers + role, "own"))
            octet = own.tile_n * (ROWS // OCTET) + team.thread // WARP * 2
            start = octet * (OCTET // parts), place.tile_m * config.MWG
            olds = finish.prefetch(team, start, (2 * OCTET // parts, config.MWG), own, spare)
            totals = _sum(team, ring, a, b, role * ROWS, place, arithmetic, doubt)
            sums: Fragments = [[list(totals[i : i + 2]) for i in range(y, len(totals), 4)] for y in (0, 2)]
            if a.ranges and b.ranges:
                corner = octet * OCTET, place.tile_m * a.strips.lines
                sums = unscale(team, sums, (b.ranges, a.ranges), place.batch, corner, doubt)
            finish.run(team, room, sums, start, own, doubt, olds)


def _sum(
    k: Kernel, ring: Ring, a: Feed, b: Feed, row: Index, place: Place, arithmetic: Arithmetic, doubt: Flag
) -> list[Value]:
    """A warpgroup's rows of one tile. While it splits, waits or adds, the other one uses the tensor cores."""
    depths, name = range(0, a.strips.depth, arithmetic.depth), arithmetic.name
    totals = [define("0", float32, stem="sum") for _ in range(a.strips.lines // 2)]
    parts = [define("0", float32, stem="part") for _ in totals] if arithmetic.promotes else totals
    smallest = Smallest() if b.strips.planes < arithmetic.planes else None  # B is split here
    orders = [a] if smallest else [b, a]
    transposed = "".join(f", {each.strips.across:d}" for each in orders) * (arithmetic.element in HALVES)
    terms = [(p, q, depth) for p, q in arithmetic.products for depth in depths]
    for start in k.loop(place.begin, place.end, a.strips.depth, name="start"):
        stage = ring.take()
        columns = a.descriptor(stage)
        if smallest:
            tile, first = ring.memory(stage + a.strips.nbytes), row + k.thread // WARP * (2 * OCTET)
            held = {
                depth: arithmetic.split(smallest.watch(b.read(k, tile, first, depth))) for depth in depths
            }
            pin(word for planes in held.values() for plane in planes for word in plane)
        else:
            rows = b.descriptor(stage + row * (b.strips.depth * b.strips.itemsize) + a.strips.nbytes)
        asm("wgmma.fence.sync.aligned;")
        for term, (p, q, depth) in enumerate(terms):
            adds = term > 0 or not arithmetic.promotes
            asm(
                f"wgmma.mma_async.sync.aligned.m{ROWS}n{a.strips.lines}k{arithmetic.depth}.f32.{name}.{name} "
                f"{{$sums}}, {'{$rows}' if smallest else '$rows'}, $columns, {adds:d}, 1, 1{transposed};",
                sums=Updated(parts),
                rows=held[depth][p] if smallest else b.moved(rows, p, depth),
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
    if smallest:
        doubt.note(smallest.is_too_small)
    return totals
