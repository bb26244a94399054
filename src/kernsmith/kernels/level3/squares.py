"""A square matrix of which one triangle is stored, and the kernels that read it as the whole matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Literal

import numpy as np

from ...codegen import Index, Int, Kernel, Number, Size, Step, Truth, both, cast, fma, some, unless
from ...codegen.listing import current
from ...codegen.values import conjugate, define, holds, parts
from ...core.dtypes import arithmetic, at_precision
from ...core.integers import ceil_div
from ...core.layout import ALIGNMENT, Layout
from ...core.limits import Limits
from ..family import Arena
from ..gemm.product import Weight, as_stored, is_deep, without_repeats
from ..routine import group_size
from ..scalars import scaled
from ..views import Grid, View

_TILE = 32


@dataclass(frozen=True)
class Square:
    layout: Layout
    upper: bool
    structure: Literal["symmetric", "hermitian", "triangular", "unit"]

    @property
    def size(self) -> int:
        return self.layout.shape[-1]

    def transposed(self) -> "Square":
        return replace(self, layout=self.layout.move_last(-2), upper=not self.upper)

    def block(self, start: int, stop: int) -> "Square":
        """On the diagonal."""
        return replace(self, layout=self.layout.stretch(-1, start, stop).stretch(-2, start, stop))

    def filled(self, arena: Arena, limits: Limits) -> tuple[Step, Layout]:
        """The step that writes out the whole matrix, and where it does."""
        if is_deep(self.layout):
            step, whole = self.transposed().filled(arena, limits)
            return step, whole.move_last(-2)
        source = without_repeats(self.layout)
        *batch, size, _ = source.shape
        unit = 1 if size < _TILE < prod(batch) else ALIGNMENT // source.dtype.itemsize
        whole = arena.take(source.dtype, (*batch, size, ceil_div(size, unit) * unit)).cropped(source.shape)
        views = View.of("stored", source, constant=True), View.of("whole", whole)
        if size < _TILE and not limits.is_cpu:
            threads, elements = group_size(limits), Grid.of("elements", source.shape)
            step = Step(
                fill_elements,
                (*views, elements, self.upper, self.structure),
                ceil_div(source.size, threads),
                threads,
            )
            return step, whole.broadcast(self.layout.shape)
        tile = _TILE
        while tile > 1 and tile * (tile + 1) * arithmetic(source.dtype).itemsize >= limits.shared_bytes:
            tile //= 2
        shape = *batch, *[ceil_div(size, tile)] * 2
        arguments = *views, Grid.of("tiles", shape), Size("n", size), tile, self.upper, self.structure
        threads = 1 if limits.is_cpu else group_size(limits, 128)
        return Step(fill_square, arguments, prod(shape), threads), whole.broadcast(self.layout.shape)


def fill_elements(k: Kernel, stored: View, whole: View, elements: Grid, upper: bool, structure: str) -> None:
    """For matrices smaller than a tile, many of which then share a group."""
    number = k.let(k.group * k.threads + k.thread, "number")
    with k.when(number < elements.count):
        *batch, row, column = position = elements.split(number)
        first, last = (row, column) if upper else (column, row)
        with k.when(first < last):
            whole.store(position, stored.load(position))
        with k.when(first > last):
            whole.store(position, [_mirrored(structure, lambda: stored.load([*batch, column, row])[0])])
        with k.when(both(first <= last, first >= last)):
            _fill_diagonal(stored, whole, position, structure)


def _mirrored(structure: str, load: Callable[[], Number]) -> Number:
    return conjugate(load()) if structure == "hermitian" else load() if structure == "symmetric" else 0.0


def _fill_diagonal(stored: View, whole: View, position: Sequence[Index], structure: str) -> None:
    number = 1.0 if structure == "unit" else stored.load(position)[0]
    whole.store(position, [parts(number)[0] if structure == "hermitian" else number])


def fill_square(
    k: Kernel, stored: View, whole: View, tiles: Grid, n: Size, size: int, upper: bool, structure: str
) -> None:
    """Write a tile of the stored triangle, and the mirror image of that tile or zeros."""
    *batch, down, across = tiles.split(k.group)
    top, left = k.let(down * size, "top"), k.let(across * size, "left")
    tile = k.shared(arithmetic(stored.memory.dtype), size * (size + 1), "tile")

    def is_beside(y: Index, x: Index) -> Truth:
        """In the stored triangle, and off the diagonal."""
        row, column = top + y, left + x
        return both(row < n, column < n, row < column if upper else column < row)

    works = down <= across if upper else across <= down
    with k.when(works):
        for items in k.deal(size * size, 8):
            spots = [(item // size, item % size) for item in items]
            loaded = [
                k.only_if(is_beside(y, x), partial(stored.load, [*batch, top + y, left + x]))
                for y, x in spots
            ]
            for (y, x), (number,) in zip(spots, loaded, strict=True):
                with k.when(is_beside(y, x)):
                    whole.store([*batch, top + y, left + x], [number])
                    tile[y * (size + 1) + x] = number
    k.barrier()
    with k.when(works):
        for items in k.deal(size * size, 8):
            for x, y in ((item // size, item % size) for item in items):
                with k.when(is_beside(y, x)):
                    number = _mirrored(structure, partial(tile.__getitem__, y * (size + 1) + x))
                    whole.store([*batch, left + x, top + y], [number])
    with k.when(both(down <= across, across <= down)):
        for i in k.loop(k.thread, size, k.threads):
            with k.when(top + i < n):
                _fill_diagonal(stored, whole, [*batch, top + i, top + i], structure)


def mending(square: Square, source: Layout, target: Layout, alpha: Weight, limits: Limits) -> Step:
    """For after target = alpha * square @ source has been computed with zeros in the other triangle."""
    threads, each = (1, 1024) if limits.is_cpu else (group_size(limits), 8)
    views = (View.of(name, layout) for name, layout in (("a", square.layout), ("b", source), ("c", target)))
    elements = Grid.of("elements", as_stored(target).shape)
    arguments = (
        *views,
        alpha,
        elements,
        is_deep(target),
        each,
        Size("n", square.size),
        square.upper,
        square.structure == "unit",
    )
    return Step(mend_product, arguments, ceil_div(target.size, threads * each), threads)


def mend_product(
    k: Kernel,
    a: View,
    b: View,
    c: View,
    alpha: Weight,
    elements: Grid,
    turned: bool,
    each: int,
    n: Size,
    upper: bool,
    unit: bool,
) -> None:
    """Sum each NaN again over the triangle alone, since a zero outside it may have met an Inf or a NaN."""
    first, dtype = k.let(k.group * (k.threads * each) + k.thread, "first"), arithmetic(c.memory.dtype)

    def position(number: Index) -> list[Index]:
        *batch, slow, fast = elements.split(number)
        return [*batch, *((fast, slow) if turned else (slow, fast))]

    def is_nan(number: Index) -> Truth:
        (value,) = k.only_if(number < elements.count, lambda: c.load(position(number)))
        return _is_nan(value)

    # A GPU's thread asks for all its elements at once, and nearly always that is all it does.
    with k.when(k.limits.is_cpu or some(*(is_nan(first + i * k.threads) for i in range(each)))):
        culprit = define("0", np.dtype("i8"), stem="culprit")
        for i in k.loop(0, each):
            with k.when(is_nan(number := k.let(first + i * k.threads, "number"))):
                *batch, row, column = position(number)
                start, stop = (row + int(unit), n) if upper else (0, row + int(not unit))
                total, last = k.variable(dtype, "total"), Int(culprit.code)
                # A NaN within the triangle's reach settles it, and is likely in the row where the last was.
                (suspect,) = k.only_if(
                    both(last >= start, last < stop), partial(b.load, [*batch, last, column])
                )
                with k.when(unless(_is_nan(suspect))):
                    if unit:
                        k.assign([total], [cast(b.load([*batch, row, column])[0], dtype)])
                    for j in k.loop(start, stop, name="j"):
                        left, right = a.load([*batch, row, j])[0], b.load([*batch, j, column])[0]
                        k.assign(
                            [total], [fma(cast(left, at_precision(a.memory.dtype, dtype)), right, total)]
                        )
                        with k.when(_is_nan(total)):
                            current().line(f"{culprit} = {j}; break;")
                    c.store([*batch, row, column], [scaled(alpha.at(batch), total)])


def _is_nan(number: Number) -> Truth:
    return some(*(holds("{0} != {0}", part) for part in parts(number)))
