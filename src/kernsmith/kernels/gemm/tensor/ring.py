"""Hopper's pipeline: the copy engine fills stages of shared memory, and consumers hand them back."""

import numpy as np

from ....codegen import Index, Kernel, Memory
from ....codegen.ptx import BYTE, WARP, Counter, address, asm
from ....codegen.tensor_map import TensorMap

SWIZZLE_SPAN = 1024
"""Bytes after which a swizzle repeats. Tiles start at multiples of it."""
BARRIER_BYTES = 16
"""Of a stage's two barriers."""


def ring_bytes(stages: int, stage_bytes: int) -> int:
    return stages * (stage_bytes + BARRIER_BYTES) + SWIZZLE_SPAN


class Ring:
    """Each stage has two barriers: one turns when it is full, the other when every reader is done with it.

    A stage is filled by all the groups of a cluster, so it is free only when all their readers are done.
    """

    def __init__(self, k: Kernel, stages: int, stage_bytes: int, reading_warps: int, cluster: int) -> None:
        self._k, self._stages, self._stage_bytes, self._cluster = k, stages, stage_bytes, cluster
        self._shared = k.shared(BYTE, stages * stage_bytes + SWIZZLE_SPAN, "tiles")
        self._start = start = address(self._shared)
        self._tiles = k.let((start + (SWIZZLE_SPAN - 1)) // SWIZZLE_SPAN * SWIZZLE_SPAN, "tiles")
        self._barriers = address(k.shared(np.dtype("u8"), 2 * stages, "barriers"))
        with k.when(k.thread < 1):
            for stage in range(stages):
                for barrier, count in ((self._full(stage), 1), (self._empty(stage), reading_warps * cluster)):
                    asm(f"mbarrier.init.shared::cta.b64 [$barrier], {count};", barrier=barrier)
            asm("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;")
        if cluster > 1:
            k.meet()
        else:
            k.barrier()
        self._turn = Counter("turn")

    def claim(self) -> Index:
        """For the producer: wait for the next stage to be free, and return its address."""
        self._wait(self._empty(self._turn), lag=1)
        text = f"mbarrier.arrive.expect_tx.shared::cta.b64 _, [$barrier], {self._stage_bytes};"
        asm(text, barrier=self._full(self._turn))
        return self._stage()

    def load(self, target: Index, tensor_map: TensorMap, corner: list[Index], to_all: bool) -> None:
        """Copy a box into the claimed stage, of this group or of all in the cluster."""
        multicast, mask = (".multicast::cluster", f", {(1 << self._cluster) - 1}") if to_all else ("", "")
        asm(
            f"cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes{multicast} "
            f"[$target], [$map, {{$corner}}], [$barrier]{mask};",
            target=target,
            map=tensor_map.pointer,
            corner=corner[::-1],
            barrier=self._full(self._turn),
        )

    def drain(self) -> None:
        """For the producer, at its end: a group must outlive the others' signals to it."""
        for _ in range(self._stages * (self._cluster > 1)):
            self._wait(self._empty(self._turn), lag=1)
            self.advance()

    def take(self) -> Index:
        """For a consumer: wait for the next stage to be full, and return its address."""
        self._wait(self._full(self._turn), lag=0)
        return self._stage()

    def memory(self, at: Index) -> Memory:
        """For ordinary loads from an address."""
        return self._shared.at(at - self._start)

    def release(self, age: int) -> None:
        """This warp is done with the stage of so many turns ago."""
        k, barrier = self._k, self._empty(self._turn + (self._stages - age))
        with k.when(k.thread % WARP < self._cluster):
            if self._cluster == 1:
                asm("mbarrier.arrive.shared::cta.b64 _, [$barrier];", barrier=barrier)
            else:
                asm(
                    "{ .reg .b32 theirs; mapa.shared::cluster.u32 theirs, $barrier, $rank; "
                    "mbarrier.arrive.shared::cluster.b64 _, [theirs]; }",
                    barrier=barrier,
                    rank=k.thread % WARP,
                )

    def advance(self) -> None:
        self._turn.advance()

    def _stage(self) -> Index:
        return self._k.let(self._tiles + self._turn % self._stages * self._stage_bytes, "stage")

    def _full(self, turn: Index) -> Index:
        return self._barriers + turn % self._stages * BARRIER_BYTES

    def _empty(self, turn: Index) -> Index:
        return self._full(turn) + BARRIER_BYTES // 2

    def _wait(self, barrier: Index, lag: int) -> None:
        asm(
            "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [$barrier], $phase; "
            "@!p bra again; }",
            barrier=barrier,
            phase=(self._turn // self._stages + lag) % 2,
        )
