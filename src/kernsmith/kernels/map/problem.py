"""An element-wise routine as a problem. Its parameters and launch shape are those of a copy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...codegen import Number, Scalar, Step
from ...core.dtypes import DType, HostArray, arithmetic, promote
from ...core.layout import Layout
from ...core.limits import Limits
from ..copy.config import CopyConfig
from ..copy.problem import Copy, in_copy_order
from ..family import Arena, Judge, Key, Setting, Settings
from ..routine import Routine, judge_sums
from ..scalars import widened
from ..views import View, vector_width
from .formulas import FORMULAS, Formula
from .kernels import Operands, map_lines, map_tile


@dataclass(frozen=True)
class Map(Routine[CopyConfig]):
    """All its layouts have one shape."""

    formula: str
    scalars: tuple[Layout | None, ...]
    """None stands for a number."""
    others: tuple[Layout, ...]
    """The inputs, and then the outputs but for the last."""
    target: Layout

    family = "map"

    @classmethod
    def of(cls, formula: str, operands: Sequence[Layout], scalars: Sequence[Layout | None] = ()) -> Self:
        """The operands broadcast to the last. The scalars have its leading axes."""
        *others, target = operands
        spread = [
            each.with_axes(each.axes + [(1, 0)] * (target.ndim - each.ndim)) for each in scalars if each
        ]
        layouts = in_copy_order([each.broadcast(target.shape) for each in (*others, *spread, target)])
        arrays = iter(layouts[len(others) :])
        placed = tuple(next(arrays) if each else None for each in scalars)
        return cls(formula, placed, tuple(layouts[: len(others)]), layouts[-1])

    @property
    def _formula(self) -> Formula:
        return FORMULAS[self.formula]

    @property
    def _operands(self) -> tuple[Layout, ...]:
        return *self.others, self.target

    @cached_property
    def _copy(self) -> Copy:
        """The one that moves data as this does. Only a target that is not read can be written by tiles."""
        return Copy(self.target if self._formula.updates else self.others[0], self.target)

    @cached_property
    def precision(self) -> DType:
        return arithmetic(promote(*(each.dtype for each in self._operands)))

    @property
    def layouts(self) -> dict[str, Layout]:
        named = {name: each for name, each in zip(self._formula.scalars, self.scalars, strict=True) if each}
        return named | {f"operand{i}": each for i, each in enumerate(self.others)} | {"target": self.target}

    def with_layouts(self, layouts: Mapping[str, Layout]) -> Self:
        *others, target = list(layouts.values())[-len(self._operands) :]
        scalars = tuple(map(layouts.get, self._formula.scalars))
        return replace(self, scalars=scalars, others=tuple(others), target=target)

    @cached_property
    def key(self) -> Key:
        moved = self._copy.key
        strided = any(each.strides[-1] != 1 for each in self._operands)
        return self._key(self._operands, [self.formula, moved.layout, "strided" * strided], moved.shape)

    @property
    def outputs(self) -> int:
        return self._formula.outputs

    @property
    def updates(self) -> bool:
        return self._formula.updates and not self._beta_is_number

    @property
    def _beta_is_number(self) -> bool:
        return "beta" in self._formula.scalars and self.scalars[-1] is None

    @property
    def scalar_count(self) -> int:
        return len(self.scalars)

    @property
    def flops(self) -> float:
        return 2.0 * self.target.size * len(self.scalars)

    def propose(self, limits: Limits, given: Settings) -> CopyConfig:
        config = self._copy.propose(limits, {})
        if not limits.is_cpu:
            if self.formula == "swap":  # which an H100 then runs 5% faster
                config = replace(config, COPY_WPT=max(2, config.COPY_WPT))
        elif config.TILE_X:
            config = replace(config, TILE_X=min(64, config.TILE_X), TILE_Y=min(64, config.TILE_Y))
        elif config.COPY_DIMY == 1 and config.COPY_VW > 1:  # a work-item's guards cost less for more elements
            config = replace(config, COPY_VW=min(16, 2 * config.COPY_VW))
        return config.updated(given)

    def constrain(self, config: CopyConfig, limits: Limits) -> None:
        self._copy.constrain(config, limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        return self._copy.space(limits)

    def in_place(self, read: int, written: int) -> bool:
        inputs = list(self.layouts.values())[: -self.outputs]
        sharing = [each for each in inputs if each.slot == read]
        same = all(Copy(each, self.target).in_place(read, written) for each in sharing)
        return same and bool(sharing) and written == self.target.slot

    def lower(self, config: CopyConfig, limits: Limits, arena: Arena) -> Iterator[Step]:
        (step,) = self._copy.lower(config, limits, arena)
        source, target, *shape = step.arguments

        def view(name: str, layout: Layout) -> View:
            layout = layout.move_last(-2) if config.TILE_X else layout
            return View.of(name, layout, vector_width(layout, config.COPY_VW, limits), baked=[0])

        scalars: list[View | Number] = [
            view(name, array) if array else Scalar.of(name, self.precision, position)
            for position, (name, array) in enumerate(zip(self._formula.scalars, self.scalars, strict=True))
        ]
        views = [view(f"operand{i}", each) for i, each in enumerate(self._operands)]
        read = views if self._formula.updates else views[: -self.outputs]
        # Formulas branch on scalars, and a setup's on its operands too, so those cannot be vectors.
        steady = self.tunable and not any(
            isinstance(each, View) and each.strides[-1] != 0 for each in scalars
        )
        lanes = limits.lanes(self.precision) if steady else 1
        operands = Operands(self.formula, (*scalars, *read), self.precision, lanes)
        if self._beta_is_number:
            operands = replace(operands, beta=scalars[-1])  # type: ignore[arg-type]
        if config.TILE_X:
            yield replace(step, generator=map_tile, arguments=(operands, source.width, target, *shape))
        else:
            targets = tuple(views[-self.outputs :])
            yield replace(step, generator=map_lines, arguments=(operands, targets, *shape))

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        assert self._formula.host, "a setup is not tuned"
        numbers = [read(each) if each else scalars[position] for position, each in enumerate(self.scalars)]
        operands = self._operands if self._formula.updates else self.others
        results = self._formula.host(*map(widened, (*numbers, *map(read, operands))))
        exact = np.array([sum(terms) for terms in results])
        size = np.array([sum(map(np.abs, terms)) for terms in results])
        return judge_sums(exact, size, 0, self.target.dtype)


class Setup(Map):
    """Of rotations: much code for few numbers, so each work-item takes one."""

    tunable = False

    def propose(self, limits: Limits, given: Settings) -> CopyConfig:
        return super().propose(limits, {"COPY_VW": 1, "COPY_WPT": 1, **given})
