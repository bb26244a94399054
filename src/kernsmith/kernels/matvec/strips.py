"""A CPU's products: of a tile, and of a band that lies by diagonals."""

from ...codegen import Kernel, conjugate, fma, greatest, least, unpack
from ...core.dtypes import DType
from ..matrix import Matrix
from ..routine import added
from ..strips import Planes, Strips, vectors_at
from ..tiles import Tiling
from ..views import Grid, View, in_runs
from .sums import Output, Partials

DIAGONAL_SUMS = 512
"""In a group that goes by diagonals."""


def sweep_strips(
    k: Kernel,
    tiling: Tiling,
    x: View,
    along: Output | Partials | None,
    down: Output | Partials | None,
    dtype: DType,
) -> None:
    tile, matrix = Strips(k, tiling, dtype), tiling.matrix
    mirror = conjugate if matrix.kind.structure == "hermitian" else lambda number: number
    columns = Planes.shared(k, dtype, tiling.config.width, "sums") if down else None
    with k.when(tile.exists):
        if columns:
            for local in k.loop(0, tile.right - tile.left, name="column"):
                columns.store(local, 1, 0.0)
        vector = x.at(tile.item)
        for lines in tile.strips():
            starts, weights = [*map(tile.line, lines)], [tile.element(x, line) for line in lines if down]
            # A line has one sum for its whole vectors, and one for its single elements.
            totals = {n: [k.variable(dtype, "sum", n) for _ in lines if along] for n in (tile.lanes, 1)}
            for run in tile.runs(lines):
                lanes = min(tile.lanes, run.size)
                rows = {row: tile.load(matrix.view, starts[row], run) for row in run.rows}
                for i, factor in enumerate(tile.load(x, vector, run) if along else ()):
                    sums = [totals[lanes][row] for row in rows]
                    k.assign(sums, [fma(rows[row][i], factor, totals[lanes][row]) for row in rows])
                if columns:
                    for i in range(run.size // lanes):
                        total = columns.load(place := run.column - tile.left + i * lanes, lanes)
                        for row, elements in rows.items():
                            total = fma(mirror(elements[i]), weights[row], total)
                        columns.store(place, lanes, total)
            if along:
                for row, line in enumerate(lines):
                    terms = [term for lanes, sums in totals.items() for term in unpack(sums[row], lanes)]
                    along.write(k, tile.item, tile.slot, line, added(terms))
        if down and columns:
            slot = k.let(tile.panel - tiling.panels_of(tile.number)[0], "slot")
            for local in k.loop(0, tile.right - tile.left, name="column"):
                down.write(k, tile.item, slot, tile.left + local, columns.load(local, 1))


def sweep_diagonals(
    k: Kernel, matrix: Matrix, x: View, output: Output, blocks: Grid, width: int, dtype: DType
) -> None:
    """Add each diagonal to a block of sums. `width` of its elements can be loaded at once."""
    assert matrix.limits
    (*item, block), (below, above), lanes = blocks.split(k.group), matrix.limits, k.limits.lanes(dtype)
    top, sums = k.let(block * DIAGONAL_SUMS, "top"), Planes.shared(k, dtype, DIAGONAL_SUMS, "sums")
    count = matrix.length if matrix.kind.transposed else matrix.lines
    bottom = k.let(least(top + DIAGONAL_SUMS, count), "bottom")
    for local in k.loop(0, bottom - top, name="sum"):
        sums.store(local, 1, 0.0)
    for diagonal in k.loop(0, below + above + 1, name="diagonal"):
        for along in matrix.kind.sides:
            ahead = k.let(diagonal - below if along else below - diagonal, "ahead")  # of x, from the sum
            start = k.let(greatest(top, 0 - ahead), "start")
            stop = least(bottom, (matrix.length if along else matrix.lines) - ahead)
            elements = matrix.item(item).at(matrix.offset(*(start, start + ahead)[:: 1 if along else -1]))
            factors = x.at([*item, start + ahead])
            for i, size in in_runs(k, greatest(stop - start, 0), lanes):
                (a,) = vectors_at(k, elements, i, size, matrix.view.strides[-2], width, dtype)
                (b,) = vectors_at(k, factors, i, size, x.strides[-1], x.width, dtype)
                a = conjugate(a) if matrix.kind.structure == "hermitian" and not along else a
                sums.store(start - top + i, size, fma(a, b, sums.load(start - top + i, size)))
    for local in k.loop(0, bottom - top, name="sum"):
        output.write(k, item, 0, top + local, sums.load(local, 1))
