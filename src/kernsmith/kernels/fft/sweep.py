"""The arithmetic of each stage, on the way from time to frequency and on the way back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from ...codegen import Complex, Index, Number
from ...codegen.values import parts
from .butterflies import dft, half_dft, real_dft
from .config import FftConfig, Form
from .stages import Stage
from .twiddles import StageTwiddles

Compute: TypeAlias = Callable[[Index, Sequence[Complex]], Sequence[Number]]


class Move(NamedTuple):
    stage: Stage
    compute: Compute
    """From a butterfly's number and inputs to its results."""


@dataclass(frozen=True)
class Sweep:
    form: Form
    inverse: bool
    """The sign of the exponent. A filter has the other one on its way back."""
    twiddles: tuple[tuple[StageTwiddles | None, ...], ...]
    """For each way, and each stage. The ways' tables are apart, or a compiler would hold one for both."""

    @staticmethod
    def of(form: Form, inverse: bool, stages: Sequence[Stage], config: FftConfig) -> "Sweep":
        def table(stage: Stage, back: bool) -> StageTwiddles | None:
            if min(stage.radix, stage.span) == 1:
                return None
            name, size = f"twiddles{stage.axis}{'back' * back}", stage.radix * stage.span
            return StageTwiddles.of(
                name, stage.kept, stage.span, size, config.POWERS > 0, form.dtype, inverse != back
            )

        ways = (False, True)[: 1 + (form.way == "both")]
        return Sweep(form, inverse, tuple(tuple(table(stage, back) for stage in stages) for back in ways))

    def moves(self, stages: Sequence[Stage], middle: Compute) -> list[Move]:
        """A filter does `middle` to the spectrum, within its last stage."""
        there = [Move(stage, partial(self._there, stage)) for stage in stages]
        back = [Move(stage, partial(self._back, stage)) for stage in reversed(stages)]
        if self.form.way != "both":
            return there if self.form.way == "there" else back

        def turn(butterfly: Index, points: Sequence[Complex]) -> Sequence[Number]:
            changed = middle(butterfly, self._there(stages[-1], butterfly, points))  # type: ignore[arg-type]
            return self._back(stages[-1], butterfly, [Complex.of(point) for point in changed])

        return [*there[:-1], Move(stages[-1], turn), *back[1:]]

    @property
    def gain(self) -> int:
        """By which the results are still to be multiplied."""
        return 2 if self.form.real and self.form.way != "there" else 1

    def _there(self, stage: Stage, butterfly: Index, points: Sequence[Complex]) -> Sequence[Number]:
        if stage.axis < stage.real_axis:
            return [points[0].real]
        if stage.axis > stage.real_axis:
            return self._twiddled(0, stage, butterfly, partial(dft, points, self.inverse))
        each = 1 if stage.axis == 1 else 2  # a stage that only moves them leaves them in pairs
        reals = [part for point in points for part in parts(point)[:each]]
        return self._twiddled(0, stage, butterfly, partial(half_dft, reals[: stage.radix], self.inverse))

    def _back(self, stage: Stage, butterfly: Index, points: Sequence[Complex]) -> Sequence[Number]:
        if stage.axis < stage.real_axis:
            return [points[0].real]
        inverse = self.inverse != (self.form.way == "both")
        points = self._twiddled(-1, stage, butterfly, lambda: points)
        if stage.axis > stage.real_axis:
            return dft(points, inverse)
        reals = real_dft(points, stage.radix, inverse)
        return reals if stage.axis == 1 else [Complex(*reals[i : i + 2]) for i in range(0, len(reals), 2)]

    def _twiddled(
        self, way: int, stage: Stage, butterfly: Index, compute: Callable[[], Sequence[Complex]]
    ) -> list[Complex]:
        if (table := self.twiddles[way][stage.axis - 1]) is None:
            return list(compute())
        factors = table.load(stage.time(butterfly, stage.dimensions[stage.axis]))
        return [point * factor for point, factor in zip(compute(), factors, strict=True)]
