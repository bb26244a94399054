"""How points pass through shared memory from one stage's registers to the next's."""

from collections.abc import Sequence
from functools import partial
from math import prod

from ...codegen import Complex, Index, Kernel, Memory, Number, pack, unpack
from ...codegen.values import parts
from ...core.dtypes import DType, real_part
from .config import FftConfig
from .stages import Stage, arrange


class Exchange:
    """Holds all of a group's points at once. In a cluster, each group has a share of the first axis."""

    parts = 2
    """Real numbers kept for each point."""

    def __init__(self, k: Kernel, stages: Sequence[Stage], dtype: DType, config: FftConfig) -> None:
        self._k, self._lanes, self._clustered, real = k, config.LANES, config.CLUSTER > 1, real_part(dtype)
        self._reals, self._extents = self.parts * self._lanes, stages[-1].extents
        self._strides, size = arrange(
            stages,
            self._reals * real.itemsize,
            k.limits.shared_bytes - k.shared_bytes,
            not k.limits.is_cpu,
            bool(config.RADER),
        )
        self._shared = k.shared(real, size * self._reals, "points")

    def write(self, stage: Stage, butterfly: Index, points: Sequence[Number]) -> list[Number]:
        """Hand over a butterfly's results. Returns what the work-item must hold until `turn`."""
        self._put(stage, butterfly, [parts(point) for point in points])
        return []

    def turn(self, stage: Stage, held: Sequence[tuple[Index, Sequence[Number]]], following: Stage) -> None:
        """Go on to the following stage, once each butterfly is written."""
        if self._clustered and 1 in (stage.axis, following.axis):
            self._k.meet()
        else:  # in place, all loads precede any store
            self._k.barrier("global" if stage.axis in (1, len(self._extents) - 1) else "shared")

    def read(self, stage: Stage, butterfly: Index, round_number: int) -> list[Complex]:
        return [Complex(*reals) for reals in self._get(stage, butterfly)]  # type: ignore[arg-type]

    def place(self, row: Index, time: Index) -> Memory:
        """Of one point of a row, or of the spare one after its last."""
        offset, below = row * self._strides[0], 0
        for axis in range(len(self._extents) - 1, 0, -1):
            offset += time // prod(self._extents[axis + 1 :]) * (self._strides[axis] - below)
            below = self._strides[axis] * self._extents[axis]
        return self._shared.at(offset * self._reals)

    def load(self, start: Memory, offset: int = 0, count: int = 2) -> list[Number]:
        """The parts of a point."""
        if self._lanes == 1:
            return start.load(offset, count)
        return [pack(start.load(offset + i * self._lanes, self._lanes)) for i in range(count)]

    def store(self, start: Memory, offset: int, reals: Sequence[Number]) -> None:
        if self._lanes == 1:
            start.store(offset, reals)
        else:
            for which, part in enumerate(reals):
                start.store(offset + which * self._lanes, unpack(part, self._lanes))

    def row_offset(self, rows: int) -> int:
        return rows * self._strides[0] * self._reals

    def _put(self, stage: Stage, butterfly: Index, points: Sequence[Sequence[Number]]) -> None:
        for (start, offset), point in zip(self._places(stage, butterfly), points, strict=False):
            self.store(start, offset, point)

    def _get(self, stage: Stage, butterfly: Index) -> list[list[Number]]:
        count = 1 if stage.axis < stage.real_axis else self.parts
        return [self.load(start, offset, count) for start, offset in self._places(stage, butterfly)]

    def _places(self, stage: Stage, butterfly: Index) -> list[tuple[Memory, int]]:
        strides, reals = list(self._strides), self._reals
        if stage.axis < stage.real_axis:  # real points wait in pairs, in their butterfly's own places
            digit, stride = stage.digit(butterfly, stage.real_axis), strides[stage.real_axis]
            strides[stage.real_axis] = 0
            place = stage.project(butterfly, strides) + digit // 2 * stride
            return [(self._shared.at(place * reals + digit % 2 * self._lanes), 0)]
        start, share = self._shared.at(stage.project(butterfly, strides) * reals), stage.extents[stage.axis]
        remote = self._clustered and stage.axis == 1
        starts = [start.of_rank(i // share) if remote else start for i in range(0, stage.kept, share)]
        return [(starts[i // share], i % share * strides[stage.axis] * reals) for i in range(stage.kept)]


class SlicedExchange(Exchange):
    """Passes the real parts, then the imaginary ones, through half the memory."""

    parts = 1

    def write(self, stage: Stage, butterfly: Index, points: Sequence[Number]) -> list[Number]:
        self._put(stage, butterfly, [parts(point)[:1] for point in points])
        return [Complex.of(point).imag for point in points]

    def turn(self, stage: Stage, held: Sequence[tuple[Index, Sequence[Number]]], following: Stage) -> None:
        k = self._k
        super().turn(stage, held, following)
        butterflies = [k.thread + first for first in range(0, following.count, k.threads)]
        self._planes = [
            k.only_if(b < following.count, partial(self._plane, following, b)) for b in butterflies
        ]
        k.barrier()
        for butterfly, imags in held:
            with k.when(butterfly < stage.count):
                self._put(stage, butterfly, [[imag] for imag in imags])
        k.barrier()

    def read(self, stage: Stage, butterfly: Index, round_number: int) -> list[Complex]:
        pairs = zip(self._planes[round_number], self._plane(stage, butterfly), strict=True)
        return [Complex(*pair) for pair in pairs]  # type: ignore[arg-type]

    def _plane(self, stage: Stage, butterfly: Index) -> list[Number]:
        return [part for (part,) in self._get(stage, butterfly)]
