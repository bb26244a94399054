"""A triangular solve as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod, sqrt
from typing import Any

import numpy as np

from ...codegen import Size, Step
from ...core.dtypes import HostArray, at_precision, unit_roundoff
from ...core.integers import ceil_div, ceil_power_of_two
from ...core.layout import Layout, coalesce_batch
from ...core.limits import Limits
from ..copy import Copy
from ..family import FLAG, Arena, Judge, Key, Problem, Setting, Settings
from ..matrix import Form, Matrix, MatrixRoutine
from ..routine import POWERS, group_size
from ..scalars import widened
from ..views import Grid, View
from .kernels import SolveConfig, Stage, Triangle, Vectors, clear_mailbox, substitute

_MOST_LAUNCHES = 64


@dataclass(frozen=True)
class Solve(MatrixRoutine[SolveConfig]):
    """target = the solution of operand @ solution = target."""

    form: Form
    a: Layout
    target: Layout

    family = "solve"
    matrix = "a"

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

    def _shared_bytes(self, config: SolveConfig) -> int:
        return config.shared_bytes(at_precision(self.a.dtype, self.precision), self.precision)

    def propose(self, limits: Limits, given: Settings) -> SolveConfig:
        n, items = self.form.lines, prod(self.batch)
        few = items < limits.compute_units

        def sized(block: int) -> SolveConfig:
            if limits.is_cpu:
                threads, lanes = block, block if self.form.transposed else 1
            else:
                threads = group_size(limits, max(block, min(512, block * block // 16)))
                lanes = min(8, block)
            blocks = ceil_div(n, block)
            chain = limits.waits and few and blocks > 1
            alone = chain or not few or self.form.breadth <= (1024 if limits.is_cpu else 4 * block)
            span = blocks if alone else max(8 if limits.is_cpu else 1, ceil_div(blocks, _MOST_LAUNCHES))
            count = min(block, 4 if limits.is_cpu else 64 // self.precision.itemsize)
            return SolveConfig(block, threads, lanes, count, int(chain), span)

        block = 32 if limits.is_cpu or not few else 128 if self.precision.itemsize <= 8 else 64
        block = min(group_size(limits), block, max(4, ceil_power_of_two(n)))
        while block > 4 and self._shared_bytes(sized(block)) > limits.shared_bytes:
            block //= 2
        wanted = sized(block).updated(given)
        wanted.require_within(POWERS[2:9], "BLOCK")
        return sized(wanted.BLOCK).updated(given)

    def constrain(self, config: SolveConfig, limits: Limits) -> None:
        config.require_within(POWERS, "THREADS", "LANES")
        config.require_within(POWERS[:5], "ROUND")
        config.require_within(FLAG if limits.waits else (0,), "CHAIN")
        config.require(config.SPAN > 0, "SPAN is positive")
        config.require(
            max(config.ROUND, config.LANES) <= config.BLOCK <= config.THREADS <= config.BLOCK * config.LANES,
            "ROUND and LANES are at most BLOCK, and THREADS is from BLOCK to BLOCK * LANES",
        )
        config.require(
            config.BLOCK**2 <= 64 * config.THREADS, "a work-item has at most 64 elements of a block"
        )
        config.require_fit(config.THREADS, self._shared_bytes(config), limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        chained = self.propose(limits, {}).CHAIN
        shape = {"BLOCK": POWERS[3:8], "THREADS": POWERS[3:], "LANES": POWERS[:7], "ROUND": POWERS[1:5]}
        spans = [span for span in POWERS if span * 32 * _MOST_LAUNCHES >= self.form.lines]
        return shape if chained or not spans else shape | {"SPAN": spans}

    def _lengths(self, form: Form) -> dict[str, int]:
        return {"target": form.lines}

    def lower(self, config: SolveConfig, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        form, n, upper = self.form, self.form.lines, (self.form.above > 0) != self.form.transposed
        reach = min(n, max(form.below, form.above))
        triangle = Triangle(
            Matrix.of(form, self.a), upper, Size("reach", reach) if form.storage == "band" else None
        )
        right = known = solution = self.target.flip(-1) if upper else self.target
        span = config.BLOCK * (1 if config.CHAIN else min(config.SPAN, ceil_div(n, config.BLOCK)))
        if config.CHAIN:
            mailbox = arena.take(
                self.precision, [1 + solution.size]
            )  # the groups draw tickets from the first
            known = Layout.contiguous(
                mailbox.dtype, solution.shape, mailbox.slot, mailbox.offset + mailbox.dtype.itemsize
            )
            threads, arguments = (
                group_size(limits),
                (View.of("mailbox", mailbox), Size("count", mailbox.size)),
            )
            yield Step(clear_mailbox, arguments, ceil_div(mailbox.size, threads), threads)
        elif solution.dtype != self.precision:
            right = known = arena.take(self.precision, solution.shape)
            yield Copy.of(solution, known)
        vectors = Vectors(View.of("right", right), View.of("known", known), View.of("solution", solution))
        for first in range(0, n, n if config.CHAIN else span):
            rows = n if config.CHAIN else max(1, min(n - first, reach) * (first > 0))
            groups = Grid.of("groups", (ceil_div(rows, span), *self.batch))
            stage = Stage(groups, Size("first", first), Size("span", span))
            yield Step(
                substitute,
                (triangle, vectors, stage, replace(config, SPAN=1)),
                groups.count.value,
                config.THREADS,
            )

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
