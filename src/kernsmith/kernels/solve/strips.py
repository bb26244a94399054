"""A CPU's substitution: one work-item takes a strip of lines at a time, in the order that they are stored."""

from collections.abc import Iterator, Sequence

from ...codegen import Index, Kernel, Number, Truth, both, choose, fma, greatest, least, pack, unpack
from ..strips import Planes, vectors_at
from ..views import View, in_runs
from .kernels import SolveConfig, Stage, Triangle
from .pivots import solve_block


def substitute_strips(
    k: Kernel, triangle: Triangle, x: View, known: View, stage: Stage, lanes: int, config: SolveConfig
) -> None:
    """Each group takes the last launch's unknowns out of its rows, and the first then solves for its own.

    `known` has the solution so far and then what is left of the right side, as planes in the order of `x`.
    """
    n, (chunk, *item) = triangle.matrix.lines, stage.groups.split(k.group)
    planes = Planes(known.at(item), known.strides[-2], x.memory.dtype)
    with k.when(stage.first < 1):
        for i, size in in_runs(k, n, lanes):
            planes.store(i, size, vectors_at(k, x.at(item), i, size, x.strides[-1], x.width, planes.dtype)[0])
    begin = k.let(stage.first + chunk * stage.span, "begin")
    rows = begin, k.let(least(begin + stage.span, n), "end")
    for turn in k.loop(choose(stage.first < 1, 1, 0), choose(chunk < 1, 2, 1), name="turn"):
        solves, earlier = turn > 0, stage.first - stage.span
        unknowns = choose(solves, begin, earlier), choose(solves, rows[1], stage.first)
        (first, last), across = (unknowns, rows) if triangle.matrix.kind.transposed else (rows, unknowns)
        for top, count in in_runs(k, last - first, config.ROUND):
            strip = _Strip(k, triangle, item, planes, k.let(first + top, "top"), count, lanes)
            (strip.scatter if triangle.matrix.kind.transposed else strip.gather)(*across, solves)
    with k.when(chunk < 1):
        start = n - rows[1] if triangle.reversed else begin
        for i, size in in_runs(k, rows[1] - begin, lanes):
            x.store([*item, start + i], unpack(planes.load(start + i, size), size))


class _Strip:
    """`count` lines from `top` on, numbered as in the lower triangle. A band holds all of their block."""

    def __init__(
        self,
        k: Kernel,
        triangle: Triangle,
        item: Sequence[Index],
        known: Planes,
        top: Index,
        count: int,
        lanes: int,
    ) -> None:
        self._k, self._triangle, self._known, self._top, self._count = k, triangle, known, top, count
        self._sizes = [lanes >> shift for shift in range(lanes.bit_length())]
        matrix, self._places = triangle.matrix, [self._place(top + i) for i in range(count)]
        self._lines = [matrix.item(item).at(matrix.offset(place, 0)) for place in self._places]

    def gather(self, start: Index, stop: Index, solves: Truth) -> None:
        """Lines that are rows: take a range of unknowns out of them, and then solve them."""
        k, known, count, reach = self._k, self._known, self._count, self._triangle.reach
        corner = [k.variable(known.dtype, "corner") for _ in range(count)]

        def add(totals: Sequence[Number], column: Index, size: int) -> None:
            x = known.load(self._place(column, size), size)
            k.assign(totals, [fma(self._load(i, column, size), x, total) for i, total in enumerate(totals)])

        low = start
        if reach is not None:
            for j in range(1, count):
                column = self._top + (j - 1) - reach
                with k.when(both(column >= start, column < stop)):
                    add(corner[:j], column, 1)
            low = greatest(start, self._top + (count - 1) - reach)
        sums = [k.variable(known.dtype, "sum", self._sizes[0]) for _ in range(count)]
        for size, columns in self._runs(low, least(stop, self._top)):
            for column in columns:
                add(sums, column, size)
            sums = k.variables([_halved(total, size) for total in sums], "sum")
        rests = [
            fma(total, -1.0, fma(far, -1.0, known.load(place, 1)))
            for total, far, place in zip(sums, corner, self._places, strict=True)
        ]
        self._finish(k.variables(rests, "x"), solves)

    def scatter(self, start: Index, stop: Index, solves: Truth) -> None:
        """Lines that are columns: solve for their unknowns, and then take those out of a range of rows."""
        k, known, count, reach = self._k, self._known, self._count, self._triangle.reach
        unknowns = k.variables([known.load(place, 1) for place in self._places], "x")
        with k.when(solves):
            self._finish(unknowns, True)

        def subtract(first: int, row: Index, size: int) -> None:
            rest = known.load(place := self._place(row, size), size)
            for i in range(first, count):
                rest = fma(-self._load(i, row, size), unknowns[i], rest)
            known.store(place, size, rest)

        high = stop if reach is None else least(stop, self._top + reach + 1)
        for size, rows in self._runs(greatest(start, self._top + count), high):
            for row in rows:
                subtract(0, row, size)
        if reach is not None:
            for j in range(1, count):
                row = self._top + reach + j
                with k.when(both(row >= start, row < stop)):
                    subtract(j, row, 1)

    def _finish(self, rests: Sequence[Number], solves: Truth) -> None:
        kind = self._triangle.matrix.kind

        def element(row: int, column: int) -> Number:
            line, along = (column, row) if kind.transposed else (row, column)
            return self._load(line, self._top + along, 1)

        with self._k.when(solves):
            solve_block(self._k, [[rest] for rest in rests], element, kind.structure == "unit")
        for place, rest in zip(self._places, rests, strict=True):
            self._known.store(place, 1, rest)

    def _runs(self, start: Index, stop: Index) -> Iterator[tuple[int, Iterator[Index]]]:
        """For each size of vector from the widest down, the loop over what the wider ones have left."""
        k = self._k
        start = k.let(start, "start")
        length, done = k.let(greatest(stop - start, 0), "length"), start
        for size in self._sizes:
            end = k.let(start + length // size * size, "end")
            yield size, k.loop(done, end, size) if size == self._sizes[0] else _once(k, done, end)
            done = end

    def _place(self, index: Index, size: int = 1) -> Index:
        """Where a run starts in storage."""
        return self._triangle.matrix.lines - size - index if self._triangle.reversed else index

    def _load(self, line: int, index: Index, size: int) -> Number:
        view, place = self._triangle.matrix.view, self._place(index, size)
        return vectors_at(
            self._k, self._lines[line], place, size, view.strides[-1], view.width, self._known.dtype
        )[0]


def _once(k: Kernel, start: Index, stop: Index) -> Iterator[Index]:
    with k.when(start < stop):
        yield start


def _halved(vector: Number, lanes: int) -> Number:
    """The sum of its two halves."""
    numbers, half = unpack(vector, lanes), lanes // 2
    return fma(pack(numbers[:half]), 1.0, pack(numbers[half:])) if half else vector
