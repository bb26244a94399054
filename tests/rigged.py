"""A problem with faulty candidates. The tuner's worker processes import it."""

import ctypes
import time
from dataclasses import dataclass, replace

import numpy as np

from kernsmith.core.errors import ConfigError
from kernsmith.core.layout import Layout
from kernsmith.kernels.copy import Copy
from kernsmith.kernels.copy.config import CopyConfig
from kernsmith.tuning.errands import Job

LENGTH = 5000
_judged = []
"""Only the measuring process works out references. Those that compile do not."""


@dataclass(frozen=True)
class Rigged(Copy):
    """A copy whose COPY_WPT picks one of `habits`, the first by default. They all launch the same kernel."""

    habits: tuple[str, ...] = ()

    @staticmethod
    def job(*habits):
        source, target = (Layout.contiguous(np.dtype("u4"), (LENGTH,), slot) for slot in (0, 1))
        return Job.of(Rigged(source, target, habits))

    def habit(self, settings):
        return self.habits[settings["COPY_WPT"] - 1]

    def propose(self, limits, given):
        return CopyConfig(8, 1, 1, given.get("COPY_WPT", 1))

    def adopt(self, settings, tuned, limits):
        if tuned != self.key:
            raise ConfigError("it is a real copy's")
        return self.configure(limits, settings)

    def space(self, limits):
        return {"COPY_WPT": range(1, len(self.habits) + 1)}

    def relatives(self):
        return (Rigged(each.source, each.target, self.habits) for each in super().relatives())

    def judge(self, read, scalars):
        _judged.append(self)
        return super().judge(read, scalars)

    def lower(self, config, limits, arena):
        habit, (length,) = self.habit(config.settings), self.target.shape
        if habit.endswith(" if ragged"):
            habit = habit.removesuffix(" if ragged") if 7 < length < LENGTH else "sound"
        if habit == "raises":
            raise ZeroDivisionError("a bug in the generator")
        if habit == "hangs the compiler":
            time.sleep(3600)
        if habit == "crashes the compiler" or (habit == "crashes" and _judged):
            ctypes.string_at(0)

        def copy(source, target, count):
            pair = (each.with_axes([(count, 1)]) for each in (source, target))
            return list(Copy(*pair).lower(replace(config, COPY_WPT=1), limits, arena))

        steps = copy(self.source, self.target, length + {"overruns": 1, "falls short": -1}.get(habit, 0))
        if habit == "spoils the input":
            steps += copy(replace(self.target, offset=4), self.source, length - 1)
        if habit == "hangs" and _judged:
            time.sleep(3600)
        # So that every other habit would win by its time.
        yield from steps * (40 if habit == "slow" else 1)
