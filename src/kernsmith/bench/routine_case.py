"""A BLAS routine with data on the device, and the check of its results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..core.dtypes import HostArray
from ..core.layout import Layout
from ..linalg import copy
from ..plans import plan
from ..runtime import current_queue
from .placement import random_blocks, uploaded
from .routines import ROUTINES
from .spec import Spec

_ROTATION = -1, 0.6, -0.8, 0.8, 0.6
"""As rotm's param. Under it the vectors keep their size, however often they are timed."""


@dataclass(frozen=True)
class Entrant:
    """A library's call on arrays of its own."""

    call: Callable[[], object]
    arrays: Mapping[str, Any]
    first_index: int = 0

    def __call__(self) -> None:
        self.call()


class RoutineCase:
    def __init__(self, spec: Spec) -> None:
        self.spec, self.routine = spec, ROUTINES[spec.op]
        self.values = self.routine.values(spec.shape, spec.options)
        self._layouts = {name: layout for name, (layout,) in spec.operands.items()}
        self._problem = problem = self.routine.pose(self._layouts, spec.arguments)
        self._memory = random_blocks(spec.operands)
        self.host = {name: self._stored(each) for name, each in self._layouts.items()}
        if "param" in self.host:
            self.host["param"][...] = _ROTATION
        problem.condition(self._stored)

        arrays = dict(zip(self._layouts, uploaded(spec.operands, self._memory, current_queue()), strict=True))
        self.plan = plan(spec.function, *arrays.values(), **spec.arguments, config=spec.config)
        self.run = Entrant(partial(self.plan, *arrays.values()), arrays)
        operation = self.plan._binding.operation
        self.outputs = operation.operands[operation.inputs :]
        if self.routine.judge:
            self._judge = self.routine.judge(self.values, *self.host.values())
        else:
            self._judge = problem.judge(
                lambda each: each.signed(self._stored(each)),
                [1 if isinstance(each, Array) else each for each in self.plan._scalars],
            )

    def error(self, entrant: Any) -> float:
        """As a share of the error allowed."""
        for name in self.outputs:
            array = entrant.arrays[name]
            values = self.host[name].astype(array.dtype, copy=False)
            copy(values, array) if isinstance(array, Array) else np.copyto(array, values)
        entrant()
        results = [np.asarray(entrant.arrays[name]) for name in self.outputs]
        results = [each - entrant.first_index if each.dtype.kind in "iu" else each for each in results]
        if not self.routine.judge:
            targets = list(self._problem.layouts.values())[-len(results) :]
            results = list(map(self._as_posed, self.outputs, results, targets))
        return self._judge(np.stack(results) if len(results) > 1 else results[0])

    def _stored(self, layout: Layout) -> HostArray:
        return layout.view(self._memory[layout.slot])

    def _as_posed(self, name: str, result: HostArray, target: Layout) -> HostArray:
        """An output with the axes that the problem gave it."""
        layout = self._layouts[name]
        layout.view(memory := np.empty(layout.span.stop, np.uint8))[...] = result
        return target.signed(target.view(memory))
