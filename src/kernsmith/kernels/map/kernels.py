"""A map is a copy whose source is several arrays, with a formula on the way to its targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from ...codegen import Index, Kernel, Number, cast, nonzero, pack, unpack
from ...core.dtypes import DType, at_precision
from ..copy.kernels import copy_lines, transpose_tile
from ..views import View
from .formulas import FORMULAS


@dataclass(frozen=True)
class Operands:
    formula: str
    arguments: tuple[View | Number, ...]
    precision: DType
    lanes: int
    """Elements that one instruction computes."""
    beta: Number = 1.0
    """Where it is 0, the last argument is not read."""

    def load(self, k: Kernel, position: Sequence[Index], count: int = 1) -> list[Number]:
        """So many elements of each array in turn."""
        *views, last = (each for each in self.arguments if isinstance(each, View))
        loaded = [number for view in views for number in view.load(position, count)]
        return loaded + k.only_if(nonzero(self.beta), partial(last.load, position, count))

    def results(self, loaded: Sequence[Number]) -> list[list[Number]]:
        """The elements of each output."""
        count, numbers = len(loaded) // sum(isinstance(each, View) for each in self.arguments), iter(loaded)
        lanes, columns = min(count, self.lanes), []
        for each in self.arguments:
            if not isinstance(each, View):
                columns.append([each] * (count // lanes))
                continue
            run = [cast(next(numbers), at_precision(each.memory.dtype, self.precision)) for _ in range(count)]
            constant = isinstance(each.strides[-1], int) and each.strides[-1] == 0
            columns.append([run[i] if constant else pack(run[i : i + lanes]) for i in range(0, count, lanes)])
        outputs = zip(*map(FORMULAS[self.formula].device, *columns), strict=True)
        return [[number for vector in vectors for number in unpack(vector, lanes)] for vectors in outputs]


def map_lines(k: Kernel, operands: Operands, targets: tuple[View, ...], *shape: Any) -> None:
    def store(position: Sequence[Index], loaded: Sequence[Number]) -> None:
        for target, numbers in zip(targets, operands.results(loaded), strict=True):
            target.store(position, numbers)

    source: Any = SimpleNamespace(load=partial(operands.load, k))
    target: Any = SimpleNamespace(store=store)
    copy_lines(k, source, target, *shape)


def map_tile(k: Kernel, operands: Operands, width: int, target: View, *shape: Any) -> None:
    def load(position: Sequence[Index], count: int) -> Sequence[Number]:
        return operands.results(operands.load(k, position, count))[0]

    source: Any = SimpleNamespace(load=load, width=width)
    transpose_tile(k, source, target, *shape)
