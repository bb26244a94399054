"""A tile's products on a CPU."""

from collections.abc import Sequence

from ...codegen import Index, Kernel, Number, conjugate, fma, pack, parts, unpack
from ...codegen.values import from_parts
from ...core.dtypes import DType, is_complex, real_part
from ..routine import added
from ..strips import Strips
from ..tiles import Tiling
from ..views import View
from .sums import Output, Partials


class _ColumnSums:
    """In local memory, with real and imaginary parts apart, as vectors hold them."""

    def __init__(self, k: Kernel, dtype: DType, width: int) -> None:
        count = 1 + is_complex(dtype)
        memory = k.shared(real_part(dtype), count * width, "sums")
        self._planes = [memory.at(part * width) for part in range(count)]

    def load(self, index: Index, lanes: int) -> Number:
        return from_parts([pack(plane.load(index, lanes)) for plane in self._planes])  # type: ignore[misc]

    def store(self, index: Index, lanes: int, reals: Sequence[Number]) -> None:
        for plane, real in zip(self._planes, reals, strict=False):
            plane.store(index, unpack(real, lanes))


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
    columns = _ColumnSums(k, dtype, tiling.config.width) if down else None
    with k.when(tile.exists):
        if columns:
            for local in k.loop(0, tile.right - tile.left, name="column"):
                columns.store(local, 1, [0.0, 0.0])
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
                        columns.store(place, lanes, parts(total))
            if along:
                for row, line in enumerate(lines):
                    terms = [term for lanes, sums in totals.items() for term in unpack(sums[row], lanes)]
                    along.write(k, tile.item, tile.slot, line, added(terms))
        if down and columns:
            slot = k.let(tile.panel - tiling.panels_of(tile.number)[0], "slot")
            for local in k.loop(0, tile.right - tile.left, name="column"):
                down.write(k, tile.item, slot, tile.left + local, columns.load(local, 1))
