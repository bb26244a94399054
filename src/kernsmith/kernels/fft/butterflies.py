"""Small DFTs in registers. One recursion yields every radix, and the builder folds its trivial products."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...codegen import Complex, Number, fma
from ...codegen.values import Real
from ...core.integers import prime_factors
from .twiddles import roots


def dft(points: Sequence[Complex], inverse: bool) -> list[Complex]:
    """The unscaled transform."""
    factors = prime_factors(len(points))
    if len(factors) < 2:
        return _of_prime(points, inverse)
    width = _width(len(points))
    return (_cooley_tukey if factors[0] == factors[-1] else _good_thomas)(points, width, inverse)


def half_dft(reals: Sequence[Number], inverse: bool) -> list[Complex]:
    """Of real points. Each result or its mirror image is in the first columns, so the rest go unused."""
    results, width = dft([Complex.of(real) for real in reals], inverse), _width(len(reals))
    return [results[q] if q % width <= width // 2 else results[-q].conj() for q in range(len(reals) // 2 + 1)]


def real_dft(half: Sequence[Complex], size: int, inverse: bool) -> list[Real]:
    """Half the real points of a half spectrum. Each point or its mirror image goes in the first rows."""
    height, points = size // _width(size), [Complex(0.0)] * size
    for q, point in enumerate(half):
        if 2 * q % size == 0:
            points[q] = Complex(point.real * 0.5)
        elif q % height <= height // 2:
            points[q] = point
        else:
            points[-q] = point.conj()
    return [result.real for result in dft(points, inverse)]


def _width(size: int) -> int:
    factors = prime_factors(size) or [1]
    repeats = factors.count(factors[0])
    return int(factors[0] ** (repeats if repeats < len(factors) else max(1, repeats // 2)))


def _of_prime(points: Sequence[Complex], inverse: bool) -> list[Complex]:
    """Mirrored points share their cosines and sines, which saves three quarters of the products."""
    size, first = len(points), points[0]
    if size < 3:
        return [first] if size == 1 else [first + points[1], first - points[1]]
    half = range(1, size // 2 + 1)
    sums, differences = [points[j] + points[-j] for j in half], [points[j] - points[-j] for j in half]
    results = [sum(sums, first)] * size
    for q in half:
        even, odd = first, Complex(0.0)
        for j, total, difference in zip(half, sums, differences, strict=True):
            root = _root(j * q, size, inverse)
            even, odd = fma(total, root.real, even), fma(difference, root.imag, odd)
        results[q], results[-q] = even + odd * 1j, even - odd * 1j
    return results


def _good_thomas(points: Sequence[Complex], width: int, inverse: bool) -> list[Complex]:
    """Coprime factors need no twiddles between them."""
    size, height = len(points), len(points) // width
    rows = [
        dft([points[(x * height + y * width) % size] for x in range(width)], inverse) for y in range(height)
    ]
    columns = [dft(column, inverse) for column in zip(*rows, strict=True)]
    return [columns[q % width][q % height] for q in range(size)]


def _cooley_tukey(points: Sequence[Complex], width: int, inverse: bool) -> list[Complex]:
    size, height = len(points), len(points) // width
    rows = [
        [point * _root(x * y, size, inverse) for x, point in enumerate(dft(points[y::height], inverse))]
        for y in range(height)
    ]
    columns = [dft(column, inverse) for column in zip(*rows, strict=True)]
    return [columns[q % width][q // width] for q in range(size)]


@cache
def _root(power: int, size: int, inverse: bool) -> complex:
    return complex(roots(np.array(-power if inverse else power), size))
