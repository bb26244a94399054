"""A product with a small triangle in one kernel, where the launches of the usual four would cost most."""

from collections.abc import Callable, Sequence
from functools import partial

from ...codegen import Index, Kernel, Memory, Number, Size, Step, Truth, both, cast, fma
from ...core.dtypes import DType, arithmetic, at_precision
from ...core.integers import ceil_div, ceil_power_of_two
from ...core.layout import ALIGNMENT, Layout
from ...core.limits import Limits
from ..gemm.product import is_deep
from ..routine import group_size
from ..scalars import Coefficient, weighted
from ..views import Grid, View
from .squares import Square

_MOST_ROWS = 64


def direct_product(square: Square, target: Layout, alpha: Layout | None, limits: Limits) -> Step | None:
    """For target = alpha * square @ target, if that is small enough."""
    *batch, size, columns = target.shape
    dtype, rows = arithmetic(target.dtype), max(4, ceil_power_of_two(size))
    width = min(max(8, ceil_power_of_two(columns)), max(1, 256 // rows))
    terms = limits.compute_units << (13 if limits.is_cpu else 15)
    shared_bytes = rows * (rows + width + 2) * dtype.itemsize + 2 * ALIGNMENT
    if rows > _MOST_ROWS or target.size * size > terms or shared_bytes > limits.shared_bytes:
        return None
    groups = Grid.of("groups", (*batch, ceil_div(columns, width)))
    arrays = View.of("a", square.layout, constant=True), View.of("x", target)
    sizes = groups, Size("n", size), Size("columns", columns), (rows, width)
    flags = (is_deep(square.layout), is_deep(target)), square.upper, square.structure == "unit"
    threads = 1 if limits.is_cpu else group_size(limits, rows * width)
    arguments = *arrays, Coefficient.of("alpha", alpha, dtype, 0), *sizes, *flags
    return Step(multiply_triangle, arguments, groups.count.value, threads)


def multiply_triangle(
    k: Kernel,
    a: View,
    x: View,
    alpha: Coefficient,
    groups: Grid,
    n: Size,
    columns: Size,
    tile: tuple[int, int],
    by_columns: tuple[bool, bool],
    upper: bool,
    unit: bool,
) -> None:
    """A group holds whole columns, so it may overwrite them. No term comes from outside the triangle."""
    (rows, width), dtype = tile, arithmetic(x.memory.dtype)
    *batch, group = groups.split(k.group)
    left = k.let(group * width, "left")

    def is_stored(row: Index, column: Index) -> Truth:
        first, last = (row, column) if upper else (column, row)
        return both(last < n, first + int(unit) <= last)

    def exists(row: Index, column: Index) -> Truth:
        return both(row < n, left + column < columns)

    def factor(row: Index, column: Index) -> Sequence[Number]:
        return a.load([*batch, row, column])

    def element(row: Index, column: Index) -> Sequence[Number]:
        return x.load([*batch, row, left + column])

    old = _staged(k, "old", dtype, tile, by_columns[1], exists, element)
    narrow = at_precision(a.memory.dtype, dtype)
    factors = _staged(k, "factors", narrow, (rows, rows), by_columns[0], is_stored, factor)
    k.barrier()
    for item in k.loop(k.thread, rows * width, k.threads, name="item"):
        row, column = _place(item, tile, by_columns[1])
        with k.when(exists(row, column)):
            total = k.variable(dtype, "total")
            if unit:
                k.assign([total], [old[row * (width + 1) + column]])
            start, stop = (row + int(unit), n) if upper else (0, row + int(not unit))
            for j in k.loop(start, stop, unroll=4, name="j"):
                term = factors[row * (rows + 1) + j], old[j * (width + 1) + column]
                k.assign([total], [fma(*term, total)])
            x.store([*batch, row, left + column], [weighted(alpha.at(batch), total)])


def _place(item: Index, shape: tuple[int, int], by_columns: bool) -> tuple[Index, Index]:
    return (item % shape[0], item // shape[0]) if by_columns else (item // shape[1], item % shape[1])


def _staged(
    k: Kernel,
    name: str,
    dtype: DType,
    shape: tuple[int, int],
    by_columns: bool,
    is_wanted: Callable[[Index, Index], Truth],
    load: Callable[[Index, Index], Sequence[Number]],
) -> Memory:
    """A matrix in local memory, with one element after each row."""
    staged, count = k.shared(dtype, shape[0] * (shape[1] + 1), name), shape[0] * shape[1]
    for items in k.deal(count, 1 if k.limits.is_cpu else 16):
        places = [_place(item, shape, by_columns) for item in items]
        wanted = [both(item < count, is_wanted(*place)) for item, place in zip(items, places, strict=True)]
        loaded = [k.only_if(each, partial(load, *place)) for each, place in zip(wanted, places, strict=True)]
        for each, (row, column), (number,) in zip(wanted, places, loaded, strict=True):
            with k.when(each):
                staged[row * (shape[1] + 1) + column] = cast(number, dtype)
    return staged
