"""Small DFTs in registers. One recursion yields every radix, and the builder folds its trivial products."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...codegen import Complex, fma
from ...core.integers import prime_factors
from .twiddles import roots


def dft(points: Sequence[Complex], inverse: bool) -> list[Complex]:
    """The unscaled transform."""
    factors = prime_factors(len(points))
    if len(factors) < 2:
        return _of_prime(points, inverse)
    prime, repeats = factors[0], factors.count(factors[0])
    if repeats < len(factors):
        return _good_thomas(points, prime**repeats, inverse)
    return _cooley_tukey(points, prime ** (repeats // 2), inverse)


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
