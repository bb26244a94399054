"""A matrix-vector product as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ...codegen import Size, Step
from ...core.dtypes import DType, HostArray, at_precision, promote
from ...core.integers import ceil_div
from ...core.layout import Layout, coalesce_batch
from ...core.limits import Limits
from ..copy import Copy
from ..family import FLAG, Arena, Judge, Key, Problem, Setting, Settings
from ..matrix import Form, Matrix, MatrixRoutine
from ..routine import POWERS, judge_sums
from ..scalars import Coefficient, host_value, widened
from ..tiles import TileConfig, Tiling, most_met
from ..views import Grid, View, vector_width
from .config import UNROLLS, MatvecConfig, crew_for, default, term_count
from .kernels import Crew, gather, shared_sums, sweep_tile
from .sums import Output, Partials, Products


@dataclass(frozen=True)
class Matvec(MatrixRoutine[MatvecConfig]):
    """target = alpha * operand @ x + beta * target. Without an x, target = operand @ target."""

    form: Form
    a: Layout
    x: Layout | None
    alpha: Layout | None
    beta: Layout | None
    target: Layout

    family = "matvec"
    matrix = "a"

    @staticmethod
    def of(
        form: Form,
        a: Layout,
        x: Layout | None,
        y: Layout,
        alpha: Layout | None = None,
        beta: Layout | None = None,
    ) -> "Matvec":
        """All have the batch axes of y."""
        form, a = form.normal(a)
        return Matvec(form, *coalesce_batch([a, x, alpha, beta, y], y.ndim - 1))

    @property
    def _sides(self) -> list[bool]:
        """Whether each kind of sum that it needs runs along the lines."""
        return [True, False] if self.form.is_mirrored else [not self.form.transposed]

    @property
    def _by_diagonals(self) -> bool:
        """Whether it is a band whose diagonals lie together in memory, rather than its lines."""
        return self.form.storage == "band" and abs(self.a.strides[-2]) < abs(self.a.strides[-1])

    @property
    def _dtype(self) -> DType:
        """Of the sums."""
        return at_precision(promote(self.a.dtype, (self.x or self.target).dtype), self.precision)

    @cached_property
    def key(self) -> Key:
        return self._matrix_key()

    @property
    def updates(self) -> bool:
        return self.x is None or self.beta is not None

    @property
    def scalar_count(self) -> int:
        return 2 if self.x else 0

    def propose(self, limits: Limits, given: Settings) -> MatvecConfig:
        config = default(self.form, self.a.dtype, self._dtype, prod(self.batch), self._by_diagonals, limits)
        return config.updated(given)

    def constrain(self, config: MatvecConfig, limits: Limits) -> None:
        config.constrain()
        config.require_within(FLAG, "TILED")
        config.require_within(POWERS, "LANES", "ALIGN")
        config.require_within(range(1, 17), "UNROLL")
        if config.TILED:
            count = shared_sums(config, True in self._sides, False in self._sides)
        else:
            config.require(config.threads >= config.LANES, "LANES is at most DIMX * DIMY")
            count = Crew(config.threads, config.LANES, config.UNROLL).shared_sums(len(self._sides))
        config.require_fit(config.threads, count * self._dtype.itemsize, limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        if self.propose(limits, {}).TILED:
            return TileConfig.space(limits)
        aligns = (
            POWERS[:6] if self.form.is_bounded and False in self._sides and not self._by_diagonals else (1,)
        )
        return {"DIMX": POWERS[5:10], "LANES": POWERS[:9], "UNROLL": UNROLLS, "ALIGN": aligns}

    def _lengths(self, form: Form) -> dict[str, int]:
        return dict(zip(("target", "x"), form.shape, strict=True))

    def lower(self, config: MatvecConfig, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        form, vector = self.form, self.x or self.target
        strict = form.is_mirrored or form.structure == "unit"
        if config.TILED and form.count:
            yield from self._tiled(
                Tiling.of(form, self.a, config, limits, strict=strict, constant=True), config, limits, arena
            )
            return
        if self.x is None:  # other groups still need what one overwrites
            vector = arena.take(vector.dtype, vector.shape)
            yield Copy.of(self.target, vector)
        matrix, x = Matrix.of(form, self.a, strict=strict, constant=True), View.of("x", vector, constant=True)
        align = 0 if self._by_diagonals else config.ALIGN
        sides = [
            Products(matrix, x, along, Size(f"terms{i}", term_count(form, along, align)), align)
            for i, along in enumerate(self._sides)
        ]
        yield self._gather(sides, self._output(matrix, x), Crew(config.threads, config.LANES, config.UNROLL))

    def _tiled(self, tiling: Tiling, config: MatvecConfig, limits: Limits, arena: Arena) -> Iterator[Step]:
        form, vector = self.form, self.x or self.target
        x = View.of("x", vector, vector_width(vector, config.VW, limits))
        output, panels = self._output(tiling.matrix, x), tiling.panels.extent.value
        counts = {
            True: tiling.slots.extent.value,
            False: min(panels, most_met(form, config.width, config.height)),
        }
        sinks: dict[bool, Any] = dict.fromkeys(self._sides, output)
        most = max(counts[along] for along in sinks)
        if not (direct := most == 1 and not form.is_bounded):
            for i, along in enumerate(sinks):
                scratch = arena.take(self._dtype, (*self.batch, counts[along], form.shape[0]))
                sinks[along] = Partials(
                    View.of(f"partials{i}", scratch), tiling, along, Size(f"terms{i}", counts[along])
                )
        yield Step(
            sweep_tile,
            (tiling, x, sinks.get(True), sinks.get(False), self._dtype),
            tiling.groups,
            config.threads,
        )
        if not direct:
            yield self._gather(list(sinks.values()), output, crew_for(most, self.target.size, False, limits))

    def _output(self, matrix: Matrix, x: View) -> Output:
        alpha = Coefficient.of("alpha", self.alpha, self.precision, 0)
        scalars = (alpha, Coefficient.of("beta", self.beta, self.precision, 1)) if self.x else None
        strict = self.form.is_mirrored or self.form.structure == "unit"
        return Output(View.of("y", self.target), self.precision, scalars, (matrix, x) if strict else None)

    def _gather(self, sides: Sequence[Products | Partials], output: Output, crew: Crew) -> Step:
        arguments = tuple(sides), output, Grid.of("sums", self.target.shape), crew, self._dtype
        return Step(gather, arguments, ceil_div(self.target.size, crew.threads // crew.lanes), crew.threads)

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        alpha, beta = (
            host_value(array, read, number, 1)
            for array, number in zip((self.alpha, self.beta), scalars or (1, 0), strict=True)
        )
        a, x = read(self.a), read(self.x or self.target)
        kept = beta * np.where(beta != 0, widened(read(self.target)), 0)
        size = abs(alpha) * np.sqrt(abs(self.form.product(a, x, lambda each: abs(each) ** 2))) + abs(kept)
        return judge_sums(alpha * self.form.product(a, x) + kept, size, x.shape[-1], self.target.dtype)
