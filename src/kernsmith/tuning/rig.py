"""Stand-ins for a problem's arrays, on which candidates are checked and timed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core.dtypes import FLOATS, HostArray, unit_roundoff
from ..core.layout import Layout
from ..core.samples import random_values
from ..kernels.family import Arena, Config, Problem
from ..plans import Schedule
from ..runtime import Queue

_GUARD_BYTES = 4096
_GUARD, _OUTPUT_GUARD = 0xFFFF, 0xFFFE
"""Repeated, NaNs in every floating-point type, so that a stray read shows as well as a stray write.
They differ, or a copy that overran both its arrays would change nothing."""
_WINDOW_BYTES = 1 << 16


class Rig:
    """The arrays lie between guard bands. The output starts as NaNs, unless a scalar keeps some of it."""

    def __init__(self, problem: Problem[Any], scalars: Sequence[complex], queue: Queue) -> None:
        self._problem, self._scalars, self._queue = problem, scalars, queue
        layouts = list(problem.layouts.values())
        self._inputs = len(layouts) - problem.outputs
        self._targets = layouts[self._inputs :]
        self._origins = [_GUARD_BYTES - each.span.start // 256 * 256 + each.phase for each in layouts]
        self._host = [
            np.full(
                (origin + each.span.stop + _GUARD_BYTES) // 2,
                _OUTPUT_GUARD if each in self._targets else _GUARD,
                np.uint16,
            ).view(np.uint8)
            for origin, each in zip(self._origins, layouts, strict=True)
        ]
        for layout in layouts if problem.updates or any(scalars[1:]) else layouts[:-1]:
            distinct = layout.distinct()
            self._stored(distinct)[...] = random_values(distinct.shape, layout.dtype, seed=layout.slot)
        problem.condition(self._stored)
        self._memory = [queue.upload(data) for data in self._host]
        self._blanks = {each.slot: queue.upload(self._host[each.slot]) for each in self._targets}
        self._judge = problem.judge(lambda layout: layout.signed(self._stored(layout)), scalars)
        self._trusted: HostArray | None = None

    def runner(self, config: Config) -> Callable[[], None]:
        schedule = Schedule([(self._problem, config)], len(self._host), self._queue, Arena())
        addresses = [
            memory.address + origin for memory, origin in zip(self._memory, self._origins, strict=True)
        ]
        return partial(schedule.launch, self._queue, addresses, self._scalars)

    def fault(self, run: Callable[[], None]) -> str | None:
        """Judge a whole result against the host's reference, and say what is wrong with it, if anything."""
        self._restore_inputs()  # which a config that only had a glance may have spoilt
        self._rerun(run)
        if self._restore_inputs():
            return "wrote to an input"
        results, strayed = [], False
        for target in self._targets:
            before = self._host[target.slot]
            self._queue.download(self._memory[target.slot].address, after := np.empty_like(before))
            result = target.view(after, self._origins[target.slot])
            results.append(target.signed(result.copy()))
            result[...] = self._stored(target)
            strayed |= not np.array_equal(before, after)
        if not (error := self._judge(np.stack(results) if len(results) > 1 else results[0])) <= 1:
            return f"{error:.3g} times the error allowed, at {'x'.join(map(str, self._problem.key.shape))}"
        if strayed:
            return "wrote outside the output"
        self._trusted = self._windows()
        return None

    def glance(self, run: Callable[[], None]) -> str | None:
        """Compare three stretches of a result with one that has passed `fault`, which takes far longer."""
        if self._trusted is None:
            return self.fault(run)
        self._rerun(run)
        found, trusted, dtype = self._windows(), self._trusted, self._problem.target.dtype
        if dtype in FLOATS:
            with np.errstate(invalid="ignore"):
                found, trusted = (each.view(dtype).astype(complex) for each in (found, trusted))
            size = np.max(abs(trusted), where=~np.isnan(trusted), initial=0)
            same = np.allclose(found, trusted, 0, unit_roundoff(dtype) ** 0.5 * size, equal_nan=True)
        else:
            same = np.array_equal(found, trusted)
        return None if same else self.fault(run)

    def _restore_inputs(self) -> bool:
        """Undo any writes to them, and say whether there were some."""
        written = False
        for memory, before in zip(self._memory[: self._inputs], self._host, strict=False):
            self._queue.download(memory.address, after := np.empty_like(before))
            if not np.array_equal(before, after):
                written, fresh = True, self._queue.upload(before)
                self._queue.copy(fresh.address, memory.address, before.nbytes)
                self._queue.finish()
        return written

    def _rerun(self, run: Callable[[], None]) -> None:
        for slot, blank in self._blanks.items():
            self._queue.copy(blank.address, self._memory[slot].address, self._host[slot].nbytes)
        run()

    def _windows(self) -> HostArray:
        """The output's first, middle and last bytes, with some of each guard band."""
        span = self._problem.target.span
        start, length = self._origins[-1] + span.start - 256, len(span) + 512
        windows = np.empty((3, min(length, _WINDOW_BYTES)), np.uint8)
        slack = length - windows.shape[1]
        for offset, window in zip((0, slack // 32 * 16, slack), windows, strict=True):
            self._queue.download(self._memory[-1].address + (start + offset), window)
        return windows

    def _stored(self, layout: Layout) -> HostArray:
        return layout.view(self._host[layout.slot], self._origins[layout.slot])
