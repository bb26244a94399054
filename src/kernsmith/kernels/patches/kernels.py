"""Both kernels give each work-item a run of pixels in what they write, so that no two write the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...codegen import Divisor, Index, Kernel, Size, Truth, both, fma, greatest, least
from ...core.dtypes import DType
from ..family import Config
from ..routine import Loaded
from ..views import Grid, View
from .window import Window


@dataclass(frozen=True)
class PatchConfig(Config):
    THREADS: int
    RUN: int
    """Consecutive pixels of a row that a work-item takes."""


class Axis(NamedTuple):
    size: Size
    places: Size
    taps: Size
    stride: Divisor
    padding: Size
    dilation: Size

    @staticmethod
    def both(window: Window, image: tuple[int, ...]) -> tuple["Axis", ...]:
        """For an image of this height and width."""
        return tuple(
            Axis(
                Size(f"{name}_size", image[i]),
                Size(f"{name}_places", window.places(image)[i]),
                Size(f"{name}_taps", window.kernel[i]),
                Divisor.of(f"{name}_stride", window.stride[i]),
                Size(f"{name}_padding", window.padding[i]),
                Size(f"{name}_dilation", window.dilation[i]),
            )
            for i, name in enumerate(("down", "across"))
        )

    def pixel(self, place: Index, tap: Index) -> Index:
        return place * self.stride.extent + tap * self.dilation - self.padding


def _run(
    k: Kernel, runs: Grid, width: Size, config: PatchConfig
) -> Iterator[tuple[list[Index], Index, Index, Index]]:
    """This work-item's, if it has one: its plane, its row, and where it starts and stops."""
    number = k.let(k.group * k.threads + k.thread, "number")
    with k.when(number < runs.count):
        *plane, y, run = runs.split(number)
        start = k.let(run * config.RUN, "start")
        yield plane, y, start, k.let(least(start + config.RUN, width), "stop")


def _pixels(k: Kernel, start: Index, stop: Index, config: PatchConfig) -> Iterator[Index]:
    return iter([start]) if config.RUN == 1 else k.loop(start, stop, unroll=4, name="x")


def unfold(
    k: Kernel,
    image: View,
    columns: View,
    down: Axis,
    across: Axis,
    runs: Grid,
    config: PatchConfig,
    precision: DType,
) -> None:
    """The columns' axes are (..., tap down, tap across, place down, place across)."""
    for plane, y, start, stop in _run(k, runs, across.places, config):
        for i in k.loop(0, down.taps, name="i"):
            row = k.let(down.pixel(y, i), "row")
            source = image.at([*plane, row])
            for j in k.loop(0, across.taps, unroll=4 if config.RUN == 1 else 1, name="j"):
                target = columns.at([*plane, i, j, y])
                for x in _pixels(k, start, stop, config):
                    column = k.let(across.pixel(x, j), "column")
                    inside = both(row >= 0, row < down.size, column >= 0, column < across.size)
                    (pixel,) = Loaded(k, source, column * image.strides[-1], inside).used(precision)
                    target[x * columns.strides[-1]] = pixel


def fold(
    k: Kernel,
    image: View,
    columns: View,
    down: Axis,
    across: Axis,
    runs: Grid,
    config: PatchConfig,
    precision: DType,
) -> None:
    """Add to each pixel all the elements that `unfold` would have copied from it."""

    def meets(axis: Axis, pixel: Index, tap: Index) -> tuple[Index, Truth]:
        """The place at which a tap lies on a pixel, and whether there is one."""
        distance = k.let(pixel + axis.padding - tap * axis.dilation, "distance")
        place, rest = axis.stride.divmod(k.let(greatest(distance, 0), "ahead"))
        return place, both(distance >= 0, rest < 1, place < axis.places)

    for plane, y, start, stop in _run(k, runs, across.size, config):
        for x in _pixels(k, start, stop, config):
            target = image.at([*plane, y, x])
            (total,) = k.variables(Loaded(k, target, 0).used(precision), "sum")
            for i in k.loop(0, down.taps, name="i"):
                row, found = meets(down, y, i)
                with k.when(found):
                    source, (tap_stride, _, stride) = columns.at([*plane, i, 0, row]), columns.strides[-3:]
                    for j in k.loop(0, across.taps, unroll=4, name="j"):
                        column, found = meets(across, x, j)
                        (element,) = Loaded(k, source, j * tap_stride + column * stride, found).used(
                            precision
                        )
                        k.assign([total], [fma(element, 1.0, total)])
            target[0] = total
