"""The kernel of the rank updates."""

from collections.abc import Sequence

from ...codegen import Complex, Kernel, Number, both, conjugate, fma, nonzero, parts, select, some
from ...core.dtypes import DType, is_complex
from ..scalars import Coefficient, scaled
from ..strips import Strips
from ..tiles import Line, Tile, Tiling
from ..views import View


def update_tile(
    k: Kernel, tiling: Tiling, pairs: tuple[tuple[View, View], ...], factor: Coefficient, precision: DType
) -> None:
    """M += alpha * outer(*pair) for each pair. A Hermitian M conjugates each second vector and alpha."""
    if k.limits.is_cpu:
        _update_strips(k, tiling, pairs, factor, precision)
        return
    own = k.in_groups_of(tiling.config.threads)
    with k.when(own is k or own.group < tiling.batch.count * tiling.panels.extent * tiling.slots.extent):
        _update(own, tiling, pairs, factor, precision)


def _update(
    k: Kernel, tiling: Tiling, pairs: tuple[tuple[View, View], ...], factor: Coefficient, precision: DType
) -> None:
    tile, hermitian = Tile(k, tiling, precision), tiling.matrix.kind.structure == "hermitian"
    alpha, mirror = factor.at(tile.item), conjugate if hermitian else lambda number: number
    with k.when(tile.exists), k.when(nonzero(alpha)):
        rights = [[mirror(each) for each in tile.along(right)] for _, right in pairs]
        for top in tile.steps():
            for lines in tile.lines(top):
                lefts = [[tile.down(left, line) for left, _ in pairs] for line in lines]
                for line, loaded in zip(lines, lefts, strict=True):
                    numbers = line.elements(precision)[0]
                    for left, right, scalar in zip(loaded, rights, (alpha, mirror(alpha)), strict=False):
                        scale = scaled(scalar, left.used(precision)[0])
                        numbers = [fma(scale, each, old) for each, old in zip(right, numbers, strict=True)]
                    if hermitian and is_complex(precision):
                        numbers = _real_at(numbers, tile, line)
                    width = len(numbers) // len(line.runs)
                    for i, (distance, run) in enumerate(line.runs):
                        with k.when(run.present):
                            line.start.store(distance, numbers[i * width : (i + 1) * width])


def _update_strips(
    k: Kernel, tiling: Tiling, pairs: tuple[tuple[View, View], ...], factor: Coefficient, precision: DType
) -> None:
    tile, view = Strips(k, tiling, precision), tiling.matrix.view
    hermitian = tiling.matrix.kind.structure == "hermitian" and is_complex(precision)
    alpha, mirror = factor.at(tile.item), conjugate if hermitian else lambda number: number
    with k.when(tile.exists), k.when(nonzero(alpha)):
        vectors = [(right, right.at(tile.item)) for _, right in pairs]
        for lines in tile.strips():
            starts, sides = [*map(tile.line, lines)], [*zip(pairs, (alpha, mirror(alpha)), strict=False)]
            scales = [[scaled(each, tile.element(left, line)) for (left, _), each in sides] for line in lines]
            for run in tile.runs(lines):
                rights = [tile.load(*vector, run) for vector in vectors]
                for row in run.rows:
                    sums = tile.load(view, starts[row], run)
                    for scale, right in zip(scales[row], rights, strict=True):
                        sums = [fma(scale, mirror(each), old) for each, old in zip(right, sums, strict=True)]
                    tile.store(view, starts[row], run, sums)
            for line, start in zip(lines, starts, strict=True) if hermitian else ():
                with k.when(both(line >= tile.left, line < tile.right)):
                    start[line * view.strides[-1]] = parts(start[line * view.strides[-1]])[0]


def _real_at(numbers: Sequence[Number], tile: Tile, line: Line) -> list[Number]:
    """With no imaginary part on the diagonal."""
    diagonal = line.number - (tile.left + tile.first)
    return [
        Complex(number.real, select(some(diagonal < column, diagonal > column), number.imag))
        for number, column in zip(map(Complex.of, numbers), tile.columns, strict=True)
    ]
