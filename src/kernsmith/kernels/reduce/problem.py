"""A reduction as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...codegen import Size, Step
from ...codegen.arguments import NARROW
from ...core.dtypes import FLOATS, DType, HostArray, arithmetic, float64, is_complex, promote
from ...core.integers import ceil_div, ceil_power_of_two, floor_power_of_two, round_up
from ...core.layout import ALIGNMENT, Layout, coalesce_batch
from ...core.limits import Limits
from ..family import VECTOR_WIDTHS, Arena, Judge, Key, Setting, Settings
from ..routine import HOST_ELEMENTS, POWERS, Routine, budgeted, group_size, judge_sums
from ..scalars import Coefficient, host_value, widened
from ..views import Grid, View, vector_width
from .folds import Fold, fold_for
from .kernels import Parts, ReduceConfig, Result, fold_parts

_LONGEST_CHAIN = 4096
"""Additions in a row under a default config, which bounds the rounding error of a long sum."""
_HOST_RUN = 64
"""The judge's parts of a vector are no shorter."""


@dataclass(frozen=True)
class Reduce(Routine[ReduceConfig]):
    """target[...] = the fold of x[..., :], and perhaps of y[..., :]. `name` is that of a routine."""

    name: str
    x: Layout
    y: Layout | None
    sb: Layout | None
    """What sdsdot adds, unless it is a number."""
    target: Layout

    family = "reduce"
    for_one_shape = ("SPLIT",)

    @staticmethod
    def of(name: str, vectors: Sequence[Layout], target: Layout, sb: Layout | None = None) -> "Reduce":
        x, y, *_ = (*(each.broadcast((*target.shape, each.shape[-1])) for each in vectors), None)
        if not name.startswith("i") and all(each.strides[-1] < 0 for each in vectors):
            x, y = x and x.flip(-1), y and y.flip(-1)
        sb, target, y, x = coalesce_batch([sb, target, y, x], target.ndim)
        return Reduce(name, x, y, sb, target)

    @property
    def _vectors(self) -> list[Layout]:
        return [each for each in (self.x, self.y) if each]

    @cached_property
    def precision(self) -> DType:
        dtypes = [each.dtype for each in self._vectors] + [self.target.dtype] * (self.target.dtype in FLOATS)
        return float64 if self.name == "sdsdot" else arithmetic(promote(*dtypes))

    @property
    def _is_interleaved(self) -> bool:
        """Whether neighbouring vectors lie closer together than a vector's elements."""
        return self.x.ndim > 1 and 0 < abs(self.x.strides[-2]) < abs(self.x.strides[-1])

    @cached_property
    def key(self) -> Key:
        plain = all(each.strides[-1] == 1 and each.alignment == ALIGNMENT for each in self._vectors)
        words = self.name, "interleaved" if self._is_interleaved else "strided" * (not plain)
        return self._key(self._vectors, words, (self.target.size, self.x.shape[-1]))

    @property
    def scalar_count(self) -> int:
        return int(self.name == "sdsdot")

    @property
    def flops(self) -> float:
        return 2.0 * self.x.size

    def propose(self, limits: Limits, given: Settings) -> ReduceConfig:
        items, length = self.target.size, self.x.shape[-1]
        itemsize = max(each.dtype.itemsize for each in self._vectors)
        if limits.is_cpu:
            config = ReduceConfig(1, 1, min(limits.lanes(self.precision), floor_power_of_two(length)), 2, 1)
        else:
            threads, width = group_size(limits), min(ALIGNMENT // itemsize, floor_power_of_two(length))
            lanes = min(threads, ceil_power_of_two(length // (4 * width)))
            runs = 8 if length >= 64 * lanes * width and self.y is None and itemsize > 2 else 4
            config = ReduceConfig(threads, 1 if self._is_interleaved else lanes, width, runs, 1)
        config = config.updated(given)
        self.constrain(config, limits)
        least = (1 << 14) if limits.is_cpu else 2 * config.LANES * config.VW * config.WPT
        busy = limits.compute_units * (8 if limits.is_cpu else 4096) // (items * config.LANES)
        chain = _LONGEST_CHAIN * config.LANES * min(config.VW, limits.lanes(self.precision))
        split = max(1, min(busy, length // least), ceil_div(length, chain))
        return config.updated({"SPLIT": split, **given})

    def constrain(self, config: ReduceConfig, limits: Limits) -> None:
        config.require_within(POWERS, "THREADS", "LANES")
        config.require_within(VECTOR_WIDTHS, "VW", "WPT")
        config.require_within(range(1, NARROW), "SPLIT")
        config.require(config.LANES <= config.THREADS, "LANES is at most THREADS")
        state = sum(round_up(config.THREADS * each.itemsize, ALIGNMENT) for each in self._fold.dtypes)
        config.require_fit(config.THREADS, state * (config.LANES > 1), limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        threads = (1,) if limits.is_cpu else POWERS[6:]
        splits = [split for split in range(1, 18) if 1 << split < self.x.shape[-1] // 64]
        return {
            "THREADS": threads,
            "LANES": (1,) if limits.is_cpu else POWERS,
            "VW": VECTOR_WIDTHS,
            "WPT": VECTOR_WIDTHS[:-1],
            "SPLIT": [1, *(1 << split for split in splits)],
        }

    @property
    def _fold(self) -> Fold:
        return fold_for(self.name, self.precision)

    def lower(self, config: ReduceConfig, limits: Limits, arena: Arena) -> Iterator[Step]:
        limits.require(self.precision)
        *batch, length = self.x.shape
        widths = [vector_width(each, config.VW, limits) for each in self._vectors]
        if not limits.is_cpu:  # narrower runs, and more of them, so that a group's loads still coalesce
            config = replace(config, VW=max(widths), WPT=config.WPT * config.VW // max(widths))
        unit = config.LANES * config.VW * config.WPT
        size = min(NARROW // 2, round_up(ceil_div(max(1, length), config.SPLIT), unit))
        count = max(1, ceil_div(length, size))
        addend = Coefficient.of("sb", self.sb, float64, 0) if self.scalar_count else None
        result = Result(View.of("result", self.target), addend)

        def step(sources: Sequence[View], target: object, parts: Parts, config: ReduceConfig) -> Step:
            arguments = (
                self._fold,
                tuple(sources),
                sources is not operands,
                target,
                parts,
                replace(config, SPLIT=1),
            )
            groups = ceil_div(parts.numbered.count.value, config.THREADS // config.LANES)
            return budgeted(Step(fold_parts, arguments, groups, config.THREADS), self.precision)

        operands = [View.of(*each, constant=True) for each in zip("xy", self._vectors, widths, strict=False)]
        parts = Parts(Grid.of("parts", (count, *batch)), Size("length", length), Size("size", size))
        if count == 1:
            yield step(operands, result, parts, config)
            return
        states = [
            View.of(f"states{i}", arena.take(each, (*batch, count)))
            for i, each in enumerate(self._fold.dtypes)
        ]
        yield step(operands, tuple(states), parts, config)
        threads = 1 if limits.is_cpu else group_size(limits)
        merging = ReduceConfig(
            threads, threads if count > 128 else min(threads, 8), 1, 1 if limits.is_cpu else 4, 1
        )
        parts = Parts(Grid.of("parts", (1, *batch)), Size("length", count), Size("size", count))
        yield step(states, result, parts, merging)

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        x, y = read(self.x), read(self.y) if self.y else None
        step = max(_HOST_RUN, HOST_ELEMENTS * x.shape[-1] // max(1, x.size))
        parts = [np.s_[..., start : start + step] for start in range(0, x.shape[-1] or 1, step)]
        if self.name.startswith("i"):
            signed = self.name[1] != "a" and not is_complex(x.dtype)
            keys = np.empty(x.shape, self._fold.dtype)
            for part in parts:
                keys[part] = x[part] if signed else _magnitudes(x[part])
            expected = keys.argmin(-1) if self.name.endswith("min") else keys.argmax(-1)
            return lambda result: 0.0 if np.array_equal(result, expected) else np.inf
        total: Any = 0
        squares: Any = 0
        for part in parts:
            terms = _magnitudes(x[part]) if self.name == "asum" else widened(x[part])
            terms = terms if y is None else terms * widened(y[part])
            total, squares = total + terms.sum(-1), squares + np.vecdot(terms, terms).real
        size = np.sqrt(squares)
        exact = size if self.name == "nrm2" else total
        if self.scalar_count:
            exact = exact + host_value(self.sb, read, scalars[0].real)
        return judge_sums(np.asarray(exact), size, x.shape[-1], self.target.dtype)


def _magnitudes(values: HostArray) -> HostArray:
    """|re| + |im|."""
    wide = widened(values)
    return np.asarray(abs(wide.real) + abs(wide.imag) if is_complex(wide.dtype) else abs(wide))
