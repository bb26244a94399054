"""How points pass through shared memory from one stage's registers to the next's."""

from collections.abc import Sequence
from functools import partial

from ...codegen import Complex, Index, Kernel, Number, pack, unpack
from ...codegen.values import parts
from ...core.dtypes import DType, real_part
from .config import FftConfig
from .stages import Stage, arrange


class Exchange:
    """Holds all of a group's points at once."""

    parts = 2
    """Real numbers kept for each point."""

    def __init__(self, k: Kernel, stages: Sequence[Stage], dtype: DType, config: FftConfig) -> None:
        self._k, self._lanes, real = k, config.LANES, real_part(dtype)
        reals = self.parts * self._lanes
        self._strides, size = arrange(
            stages, reals * real.itemsize, k.limits.shared_bytes, not k.limits.is_cpu
        )
        self._shared = k.shared(real, size * reals, "points")

    def write(self, stage: Stage, butterfly: Index, points: Sequence[Complex]) -> list[Number]:
        """Hand over a butterfly's results. Returns what the work-item must hold until `turn`."""
        self._put(stage, butterfly, [parts(point) for point in points])
        return []

    def turn(self, stage: Stage, held: Sequence[tuple[Index, Sequence[Number]]], following: Stage) -> None:
        """Go on to the following stage, once each butterfly is written."""
        self._k.barrier("global" if stage.axis == 1 else "shared")  # in place, all loads precede any store

    def read(self, stage: Stage, butterfly: Index, round_number: int) -> list[Complex]:
        return [Complex(*reals) for reals in self._get(stage, butterfly)]  # type: ignore[arg-type]

    def _put(self, stage: Stage, butterfly: Index, points: Sequence[Sequence[Number]]) -> None:
        reals, lanes = self.parts * self._lanes, self._lanes
        start = self._shared.at(stage.project(butterfly, self._strides) * reals)
        for i, point in enumerate(points):
            index = i * self._strides[stage.axis] * reals
            if lanes == 1:
                start.store(index, point)
            else:
                for which, part in enumerate(point):
                    start.store(index + which * lanes, unpack(part, lanes))

    def _get(self, stage: Stage, butterfly: Index) -> list[list[Number]]:
        reals, lanes = self.parts * self._lanes, self._lanes
        start = self._shared.at(stage.project(butterfly, self._strides) * reals)
        indices = [i * self._strides[stage.axis] * reals for i in range(stage.radix)]
        if lanes == 1:
            return [start.load(index, reals) for index in indices]
        return [[pack(start.load(index + i, lanes)) for i in range(0, reals, lanes)] for index in indices]


class SlicedExchange(Exchange):
    """Passes the real parts, then the imaginary ones, through half the memory."""

    parts = 1

    def write(self, stage: Stage, butterfly: Index, points: Sequence[Complex]) -> list[Number]:
        self._put(stage, butterfly, [[point.real] for point in points])
        return [point.imag for point in points]

    def turn(self, stage: Stage, held: Sequence[tuple[Index, Sequence[Number]]], following: Stage) -> None:
        k = self._k
        super().turn(stage, held, following)
        butterflies = [k.thread + first for first in range(0, following.count, k.threads)]
        self._reals = [
            k.only_if(b < following.count, partial(self._plane, following, b)) for b in butterflies
        ]
        k.barrier()
        for butterfly, imags in held:
            with k.when(butterfly < stage.count):
                self._put(stage, butterfly, [[imag] for imag in imags])
        k.barrier()

    def read(self, stage: Stage, butterfly: Index, round_number: int) -> list[Complex]:
        pairs = zip(self._reals[round_number], self._plane(stage, butterfly), strict=True)
        return [Complex(*pair) for pair in pairs]  # type: ignore[arg-type]

    def _plane(self, stage: Stage, butterfly: Index) -> list[Number]:
        return [part for (part,) in self._get(stage, butterfly)]
