"""What the families behind the vector and matrix-vector routines share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import sqrt
from typing import ClassVar, Self

import ml_dtypes
import numpy as np

from ..codegen import Index, Kernel, Memory, Number, Step, Truth, cast, fma
from ..core.dtypes import DType, HostArray, arithmetic, at_precision, unit_roundoff
from ..core.integers import floor_power_of_two
from ..core.layout import Layout
from ..core.limits import Limits
from .family import C, Judge, Key, Problem, Settings, ragged
from .scalars import widened

POWERS = tuple(1 << exponent for exponent in range(11))
HOST_ELEMENTS = 1 << 16
"""A judge works on so many at a time, which the host's cache holds."""


class Routine(Problem[C]):
    version = 1
    for_one_shape: ClassVar[tuple[str, ...]] = ()
    """The parameters whose tuned values do not carry over to another bucket of shapes."""

    @cached_property
    def precision(self) -> DType:
        """The type of a result before it is stored. The target holds every operand's."""
        return arithmetic(self.target.dtype)

    @property
    def traffic(self) -> int:
        written = list(self.layouts.values())[-self.outputs :] * self.updates
        return sum(each.distinct().nbytes for each in (*self.layouts.values(), *written))

    def adopt(self, settings: Settings, tuned: Key, limits: Limits) -> C:
        if tuned.bucketed.shape != self.key.bucketed.shape:
            settings = {name: value for name, value in settings.items() if name not in self.for_one_shape}
        return super().adopt(settings, tuned, limits)

    def relatives(self) -> Iterator[Self]:
        for shrink in shrinkers():
            yield self.with_layouts(
                {name: each.cropped(list(map(shrink, each.shape))) for name, each in self.layouts.items()}
            )

    def _key(self, operands: Iterable[Layout], words: Iterable[str], shape: Sequence[int]) -> Key:
        types = dict.fromkeys(each.dtype.name for each in operands)
        return Key(self.family, " ".join(types), "", " ".join(filter(None, words)), tuple(shape))


def shrinkers() -> Iterator[Callable[[int], int]]:
    """How a problem's sizes become those of its relatives."""
    yield lambda size: min(size, 7)
    yield ragged


def group_size(limits: Limits, most: int = 256) -> int:
    return min(most, floor_power_of_two(limits.max_threads))


def budgeted(step: Step, dtype: DType) -> Step:
    """With a budget of registers. With none, CUDA's compiler saves some by making loads take turns."""
    threads = 512 if step.wide or dtype.itemsize > 8 else 1024
    return replace(step, residents=min(16, max(1, threads // step.threads)))


def divided(thread: Index, lanes: int, count: int, adjacent: bool) -> tuple[Index, Index]:
    """A work-item's sum, of `count`, and its lane of that. The lanes are `adjacent`, or else the sums."""
    return (thread // lanes, thread % lanes) if adjacent else (thread % count, thread // count)


def added(numbers: Sequence[Number]) -> Number:
    half = len(numbers) // 2
    return fma(added(numbers[:half]), 1.0, added(numbers[half:])) if half else numbers[0]


class Loaded:
    """Consecutive elements, or zeros where `present` fails. Nothing waits for them until they are `used`."""

    def __init__(
        self, k: Kernel, memory: Memory, index: Index, present: Truth = True, count: int = 1
    ) -> None:
        self.present, self._memory = present, memory
        self._parts = k.only_if(present, lambda: memory.fetch(index, count))

    def used(self, precision: DType) -> list[Number]:
        dtype = at_precision(self._memory.dtype, precision)
        return [cast(number, dtype) for number in self._memory.decode(self._parts)]


def judge_sums(exact: HostArray, size: HostArray, terms: int, dtype: DType) -> Judge:
    """For results stored as `dtype`, each a sum of so many terms whose 2-norm is `size`.

    Rounding errors add up like a random walk, and no kernel adds more than a few thousand terms in a row.
    """
    roundings = 16 * (sqrt(min(terms, 4096)) + 1)
    allowed = roundings * unit_roundoff(arithmetic(dtype)) * (size + abs(exact))
    allowed += unit_roundoff(dtype) * abs(exact) + float(ml_dtypes.finfo(dtype).smallest_subnormal)
    with np.errstate(over="ignore"):
        rounded = exact.astype(dtype)  # which may overflow, and is then the right result

    def judge(result: HostArray) -> float:
        return float(np.max(abs(widened(result) - exact) / allowed, where=result != rounded, initial=0))

    return judge
