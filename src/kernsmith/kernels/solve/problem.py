"""A triangular solve as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod, sqrt
from typing import Any

import numpy as np

from ...codegen import Size, Step
from ...core.dtypes import HostArray, at_precision, is_complex, real_part, unit_roundoff
from ...core.errors import ConfigError
from ...core.integers import ceil_div, ceil_power_of_two, floor_power_of_two
from ...core.layout import Layout, coalesce_batch
from ...core.limits import Limits
from ..copy import Copy
from ..family import FLAG, Arena, Judge, Key, Problem, Setting, Settings
from ..matrix import Form, Matrix, MatrixRoutine
from ..routine import POWERS, group_size
from ..scalars import widened
from ..views import Grid, View, vector_width
from .kernels import SolveConfig, Stage, Triangle, Vectors, clear_mailbox, substitute, substitute_alone
from .strips import substitute_strips

MOST_ALONE = 16
"""Unknowns of a system that one work-item can solve."""
_ALONE = {"BLOCK": 1, "LANES": 1, "ROUND": 1, "CHAIN": 0, "SPAN": 1}
_MOST_LAUNCHES = 64
_ONE_CORE_BYTES = 1 << 27
"""Of a square as broad as the triangle, up to which more cores would not earn back their launches."""


@dataclass(frozen=True)
class Solve(MatrixRoutine[SolveConfig]):
    """target = the solution of operand @ solution = target."""

    form: Form
    a: Layout
    target: Layout

    family = "solve"
    version = 2
    matrix = "a"
    for_one_shape = ("CHAIN", "SPAN")

    @staticmethod
    def of(form: Form, a: Layout, x: Layout) -> "Solve":
        """Both have the same batch axes."""
        form, a = form.normal(a)
        return Solve(form, *coalesce_batch([a, x], x.ndim - 1))

    @cached_property
    def key(self) -> Key:
        return self._matrix_key()

    @property
    def updates(self) -> bool:
        return True

    @property
    def _reach(self) -> int:
        return min(self.form.lines, max(self.form.below, self.form.above))

    def _shared_bytes(self, config: SolveConfig) -> int:
        return config.shared_bytes(at_precision(self.a.dtype, self.precision), self.precision)

    def propose(self, limits: Limits, given: Settings) -> SolveConfig:
        allows = all(given.get(name, value) == value for name, value in _ALONE.items())
        if given.get("BLOCK") == 1 or (allows and self._suits_work_items(limits)):
            return SolveConfig(THREADS=group_size(limits, 128), **_ALONE).updated(given)
        rows = 4 if is_complex(self.precision) else 8
        single = SolveConfig(BLOCK=32, THREADS=1, LANES=1, ROUND=rows, CHAIN=0, SPAN=1).updated(given)
        if single.by_strips(limits):
            return self._spanned(single, limits).updated(given)
        n, items = self.form.lines, prod(self.batch)
        few = items < limits.compute_units

        def sized(block: int) -> SolveConfig:
            if limits.is_cpu:
                threads, lanes = block, block if self.form.transposed else 1
            else:
                threads = group_size(
                    limits, max(block, min(256 if self.form.transposed else 512, block * block // 16))
                )
                lanes = min(8, block)
            blocks = ceil_div(n, block)
            chain = limits.waits and few and blocks > 1
            alone = chain or not few or self.form.breadth <= (1024 if limits.is_cpu else 4 * block)
            span = blocks if alone else max(8 if limits.is_cpu else 1, ceil_div(blocks, _MOST_LAUNCHES))
            count = min(block, 4 if limits.is_cpu else 64 // self.precision.itemsize)
            return SolveConfig(block, threads, lanes, count, int(chain), span)

        block = 32 if limits.is_cpu or not few else 128 if self.precision.itemsize <= 8 else 64
        block = min(group_size(limits), block, max(4, ceil_power_of_two(n)))
        while block > 4 and (
            block**2 > 64 * group_size(limits) or self._shared_bytes(sized(block)) > limits.shared_bytes
        ):
            block //= 2
        wanted = sized(block).updated(given)
        wanted.require_within(POWERS[2:9], "BLOCK")
        return sized(wanted.BLOCK).updated(given)

    @property
    def _is_tiny(self) -> bool:
        return self.form.lines <= MOST_ALONE and self.form.storage != "band"

    def _suits_work_items(self, limits: Limits) -> bool:
        """With more systems than groups that run at once. Larger triangles of their own crowd the cache."""
        is_cached = self.form.lines <= 12 or self.a.distinct().size < self.a.size
        is_many = not limits.is_cpu and prod(self.batch) > 32 * limits.compute_units
        return self._is_tiny and is_cached and is_many

    def _spanned(self, config: SolveConfig, limits: Limits) -> SolveConfig:
        config.require_within(POWERS[2:9], "BLOCK")
        blocks = ceil_div(self.form.lines, config.BLOCK)
        small = self.form.breadth**2 * self.a.dtype.itemsize <= _ONE_CORE_BYTES
        alone = small or prod(self.batch) >= limits.compute_units
        span = blocks if alone else max(1024 // config.BLOCK, ceil_div(blocks, _MOST_LAUNCHES))
        return replace(config, SPAN=span)

    def constrain(self, config: SolveConfig, limits: Limits) -> None:
        config.require_within(POWERS, "THREADS", "LANES")
        config.require_within(POWERS[:5], "ROUND")
        config.require_within(FLAG if limits.waits else (0,), "CHAIN")
        config.require(config.SPAN > 0, "SPAN is positive")
        if config.by_strips(limits):
            return
        if config.BLOCK == 1:
            config.require(self._is_tiny, f"BLOCK=1 is for up to {MOST_ALONE} unknowns, and no band")
            is_plain = _ALONE.items() <= config.settings.items()
            config.require(is_plain, "with BLOCK=1, LANES, ROUND and SPAN are 1, and CHAIN is 0")
            config.require_fit(config.THREADS, 0, limits)
            return
        config.require(
            max(config.ROUND, config.LANES) <= config.BLOCK <= config.THREADS <= config.BLOCK * config.LANES,
            "ROUND and LANES are at most BLOCK, and THREADS is from BLOCK to BLOCK * LANES",
        )
        config.require(
            config.BLOCK**2 <= 64 * config.THREADS, "a work-item has at most 64 elements of a block"
        )
        config.require_fit(config.THREADS, self._shared_bytes(config), limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        default = self.propose(limits, {})
        shape = {"BLOCK": POWERS[3:8], "THREADS": POWERS[3:], "LANES": POWERS[:7], "ROUND": POWERS[1:5]}
        if default.by_strips(limits):
            shape = {"ROUND": POWERS[1:5]}
        elif self._is_tiny:
            return shape | {"BLOCK": (1, *POWERS[2:5]), "THREADS": POWERS[2:9], "ROUND": POWERS[:5]}
        spans = [span for span in POWERS if span * 32 * _MOST_LAUNCHES >= self.form.lines]
        return shape if default.CHAIN or not spans else shape | {"SPAN": spans}

    def suggestions(self, limits: Limits) -> list[Settings]:
        return [{"BLOCK": 1}, {"BLOCK": max(4, ceil_power_of_two(self.form.lines))}] * self._is_tiny

    def adopt(self, settings: Settings, tuned: Key, limits: Limits) -> SolveConfig:
        is_elsewhere = tuned.bucketed.shape != self.key.bucketed.shape
        if is_elsewhere and (settings.get("BLOCK") == 1) != self._suits_work_items(limits):
            raise ConfigError("a batch of this size suits the other kernel")
        return super().adopt(settings, tuned, limits)

    def _lengths(self, form: Form) -> dict[str, int]:
        return {"target": form.lines}

    def lower(self, config: SolveConfig, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        form, upper = self.form, (self.form.above > 0) != self.form.transposed
        triangle = Triangle(
            Matrix.of(form, self.a), upper, Size("reach", self._reach) if form.storage == "band" else None
        )
        if config.by_strips(limits):
            yield from self._strips(triangle, config, limits, arena)
            return
        right = known = solution = self.target.flip(-1) if upper else self.target
        if config.BLOCK == 1:
            systems, x = Grid.of("systems", self.batch), View.of("x", solution)
            given = triangle, x, systems, form.lines, self.precision
            yield Step(substitute_alone, given, ceil_div(prod(self.batch), config.THREADS), config.THREADS)
            return
        if config.CHAIN:
            mailbox = arena.take(
                self.precision, [1 + solution.size]
            )  # the groups draw tickets from the first
            known = Layout.contiguous(
                mailbox.dtype, solution.shape, mailbox.slot, mailbox.offset + mailbox.dtype.itemsize
            )
            threads, cleared = group_size(limits), (View.of("mailbox", mailbox), Size("count", mailbox.size))
            yield Step(clear_mailbox, cleared, ceil_div(mailbox.size, threads), threads)
        elif solution.dtype != self.precision:
            right = known = arena.take(self.precision, solution.shape)
            yield Copy.of(solution, known)
        vectors = Vectors(View.of("right", right), View.of("known", known), View.of("solution", solution))
        for stage in self._stages(config):
            arguments = triangle, vectors, stage, replace(config, SPAN=1)
            yield Step(substitute, arguments, stage.groups.count.value, config.THREADS)

    def _strips(
        self, triangle: Triangle, config: SolveConfig, limits: Limits, arena: Arena
    ) -> Iterator[Step]:
        # A strip's block must lie within a band, and a wider vector would never be filled.
        most = floor_power_of_two(self._reach + 1) if triangle.reach is not None else POWERS[-1]
        lanes, rows = min(most, limits.lanes(self.precision)), min(most, config.ROUND)
        matrix = Matrix.of(self.form, self.a, vector_width(self.a, lanes, limits))
        shape = *self.batch, 1 + is_complex(self.precision), self.form.lines
        known = View.of("known", arena.take(real_part(self.precision), shape))
        x = View.of("x", self.target, vector_width(self.target, lanes, limits))
        triangle, baked = replace(triangle, matrix=matrix), replace(config, ROUND=rows, SPAN=1)
        for stage in self._stages(config):
            yield Step(
                substitute_strips, (triangle, x, known, stage, lanes, baked), stage.groups.count.value, 1
            )

    def _stages(self, config: SolveConfig) -> Iterator[Stage]:
        n = self.form.lines
        span = config.BLOCK * (1 if config.CHAIN else min(config.SPAN, ceil_div(n, config.BLOCK)))
        for first in range(0, n, n if config.CHAIN else span):
            rows = n if config.CHAIN else max(1, min(n - first, self._reach) * (first > 0))
            groups = Grid.of("groups", (ceil_div(rows, span), *self.batch))
            yield Stage(groups, Size("first", first), Size("span", span))

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        """By the backward error of each equation."""
        a, right = read(self.a).copy(), widened(read(self.target))
        roundings = 16 * (sqrt(self.form.breadth) + 1) * unit_roundoff(self.precision) + unit_roundoff(
            self.target.dtype
        )

        def judge(result: HostArray) -> float:
            size = abs(self.form.product(a, abs(widened(result)) + 2.0**-14, abs))
            return float(np.max(abs(self.form.product(a, result) - right) / (roundings * size)))

        return judge
