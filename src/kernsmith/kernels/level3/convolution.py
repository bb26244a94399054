"""Convolution as a product whose left factor, the images' patches, is read where it lies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from ...codegen import Buffer, Divisor, Index, Memory, Number, Step, both, choose, select
from ...codegen.values import Real
from ...core.layout import Layout
from ...core.limits import Limits
from ..composite import Composite
from ..copy import Copy
from ..family import Arena, Problem, Settings
from ..gemm.portable import Portable
from ..gemm.portable.config import GemmConfig
from ..gemm.product import Product
from ..patches import Window
from ..patches.kernels import Axis
from ..views import Grid, View


@dataclass(frozen=True)
class Convolution(Composite[GemmConfig]):
    """From images (batch, channel, y, x) and weights (kernel, channel, i, j) to (batch, kernel, y, x)."""

    window: Window
    images: Layout
    weights: Layout
    target: Layout

    @property
    def flops(self) -> float:
        return 2.0 * self.target.size * prod(self.weights.shape[1:])

    @property
    def traffic(self) -> int:
        return self.images.distinct().nbytes + self.weights.distinct().nbytes + self.target.nbytes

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
