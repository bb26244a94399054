"""What the reductions compute. A state is a few numbers; on a CPU they may be vectors of several states."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ...codegen import (
    Condition,
    Index,
    Kernel,
    Number,
    both,
    cast,
    compute,
    fma,
    holds,
    parts,
    select,
    some,
    unless,
)
from ...codegen.listing import current
from ...codegen.values import define
from ...core.dtypes import DType, real_part

State: TypeAlias = Sequence[Any]

INDEX = np.dtype("i8")


@dataclass(frozen=True)
class Fold(ABC):
    dtype: DType
    """Of the arithmetic."""

    @property
    def dtypes(self) -> list[DType]:
        """Of a state's numbers."""
        return [self.dtype]

    def start(self, k: Kernel, lanes: int, settled: bool = False) -> State:
        """Variables that hold the state of no elements."""
        return [k.variable(dtype, "state", lanes) for dtype in self.dtypes]

    @abstractmethod
    def absorb(self, state: State, index: Index, *elements: Number) -> State:
        """With one more element of each operand, which comes after those so far."""

    def moved(self, state: State, distance: Index, settled: bool = False) -> State:
        """The state if all its indices were greater by so much. Those of a `settled` one are 64 bits wide."""
        return state

    def merge(self, first: State, second: State) -> State:
        return [fma(one, 1.0, other) for one, other in zip(first, second, strict=True)]

    def result(self, state: State) -> Any:
        return state[0]


class Sum(Fold):
    """Of elements, or of products of two."""

    def absorb(self, state: State, index: Index, *elements: Number) -> State:
        return [fma(elements[0], elements[1] if elements[1:] else 1.0, state[0])]


class AbsoluteSum(Fold):
    def absorb(self, state: State, index: Index, *elements: Number) -> State:
        return [state[0] + _magnitude(elements[0])]


class Norm(Fold):
    """Three sums of squares: as they are, scaled down and scaled up. In the end one of them is in range."""

    @property
    def dtypes(self) -> list[DType]:
        return [self.dtype] * 3

    @property
    def _scale(self) -> float:
        """It makes the square of the least subnormal number a normal one."""
        limits = np.finfo(self.dtype)
        return float(2.0 ** (limits.nmant - limits.minexp // 2))

    def absorb(self, state: State, index: Index, *elements: Number) -> State:
        floor = 2.0 ** np.finfo(self.dtype).nmant  # subnormal squares would be slow on a CPU
        for part in parts(elements[0]):
            down = compute("fmax(fabs({}), {}) * {}", part, floor, 1 / self._scale)
            state = [
                fma(x, x, total) for x, total in zip((part, down, part * self._scale), state, strict=True)
            ]
        return state

    def result(self, state: State) -> Any:
        plain, down, up = (compute("sqrt({})", total) for total in state)
        limits = np.finfo(self.dtype)
        small = select(
            holds("{} < {}", state[0], float(limits.tiny) * 2.0**64), up * (1 / self._scale), plain
        )
        return select(holds("{} > {}", state[0], float(limits.max)), down * self._scale, small)


@dataclass(frozen=True)
class Position(Fold):
    """Of the first NaN, or else of the first greatest key."""

    absolute: bool
    negated: bool

    @property
    def dtypes(self) -> list[DType]:
        return [self.dtype, INDEX]

    def start(self, k: Kernel, lanes: int, settled: bool = False) -> State:
        # A vector's mask selects only among integers that are as wide as its keys.
        index = INDEX if settled else np.dtype(f"i{self.dtype.itemsize}")
        return [define("-1.0f / 0.0f", self.dtype, lanes, "best"), k.variable(index, "where", lanes)]

    def absorb(self, state: State, index: Index, *elements: Number) -> State:
        (best, where), element = state, elements[0]
        key = _magnitude(element) if self.absolute or len(parts(element)) > 1 else element
        key = -key if self.negated else key
        here = define(f"({current().dialect.type(where.dtype)}){index}", where.dtype, where.lanes)
        return [select(_beats(key, best), new, old) for new, old in zip((key, here), state, strict=True)]

    def moved(self, state: State, distance: Index, settled: bool = False) -> State:
        where: Any = cast(state[1], INDEX) if settled else state[1]
        return [state[0], define(f"{where} + {distance}", where.dtype)]

    def merge(self, first: State, second: State) -> State:
        earlier = both(unless(_beats(first[0], second[0])), holds("{} < {}", second[1], first[1]))
        wins = some(_beats(second[0], first[0]), earlier)
        return [select(wins, new, old) for new, old in zip(second, first, strict=True)]

    def result(self, state: State) -> Any:
        return state[1]


def _beats(key: Any, best: Any) -> Condition:
    return holds("!({0} <= {1}) && {1} == {1}", key, best)


def _magnitude(number: Number) -> Any:
    """As the reference BLAS has it: |re| + |im|."""
    return compute(" + ".join(["fabs({})"] * len(parts(number))), *parts(number))


def fold_for(name: str, precision: DType) -> Fold:
    real = real_part(precision)
    if name.startswith("i"):
        return Position(real, name.startswith("ia"), name.endswith("min"))
    return {"asum": AbsoluteSum(real), "nrm2": Norm(real)}.get(name, Sum(precision))
