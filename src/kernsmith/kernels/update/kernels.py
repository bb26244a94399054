"""The kernel of the rank updates."""

from collections.abc import Sequence

from ...codegen import Complex, Kernel, Number, conjugate, fma, nonzero, select, some, unpack
from ...core.dtypes import DType, is_complex
from ..scalars import Coefficient, scaled
from ..tiles import Line, Tile, Tiling
from ..views import View


def update_tile(
    k: Kernel, tiling: Tiling, pairs: tuple[tuple[View, View], ...], factor: Coefficient, precision: DType
) -> None:
    """M += alpha * outer(*pair) for each pair. A Hermitian M conjugates each second vector and alpha."""
    tile, hermitian = Tile(k, tiling, precision), tiling.matrix.kind.structure == "hermitian"
    alpha, mirror = factor.at(tile.item), conjugate if hermitian else lambda number: number
    with k.when(tile.exists), k.when(nonzero(alpha)):
        rights = [tile.vectors([mirror(each) for each in tile.along(right)]) for _, right in pairs]
        for top in tile.steps():
            for lines in tile.lines(top):
                lefts = [[tile.down(left, line) for left, _ in pairs] for line in lines]
                for line, loaded in zip(lines, lefts, strict=True):
                    vectors = tile.vectors(line.elements(precision)[0])
                    for left, right, scalar in zip(loaded, rights, (alpha, mirror(alpha)), strict=False):
                        scale = scaled(scalar, left.used(precision)[0])
                        vectors = [fma(scale, each, old) for each, old in zip(right, vectors, strict=True)]
                    numbers = [number for vector in vectors for number in unpack(vector, tile.lanes)]
                    if hermitian and is_complex(precision):
                        numbers = _real_at(numbers, tile, line)
                    width = len(numbers) // len(line.runs)
                    for i, (distance, run) in enumerate(line.runs):
                        with k.when(run.present):
                            line.start.store(distance, numbers[i * width : (i + 1) * width])


def _real_at(numbers: Sequence[Number], tile: Tile, line: Line) -> list[Number]:
    """With no imaginary part on the diagonal."""
    diagonal = line.number - (tile.left + tile.first)
    return [
        Complex(number.real, select(some(diagonal < column, diagonal > column), number.imag))
        for number, column in zip(map(Complex.of, numbers), tile.columns, strict=True)
    ]
