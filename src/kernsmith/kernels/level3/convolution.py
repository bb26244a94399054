"""Convolution as a product whose left factor, the images' patches, is read where it lies."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...codegen import Buffer, Divisor, Index, Memory, Number, Step, both, choose, select
from ...codegen.values import Real
from ...core.dtypes import DType, HostArray
from ...core.layout import Layout
from ...core.limits import Limits
from ..copy import Copy
from ..family import Arena, Judge, Key, Problem, Setting, Settings
from ..gemm import judge_product
from ..gemm.portable import Portable
from ..gemm.portable.config import GemmConfig
from ..gemm.product import Product
from ..patches import Window
from ..patches.kernels import Axis
from ..routine import Routine, shrinkers
from ..views import Grid, View


@dataclass(frozen=True)
class Convolution(Routine[GemmConfig]):
    """From images (batch, channel, y, x) and weights (kernel, channel, i, j) to (batch, kernel, y, x)."""

    window: Window
    images: Layout
    weights: Layout
    target: Layout

    family = "convgemm"

    @property
    def flops(self) -> float:
        return 2.0 * self.target.size * prod(self.weights.shape[1:])

    @property
    def key(self) -> Key:
        count, kernels, *size = self.target.shape
        return self._key(
            self.layouts.values(), [], (prod(size), kernels, prod(self.weights.shape[1:]), count)
        )

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        return {**self._engine(self.weights, self.target, limits).space(), "PACKA": (0,)}

    def relatives(self) -> Iterator["Convolution"]:
        for shrink in shrinkers():
            images, weights, target = (
                each.cropped([*map(shrink, each.shape[:2]), *each.shape[2:]])
                for each in self.layouts.values()
            )
            yield Convolution(self.window, images, weights, target)

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        return judge_convolved(self.window, read(self.images), read(self.weights), self.target.dtype)

    def propose(self, limits: Limits, given: Settings) -> GemmConfig:
        return self._engine(self.weights, self.target, limits).propose({"PACKA": 0, "PACKB": 0, **given})

    def constrain(self, config: GemmConfig, limits: Limits) -> None:
        config.require(config.PACKA == config.ENGINE == 0, "PACKA and ENGINE are 0")
        self._engine(self.weights, self.target, limits).constrain(config)

    def lower(self, config: GemmConfig, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        weights, target = (
            each if _merges(each, axes) else arena.take(each.dtype, each.shape)
            for each, axes in ((self.weights, 3), (self.target, 2))
        )
        if weights is not self.weights:
            yield Copy.of(self.weights, weights)
        yield from self._engine(weights, target, limits).lower(config, arena, self._patches())
        if target is not self.target:
            yield Copy.of(target, self.target)

    def _engine(self, weights: Layout, target: Layout, limits: Limits) -> Portable:
        (count, _, *size), depth = target.shape, prod(weights.shape[1:])
        patches = Layout.contiguous(self.images.dtype, (count, depth, prod(size)))
        rows = weights.with_axes([(count, 0), (depth, _innermost(weights, 3)), weights.axes[0]])
        return Portable(
            Product(patches, rows, target.with_axes([*target.axes[:2], (prod(size), _innermost(target, 2))])),
            limits,
        )

    def _patches(self) -> "Patches":
        axes = Axis.both(self.window, self.images.shape[2:])
        taps = Grid.of("taps", [max(1, each) for each in self.weights.shape[1:]])
        return Patches(
            View.of("images", self.images, constant=True),
            taps,
            Divisor.of("places", self.target.shape[-1]),
            axes,
        )


def judge_convolved(window: Window, images: HostArray, weights: HostArray, dtype: DType) -> Judge:
    (down, across), (high, wide) = window.stride, window.dilation
    padded = np.pad(images, [(0, 0), (0, 0), *((each, each) for each in window.padding)])
    spans = tuple(gap * (taps - 1) + 1 for gap, taps in zip(window.dilation, window.kernel, strict=True))
    patches = sliding_window_view(padded, spans, (2, 3))[:, :, ::down, ::across, ::high, ::wide]
    rows = weights.reshape(len(weights), -1)
    judge = judge_product(
        rows, patches.transpose(0, 1, 4, 5, 2, 3).reshape(len(images), rows.shape[1], -1), dtype
    )
    return lambda result: judge(result.reshape(len(images), len(weights), -1))


def _innermost(layout: Layout, axes: int) -> int:
    """The stride of the last of so many last axes that has more than one element."""
    return next((stride for count, stride in layout.axes[: -axes - 1 : -1] if count > 1), 1)


def _merges(layout: Layout, axes: int) -> bool:
    """Whether so many last axes can be walked as one."""
    packed, unit = Layout.contiguous(layout.dtype, layout.shape).strides[-axes:], _innermost(layout, axes)
    return not layout.size or all(
        count == 1 or stride == unit * each
        for (count, stride), each in zip(layout.axes[-axes:], packed, strict=True)
    )


@dataclass(frozen=True)
class Patches:
    """As a view, the matrices (batch, tap, place) that im2col would write."""

    images: View
    taps: Grid
    across: Divisor
    axes: tuple[Axis, ...]

    strides = 1, 1
    width = 1

    @property
    def memory(self) -> Buffer:
        return self.images.memory

    def at(self, position: Sequence[Index]) -> "_Patch":
        image, *rest = position
        corner = self.across.divmod(sum(rest))  # the tap is 0, on either side of the place
        return _Patch(self, self.images.at([image]), corner, 0)


@dataclass(frozen=True)
class _Patch:
    """A pointer into one patch, which counts in taps."""

    patches: Patches
    image: Memory
    place: tuple[Index, Index]
    tap: Index

    def at(self, taps: Index) -> "_Patch":
        return replace(self, tap=self.tap + taps)

    def load(self, taps: Index, count: int) -> list[Number]:
        return self.image.decode(self.fetch(taps, count))

    def fetch(self, taps: Index, count: int) -> list[Real]:
        patches = self.patches
        channel, *offsets = patches.taps.split(self.tap + taps)
        pixel = [axis.pixel(*pair) for axis, *pair in zip(patches.axes, self.place, offsets, strict=True)]
        inside = both(*(both(at >= 0, at < axis.size) for at, axis in zip(pixel, patches.axes, strict=True)))
        offset = sum(
            at * stride for at, stride in zip((channel, *pixel), patches.images.strides[1:], strict=True)
        )
        return [select(inside, part) for part in self.image.fetch(choose(inside, offset, 0), 1)]
