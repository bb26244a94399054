"""A copy as a problem: its normal form, constraints and steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod

import numpy as np

from ...codegen import Divisor, Size, Step
from ...core.dtypes import HostArray
from ...core.errors import ConfigError
from ...core.integers import ceil_div
from ...core.layout import ALIGNMENT, Layout, coalesce
from ...core.limits import BOUNDLESS, Limits
from ..family import FLAG, VECTOR_WIDTHS, Arena, Judge, Key, Problem, Setting, Settings
from ..routine import shrinkers
from ..views import Grid, View, vector_width
from . import defaults
from .config import CopyConfig
from .kernels import Extent, copy_lines, transpose_tile

_BITS = {"uint16": "float16", "uint32": "float32", "uint64": "float64"}


def in_copy_order(layouts: Sequence[Layout], keep: int = 0) -> list[Layout]:
    """Coalesced, with the last one's fastest axis last, and the first one's there or just before."""
    layouts = [each if each.ndim else each.insert_axis(0) for each in coalesce(layouts, keep)]
    order = list(range(layouts[0].ndim))
    fastest = min(reversed(order), key=lambda axis: abs(layouts[0].strides[axis]) or float("inf"))
    if fastest != order[-1]:
        order.insert(-1, order.pop(fastest))
    return [each.permute(order) for each in layouts]


@dataclass(frozen=True)
class Copy(Problem[CopyConfig]):
    """target = source. The last axis is the target's fastest; the source's is that or the one before."""

    source: Layout
    target: Layout

    family = "copy"
    version = 1

    @staticmethod
    def of(source: Layout, target: Layout) -> "Copy":
        """The shapes are equal, except that the target's last axis may be longer, and is then zero padded."""
        source, target = in_copy_order([source, target], keep=int(source.shape != target.shape))
        same = (source.dtype, source.conj, source.neg) == (target.dtype, target.conj, target.neg)
        if same and source.dtype.itemsize <= min(8, source.alignment, target.alignment):
            bits = np.dtype(f"u{source.dtype.itemsize}")  # one kernel a size, and NaNs keep their payloads
            source, target = (replace(each, dtype=bits, conj=False, neg=False) for each in (source, target))
        return Copy(source, target)

    @staticmethod
    def zeros(target: Layout) -> "Copy":
        """All padding."""
        return Copy.of(target.stretch(-1, 0, 0), target)

    @property
    def transposes(self) -> bool:
        return self.source.ndim > 1 and 0 < abs(self.source.strides[-2]) < abs(self.source.strides[-1])

    @cached_property
    def key(self) -> Key:
        """Bits go by the name of the real type of their size. A 1-D array counts as lines of 1024."""
        *lines, extent = self.target.shape
        form = (
            "transposed"
            if self.transposes
            else "strided"
            if self.source.strides[-1] != 1
            else "lines"
            if lines
            else "flat"
        )
        names = (_BITS.get(each.dtype.name, each.dtype.name) for each in (self.source, self.target))
        alignments = (gcd(each.alignment, *each.byte_strides[:-1]) for each in (self.source, self.target))
        layout = " ".join([form, *("aligned" if each == ALIGNMENT else "unaligned" for each in alignments)])
        shape: tuple[int, ...] = (
            (prod(lines), extent) if lines else (ceil_div(extent, 1024), min(extent, 1024))
        )
        if self.transposes:
            shape = (*self.target.shape[-2:], prod(lines[:-1]))
        return Key(self.family, " ".join(dict.fromkeys(names)), "", layout, shape)

    @property
    def flops(self) -> float:
        return 0

    @property
    def traffic(self) -> int:
        return self.source.distinct().nbytes + self.target.nbytes

    def propose(self, limits: Limits, given: Settings) -> CopyConfig:
        # A whole CLBlast config asks for CLBlast's kernel, which has no tiles.
        clblast = given.keys() == {"COPY_DIMX", "COPY_DIMY", "COPY_VW", "COPY_WPT"}
        tiled = self.transposes and not clblast and defaults.for_tiles(self.source, self.target, limits)
        return (tiled or defaults.for_lines(self.source, self.target, limits)).updated(given)

    def constrain(self, config: CopyConfig, limits: Limits) -> None:
        config.require_within(range(1, limits.max_threads + 1), "COPY_DIMX", "COPY_DIMY")
        config.require_within(VECTOR_WIDTHS, "COPY_VW")
        config.require_within(range(1, 17), "COPY_WPT")
        tile_x, tile_y = config.TILE_X, config.TILE_Y
        if tile_x or tile_y:
            config.require(self.transposes, "TILE_X and TILE_Y are 0 unless the copy transposes")
            config.require_within(range(1, 1025), "TILE_X", "TILE_Y")
            config.require(gcd(tile_x, tile_y) % config.COPY_VW == 0, "COPY_VW divides TILE_X and TILE_Y")
        config.require_within(FLAG, "SKEW")
        if config.SKEW:
            config.require(
                tile_x > 0 and tile_x % config.halo(self.target.dtype) == 0,
                "with SKEW, TILE_X is whole sectors",
            )
        config.require_fit(config.threads, config.shared_bytes(self.target.dtype), limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        tiles = (0, 16, 32, 64, 128) if self.transposes else (0,)
        return {
            "COPY_DIMX": (1, 8, 16, 32, 64, 128, 256, 512),
            "COPY_DIMY": (1, 2, 4, 8, 16, 32),
            "COPY_VW": VECTOR_WIDTHS,
            "COPY_WPT": (1, 2, 4, 8),
            "TILE_X": tiles,
            "TILE_Y": tiles,
            "SKEW": FLAG if self.transposes and not limits.is_cpu else (0,),
        }

    def relatives(self) -> Iterator["Copy"]:
        for shrink in shrinkers():
            shape = list(map(shrink, self.target.shape))
            yield Copy(self.source.cropped(shape), self.target.cropped(shape))

    @classmethod
    def vet(cls, settings: Settings) -> None:
        line = Layout.contiguous(np.dtype("u1"), (2, 2))
        Copy(line.move_last(0), line).configure(BOUNDLESS, settings)

    def welcome(self, tuned: Key, seconds: float | None, limits: Limits) -> None:
        if self.transposes:
            raise ConfigError("a transposition has a faster kernel")

    def in_place(self, read: int, written: int) -> bool:
        return (self.source.geometry, self.source.offset) == (self.target.geometry, self.target.offset)

    def lower(self, config: CopyConfig, limits: Limits, arena: Arena) -> Iterator[Step]:
        *outer, length = self.target.shape
        whole = Size("extent", length)
        extent = Extent(
            whole if self.source.shape[-1] == length else Size("filled", self.source.shape[-1]), whole
        )

        def view(name: str, layout: Layout) -> View:
            return View.of(name, layout, vector_width(layout, config.COPY_VW, limits))

        target = view("target", self.target)
        if config.TILE_X:
            *batch, height = outer
            source = view("source", self.source.move_last(-2))
            if self.target.strides[-1] != 1 or self.target.alignment < self.target.dtype.itemsize:
                config = replace(config, SKEW=0)  # no cut would make such rows' stores whole sectors
            if halo := config.halo(self.target.dtype):
                target = replace(target, width=config.COPY_VW)
            across, down = ceil_div(length + max(0, halo - 1), config.TILE_X), ceil_div(height, config.TILE_Y)
            tiles = Divisor.of("across", across), Divisor.of("down", down)
            arguments = source, target, Grid.of("batch", batch), tiles, Size("height", height), extent, config
            yield Step(transpose_tile, arguments, prod(batch) * down * across, config.threads)
            return
        across = ceil_div(length, config.COPY_DIMX * config.COPY_VW)
        lines, across = (prod(outer), across) if outer else (across, 1)
        groups = ceil_div(lines, config.COPY_DIMY * config.COPY_WPT) * across
        shape = Grid.of("lines", outer), Divisor.of("across", across), extent
        yield Step(copy_lines, (view("source", self.source), target, *shape, config), groups, config.threads)

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        expected = np.zeros(self.target.shape, self.target.dtype)
        expected[..., : self.source.shape[-1]] = read(self.source)
        return lambda result: 0.0 if np.array_equal(result, expected) else float("inf")
