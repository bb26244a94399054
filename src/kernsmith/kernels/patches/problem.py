"""im2col or col2im as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ...codegen import Step
from ...core.dtypes import HostArray
from ...core.integers import ceil_div
from ...core.layout import Layout, coalesce_batch
from ...core.limits import Limits
from ..family import Arena, Judge, Key, Setting, Settings
from ..routine import POWERS, Routine, group_size, judge_sums, shrinkers
from ..scalars import widened
from ..views import Grid, View
from .kernels import Axis, PatchConfig, fold, unfold
from .window import Window


@dataclass(frozen=True)
class Patches(Routine[PatchConfig]):
    """Between images (..., y, x) and columns (..., tap down, tap across, place down, place across)."""

    window: Window
    source: Layout
    target: Layout

    family = "patches"

    @staticmethod
    def of(window: Window, flipped: bool, image: Layout, columns: Layout, folds: bool) -> "Patches":
        """From images (..., channel, y, x) and matrices (..., channel and taps, places)."""
        *batch, (_, row), (_, column) = columns.axes
        (high, wide), (down, across) = window.kernel, window.places(image.shape[-2:])
        rows = (image.shape[-3], high * wide * row), (high, wide * row), (wide, row)
        columns = columns.with_axes([*batch, *rows, (down, across * column), (across, column)])
        columns = columns.flip(-3).flip(-4) if flipped else columns
        return Patches(
            window, *coalesce_batch([columns, image] if folds else [image, columns], image.ndim - 2)
        )

    @property
    def updates(self) -> bool:
        return self.source.ndim > self.target.ndim

    @property
    def _image_and_columns(self) -> tuple[Layout, Layout]:
        return (self.target, self.source) if self.updates else (self.source, self.target)

    @cached_property
    def key(self) -> Key:
        image, _ = self._image_and_columns
        shape = prod(image.shape[:-1]), image.shape[-1], prod(self.window.kernel)
        return self._key((self.source, self.target), ["col2im" if self.updates else "im2col"], shape)

    @property
    def flops(self) -> float:
        return self.source.size * self.updates

    def propose(self, limits: Limits, given: Settings) -> PatchConfig:
        config = (
            PatchConfig(group_size(limits, 16), 1024) if limits.is_cpu else PatchConfig(group_size(limits), 1)
        )
        return config.updated(given)

    def constrain(self, config: PatchConfig, limits: Limits) -> None:
        config.require_within(range(1, 1025), "THREADS", "RUN")
        config.require_fit(config.THREADS, 0, limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        return {"THREADS": POWERS[::2] if limits.is_cpu else POWERS[5:], "RUN": POWERS[::2]}

    def relatives(self) -> Iterator["Patches"]:
        planes = self._image_and_columns[0].shape[:-2]
        for shrink in shrinkers():
            source, target = (
                each.cropped([*map(shrink, planes), *each.shape[len(planes) :]])
                for each in (self.source, self.target)
            )
            yield replace(self, source=source, target=target)

    def lower(self, config: PatchConfig, limits: Limits, arena: Arena) -> Iterator[Step]:
        image, columns = self._image_and_columns
        axes = Axis.both(self.window, image.shape[-2:])
        height, width = self.target.shape[-2:]
        runs = Grid.of("runs", (*image.shape[:-2], height, ceil_div(width, config.RUN)))
        views = (
            View.of("image", image, constant=not self.updates),
            View.of("columns", columns, constant=self.updates),
        )
        arguments = *views, *axes, runs, config, self.precision
        yield Step(
            fold if self.updates else unfold,
            arguments,
            ceil_div(runs.count.value, config.THREADS),
            config.THREADS,
        )

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        window, (image, columns) = self.window, (widened(read(each)) for each in self._image_and_columns)
        padded = np.pad(image, [(0, 0)] * (image.ndim - 2) + [(each, each) for each in window.padding])
        size = abs(padded)
        for taps in product(*map(range, window.kernel)):
            spread = zip(taps, window.dilation, window.stride, columns.shape[-2:], strict=True)
            pixels: Any = (
                ...,
                *(slice(tap * gap, tap * gap + step * count, step) for tap, gap, step, count in spread),
            )
            plane = columns[..., taps[0], taps[1], :, :]
            if self.updates:
                padded[pixels] += plane
                size[pixels] += abs(plane)
            else:
                plane[...] = padded[pixels]
        if not self.updates:
            return lambda result: 0.0 if np.array_equal(widened(result), columns) else np.inf
        inner: Any = (
            ...,
            *(slice(pad, pad + n) for pad, n in zip(window.padding, image.shape[-2:], strict=True)),
        )
        return judge_sums(padded[inner], size[inner], prod(window.kernel), self.target.dtype)
