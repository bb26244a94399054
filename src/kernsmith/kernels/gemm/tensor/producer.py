"""Resident groups in which the last warpgroup feeds a ring of stages, and the others multiply."""

from collections.abc import Iterator

from ....codegen import Index, Kernel
from ....codegen.ptx import WARP, asm, uniform
from ..tiling import Place, Schedule
from .feeds import Feed
from .ring import Ring

WARPGROUP = 4 * WARP


def places(k: Kernel, schedule: Schedule, cluster: int = 1) -> Iterator[Place]:
    """Those of this group, as a loop on the device. Each piece is shared by a cluster."""
    for piece in schedule.numbers(k, k.let(k.group // cluster, "first")):
        place = schedule.tiling.locate(k, piece)
        yield place._replace(tile_n=k.let(place.tile_n * cluster + k.rank, "tile_n"))


def consume(
    k: Kernel, ring: Ring, a: Feed, b: Feed, schedule: Schedule, cluster: int = 1, residents: int = 1
) -> Iterator[Index]:
    """A block for the warpgroups that multiply, with each one's number. A stage holds A's tile, then B's."""
    consumers = k.threads // WARPGROUP - 1
    role = uniform(k.thread // WARPGROUP, consumers + 1)
    for produces in k.either(role >= consumers):
        if consumers * residents > 1:  # the producer's registers go to the others
            registers = (40 if residents == 1 else 24) if produces else 232
            asm(f"setmaxnreg.{'dec' if produces else 'inc'}.sync.aligned.u32 {registers};")
        if not produces:
            yield role
            continue
        with k.when(k.thread % WARPGROUP < 1):
            for place in places(k, schedule, cluster):
                for start in k.loop(place.begin, place.end, a.strips.depth, name="start"):
                    stage = ring.claim()
                    a.load(k, ring, stage, place.batch, place.tile_m, start)
                    b.load(k, ring, stage + a.strips.nbytes, place.batch, place.tile_n, start)
                    ring.advance()
            ring.drain()
