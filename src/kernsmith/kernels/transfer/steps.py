"""From transfers to launches of the transfer kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, pairwise
from typing import NamedTuple

import numpy as np

from ...codegen import Buffer, Size, Step, Table
from ...codegen.clock import NANOSECONDS
from ...core.dtypes import DType, HostArray, float32
from ...core.layout import Layout
from ...core.limits import Limits
from .config import TransferConfig
from .kernel import BITS, Frame, Leg, transfer

_PARAMETER_BYTES = {"cuda": 4096, "opencl": 1024}
"""What every device takes. A buffer needs at most 16, the rest of a leg 32, and the frame 64."""


class Job(NamedTuple):
    sources: int
    targets: int
    floats: int
    workers: int


@dataclass(frozen=True)
class Launching:
    """What changes a launch but not the loops of its kernel. Lengths are in floats."""

    offset: int = 0
    granule: int = 64
    repeats: int = 1
    block_order: int = 0
    """The jobs' blocks start one job after another (0), in turns (1) or shuffled (2)."""


def in_launches(jobs: Sequence[Job], limits: Limits) -> Iterator[list[int]]:
    """The positions of the jobs, in as few groups as a kernel's parameters can carry, and sorted by shape."""
    group, used = list[int](), 64
    for position in sorted(range(len(jobs)), key=lambda i: jobs[i][:2]):
        needed = 32 + 16 * (jobs[position].sources + jobs[position].targets)
        if used + needed > _PARAMETER_BYTES[limits.backend]:
            yield group
            group, used = [], 64
        group.append(position)
        used += needed
    yield group


class TransferStep:
    """Its slots hold each job's sources and targets, and then the buffers that `extras` lists."""

    def __init__(
        self, jobs: Sequence[Job], config: TransferConfig, launching: Launching, limits: Limits, stamped: bool
    ) -> None:
        slots = count()

        def buffer(stem: str, dtype: DType, length: int) -> Buffer:
            slot = next(slots)
            return Buffer.of(f"{stem}{slot}", Layout.contiguous(dtype, (length,), slot))

        def leg(i: int, job: Job) -> Leg:
            length, dtype = launching.offset + job.floats, float32 if job.targets else BITS
            return Leg(
                tuple(buffer("source", dtype, length) for _ in range(job.sources)),
                tuple(buffer("target", dtype, length) for _ in range(job.targets)),
                Size(f"count{i}", job.floats),
                Size(f"workers{i}", job.workers),
                Size(f"span{i}", job.workers * config.width(limits) * config.unroll),
                Size(f"first{i}", starts[i]) if i else 0,
            )

        counts = tuple(config.blocks(job.workers, limits) for job in jobs)
        starts = [0, *accumulate(counts)]
        legs = tuple(leg(i, job) for i, job in enumerate(jobs))
        reads = any(not job.targets for job in jobs)
        reordered = launching.block_order and len(jobs) > 1
        self.blocks = [slice(*bounds) for bounds in pairwise(starts)]
        """Each job's part of `checksums`, which has a word for a block, and of `stamps`, which has a pair."""
        self.checksums = buffer("checksums", BITS, starts[-1]) if reads else None
        self.stamps = buffer("stamps", NANOSECONDS, 2 * starts[-1]) if stamped else None
        self.extras = [each for each in (self.checksums, self.stamps) if each]
        order = Table("order", BITS, compute=block_order, inputs=(counts, launching.block_order))
        frame = Frame(
            Size("offset", launching.offset),
            Size("granule", launching.granule),
            Size("repeats", launching.repeats),
            order if reordered else None,
            self.checksums,
            self.stamps,
        )
        self.step = Step(transfer, (legs, frame, config), starts[-1], config.threads(limits))


def block_order(counts: Sequence[int], order: int) -> HostArray:
    if order == 2:
        return np.random.default_rng(0).permutation(sum(counts)).astype(BITS)
    ranks = np.concatenate([np.arange(each) for each in counts])
    return np.argsort(ranks, kind="stable").astype(BITS)
