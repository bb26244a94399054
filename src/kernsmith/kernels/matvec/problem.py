"""A matrix-vector product as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ...codegen import Size, Step
from ...core.dtypes import DType, HostArray, at_precision, promote
from ...core.integers import ceil_div, ceil_power_of_two
from ...core.layout import Layout, coalesce_batch
from ...core.limits import Limits
from ..copy import Copy
from ..family import Arena, Judge, Key, Problem, Setting, Settings
from ..matrix import Form, Matrix, MatrixRoutine
from ..routine import POWERS, budgeted, judge_sums
from ..scalars import Coefficient, host_value, widened
from ..tiles import TileConfig, Tiling, most_met
from ..views import Grid, View, vector_width
from .bands import stage_band
from .config import (
    GATHER,
    METHODS,
    MOST_STAGED_DIAGONALS,
    STAGE,
    TILES,
    MatvecConfig,
    band_of,
    crew_for,
    default,
    term_count,
)
from .kernels import Crew, gather, shared_sums, sweep_tile
from .strips import DIAGONAL_SUMS, sweep_diagonals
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
    plain: bool = False
    """Whether alpha is 1 and beta is 0, whatever scalars the call has."""

    family = "matvec"
    matrix = "a"
    for_one_shape = ("STEPS", "LANES", "UNROLL")

    @staticmethod
    def of(
        form: Form,
        a: Layout,
        x: Layout | None,
        y: Layout,
        alpha: Layout | None = None,
        beta: Layout | None = None,
        plain: bool = False,
    ) -> "Matvec":
        """All have the batch axes of y."""
        form, a = form.normal(a)
        return replace(Matvec(form, *coalesce_batch([a, x, alpha, beta, y], y.ndim - 1)), plain=plain)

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
        return 2 if self.x and not self.plain else 0

    def propose(self, limits: Limits, given: Settings) -> MatvecConfig:
        config = default(self.form, self.a.dtype, self._dtype, prod(self.batch), self._by_diagonals, limits)
        return config.updated(given)

    def constrain(self, config: MatvecConfig, limits: Limits) -> None:
        form = self.form
        config.constrain()
        config.require_within(METHODS, "METHOD")
        config.require_within(POWERS, "LANES", "ALIGN")
        config.require_within(range(1, 17), "UNROLL")
        if config.METHOD == TILES:
            count = shared_sums(config, True in form.sides, False in form.sides)
        elif config.METHOD == STAGE:
            narrow = form.storage == "band" and form.below + form.above < MOST_STAGED_DIAGONALS
            config.require(narrow, f"METHOD=2 is for bands of up to {MOST_STAGED_DIAGONALS} diagonals")
            count = band_of(form, config.threads).shared_count
        else:
            config.require(config.threads >= config.LANES, "LANES is at most DIMX * DIMY")
            count = Crew(config.threads, config.LANES, config.UNROLL).shared_sums(len(form.sides))
        config.require_fit(config.threads, count * self._dtype.itemsize, limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        if (method := self.propose(limits, {}).METHOD) == TILES:
            return TileConfig.space(limits)
        if method == STAGE:
            return {"DIMX": POWERS[5:10], "METHOD": (GATHER, STAGE)}
        aligned = self.form.is_bounded and False in self.form.sides and not self._by_diagonals
        return {
            "DIMX": POWERS[5:10],
            "LANES": POWERS[:9],
            "UNROLL": range(1, 13),
            "ALIGN": POWERS[: 6 if aligned else 1],
        }

    def _lengths(self, form: Form) -> dict[str, int]:
        return dict(zip(("target", "x"), form.shape, strict=True))

    def lower(self, config: MatvecConfig, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        form, vector = self.form, self.x or self.target
        if config.METHOD == TILES and form.count:
            yield from self._tiled(config, limits, arena)
            return
        if self.x is None:  # other groups still need what one overwrites
            vector = arena.take(vector.dtype, vector.shape)
            yield Copy.of(self.target, vector)
        matrix, x = (
            Matrix.of(form, self.a, strict=form.is_strict, constant=True),
            View.of("x", vector, constant=True),
        )
        output, threads = self._output(matrix, x), config.threads
        if config.METHOD == STAGE:
            blocks = Grid.of("blocks", (*self.batch, ceil_div(form.shape[0], threads)))
            band = band_of(form, threads)
            arguments = matrix, x, output, blocks, band, self._dtype
            fitting = limits.shared_bytes // (band.shared_count * self._dtype.itemsize)
            residents = max(1, min(fitting, 1024 // threads, 16))
            yield Step(stage_band, arguments, blocks.count.value, threads, residents)
            return
        if self._by_diagonals and limits.is_cpu:
            blocks = Grid.of("blocks", (*self.batch, ceil_div(form.shape[0], DIAGONAL_SUMS)))
            width, x_width = (vector_width(each, 16, limits) for each in (self.a.move_last(-2), vector))
            given = matrix, replace(x, width=x_width), output, blocks, width, self._dtype
            yield Step(sweep_diagonals, given, blocks.count.value, 1)
            return
        align = 0 if self._by_diagonals else config.ALIGN
        sides = [Products(matrix, x, along, align) for along in form.sides]
        yield self._gather(sides, term_count(form, align), output, Crew(threads, config.LANES, config.UNROLL))

    def _tiled(self, config: MatvecConfig, limits: Limits, arena: Arena) -> Iterator[Step]:
        form, vector = self.form, self.x or self.target
        tiling = Tiling.of(form, self.a, config, limits, strict=form.is_strict, constant=True)
        x = View.of("x", vector, vector_width(vector, config.VW, limits))
        output, panels = self._output(tiling.matrix, x), tiling.panels.extent.value
        counts = {
            True: tiling.slots.extent.value,
            False: min(panels, most_met(form, config.width, config.height)),
        }
        sinks: dict[bool, Any] = dict.fromkeys(form.sides, output)
        most = max(counts[along] for along in sinks)
        if not (direct := most == 1 and not form.is_bounded):
            for i, along in enumerate(sinks):
                scratch = arena.take(self._dtype, (*self.batch, counts[along], form.shape[0]))
                sinks[along] = Partials(View.of(f"partials{i}", scratch), tiling, along)
        arguments = tiling, x, sinks.get(True), sinks.get(False), self._dtype
        threads = 1 if limits.is_cpu else config.threads
        yield budgeted(Step(sweep_tile, arguments, tiling.groups, threads), self._dtype)
        if not direct:
            crew = crew_for(most, self.target.size, 1, 4 if most <= 4 else 8, limits)
            yield self._gather(
                list(sinks.values()), most, output, crew._replace(unroll=ceil_power_of_two(crew.unroll))
            )

    def _output(self, matrix: Matrix, x: View) -> Output:
        alpha = Coefficient.of("alpha", self.alpha, self.precision, 0)
        scalars = (alpha, Coefficient.of("beta", self.beta, self.precision, 1)) if self.scalar_count else None
        return Output(
            View.of("y", self.target), self.precision, scalars, (matrix, x) if self.form.is_strict else None
        )

    def _gather(self, sides: Sequence[Products | Partials], terms: int, output: Output, crew: Crew) -> Step:
        arguments = (
            tuple(sides),
            output,
            Grid.of("sums", self.target.shape),
            Size("terms", terms),
            crew,
            self._dtype,
        )
        groups = ceil_div(self.target.size, crew.threads // crew.lanes)
        return budgeted(Step(gather, arguments, groups, crew.threads), self._dtype)

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        alpha, beta = (
            host_value(array, read, number, 1)
            for array, number in zip((self.alpha, self.beta), scalars or (1, 0), strict=True)
        )
        a, x = read(self.a), read(self.x or self.target)
        kept = beta * np.where(beta != 0, widened(read(self.target)), 0)
        size = abs(alpha) * np.sqrt(abs(self.form.product(a, x, lambda each: abs(each) ** 2))) + abs(kept)
        return judge_sums(alpha * self.form.product(a, x) + kept, size, x.shape[-1], self.target.dtype)
