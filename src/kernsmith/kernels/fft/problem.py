"""A batch of transforms as a problem: one kernel, or one pass over memory for each factor of a split."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, log2, prod
from typing import Any

import numpy as np

from ...codegen import Size, Step
from ...core.dtypes import HostArray
from ...core.integers import ceil_div
from ...core.layout import Layout, coalesce
from ...core.limits import BOUNDLESS, Limits
from ..copy import Copy
from ..family import FLAG, VECTOR_WIDTHS, Arena, Judge, Key, Problem, Setting, Settings, ragged
from ..views import Grid, View
from . import defaults
from .config import FftConfig
from .kernel import stockham
from .reference import judge_transform
from .rows import Rows
from .stages import stages_of
from .twiddles import Rotation, StageTwiddles, roots

_LEAST_PREFETCH = 256


@dataclass(frozen=True)
class Fft(Problem[FftConfig]):
    """target = scale * DFT(source) along the last axis, which in the source may be shorter."""

    source: Layout
    target: Layout
    inverse: bool
    scale: float
    rotated: bool = False
    """In a later pass of a split, point p of the transform at (..., j) is first multiplied by w^(p j)."""

    family = "fft"
    version = 1

    @staticmethod
    def of(source: Layout, target: Layout, inverse: bool, scale: float, rotated: bool = False) -> "Fft":
        source, target = coalesce([source, target], keep=1 + rotated)
        if target.ndim == 1:  # one transform shares the kernel of a packed batch
            source, target = (each.with_axes([(1, each.shape[0]), *each.axes]) for each in (source, target))
        return Fft(source, target, inverse, scale, rotated)

    @property
    def length(self) -> int:
        return self.target.shape[-1]

    @property
    def work(self) -> defaults.Work:
        columns = _are_columns(self.source) or _are_columns(self.target)
        packed = self.source.strides == (self.length, 1) and self.source.shape == self.target.shape
        return defaults.Work(self.length, self.target.size // self.length, self.target.dtype, columns, packed)

    @cached_property
    def key(self) -> Key:
        both = self.source, self.target
        forms = " to ".join("columns" if _are_columns(each) else "rows" for each in both)
        layout = f"length {self.length}, {forms}{', rotated' * self.rotated}"
        return Key(
            self.family,
            " ".join(dict.fromkeys(each.dtype.name for each in both)),
            "",
            layout,
            (self.work.batch,),
        )

    @property
    def flops(self) -> float:
        return 5 * self.target.size * log2(self.length)

    @property
    def traffic(self) -> int:
        return self.source.distinct().nbytes + self.target.nbytes

    def propose(self, limits: Limits, given: Settings) -> FftConfig:
        asked = FftConfig().updated(given)
        if asked.SPLIT:
            return asked
        if asked.RADICES:
            FftConfig(asked.RADICES).constrain(self.length, self.target.dtype, BOUNDLESS)
        config = defaults.config_for(self.work, limits, asked.RADICES, whole=self.rotated).updated(given)
        if "LANES" not in given:
            return replace(config, LANES=gcd(config.LANES, config.ROWS))
        return (
            config
            if "ROWS" in given
            else replace(config, ROWS=config.LANES if limits.is_cpu else config.ROWS)
        )

    def constrain(self, config: FftConfig, limits: Limits) -> None:
        config.require(not (self.rotated and config.SPLIT), "a pass of a split is not split again")
        config.constrain(self.length, self.target.dtype, limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        if self.configure(limits).SPLIT:
            return {"SPLIT": defaults.splits(self.work, limits)}
        return {
            "RADICES": defaults.radix_choices(self.length, self.target.dtype.itemsize),
            "ROWS": (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256),
            "THREADS": (1,) if limits.is_cpu else (*range(32, 513, 32), 768, 1024),
            "LANES": VECTOR_WIDTHS if limits.is_cpu else (1,),
            "SLICES": (1,) if limits.is_cpu else (1, 2),
            "POWERS": FLAG,
            "RESIDENTS": (0, 1, 2, 3, 4, 6, 8) if limits.backend == "cuda" else (0,),
            "AHEAD": (0, 1024, 2048, 3072, 4096, 6144) if limits.prefetches and self.work.packed else (0,),
        }

    def relatives(self) -> Iterator["Fft"]:
        """With enough rows for the error bound, which is for a batch."""
        *batch, _ = self.target.shape
        for shape in (
            [min(size, 37 + 512 // self.length) for size in batch],
            [min(ragged(size), 4099) for size in batch],
        ):
            if not self.rotated and prod(shape) * self.length >= 256:
                yield replace(
                    self,
                    source=self.source.cropped([*shape, self.length]),
                    target=self.target.cropped([*shape, self.length]),
                )

    def in_place(self, config: FftConfig) -> bool:
        return not config.SPLIT

    def lower(self, config: FftConfig, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        if config.SPLIT:
            yield from self._passes(config.SPLIT, arena)
            return
        dtype, length = self.target.dtype, self.length
        columns = _are_columns(self.source), _are_columns(self.target)
        row_bytes = length * self.source.dtype.itemsize
        prefetching = limits.prefetches and self.work.packed and config.ROWS * row_bytes >= _LEAST_PREFETCH
        ahead = prefetching * ceil_div(config.AHEAD << 10, row_bytes)
        target = View.of("target", self.target, baked=(1, length))
        memory = Rows(
            View.of("source", self.source, baked=(1, length)),
            replace(target, memory=replace(target.memory, streaming=ahead > 0)),
            Grid.of("batch", self.target.shape[:-1]),
            dtype,
            columns,
            Size("filled", self.source.shape[-1]) if self.source.shape[-1] < length else None,
            Rotation.of(length * self.target.shape[-2], dtype, self.inverse) if self.rotated else None,
            self.scale,
            ahead,
        )
        twiddles = tuple(
            StageTwiddles.of(
                f"twiddles{stage.axis}", stage.radix, stage.span, config.POWERS > 0, dtype, self.inverse
            )
            if min(stage.radix, stage.span) > 1
            else None
            for stage in stages_of(config, *columns)
        )
        groups = ceil_div(self.work.batch, config.ROWS)
        yield Step(
            stockham, (memory, twiddles, self.inverse, config), groups, config.THREADS, config.RESIDENTS
        )

    def _passes(self, split: Sequence[int], arena: Arena) -> Iterator[Problem[Any]]:
        """Stockham's stages with memory as the exchange. The last is in place; the others alternate."""
        source, target = self.source, self.target
        padded = source.shape != target.shape
        places = [target, arena.take(target.dtype, target.shape) if len(split) + padded > 2 else target]
        if padded:
            yield Copy.of(source, source := places[(len(split) - 1) % 2])
        done = 1
        for number, radix in enumerate(split, start=1):
            last, rest = number == len(split), self.length // (done * radix)
            place = target if last else places[(len(split) - 1 - number) % 2]
            (*batch, (_, step)), (*place_batch, (_, place_step)) = source.axes, place.axes
            reads = source.with_axes([*batch, (rest, done * step), (done, step), (radix, rest * done * step)])
            inner = [(rest, radix * done * place_step), (done, place_step), (radix, done * place_step)]
            writes = place.with_axes([*place_batch, *inner])
            yield Fft.of(reads, writes, self.inverse, self.scale if last else 1.0, rotated=done > 1)
            source, done = place, done * radix

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        points = read(self.source)
        if self.rotated:
            powers = np.outer(np.arange(points.shape[-2]), np.arange(self.length))
            points = points * roots(-powers if self.inverse else powers, powers.size)
        return judge_transform(points, self.length, self.target.dtype, self.inverse, self.scale)


def _are_columns(layout: Layout) -> bool:
    (count, distance), (_, step) = layout.axes[-2:]
    return count > 1 and 0 < abs(distance) < abs(step)
