"""Roots of unity: tables rounded from higher precision, and how a kernel reads them."""

from dataclasses import dataclass

import numpy as np

from ...codegen import Complex, Index, Table
from ...core.dtypes import DType, HostArray, complex128

_MOST_EXTENDED = 1 << 17
"""Points of a transform in extended precision, which is slow."""


def roots(powers: HostArray, size: int, dtype: DType = complex128) -> HostArray:
    """exp(-2 pi i powers / size), more precise than `dtype`. Whole quarter turns are exact."""
    quarters, rest = np.divmod(4 * (powers % size) + size // 2, size)
    one = np.longdouble(1) if dtype == complex128 else np.float64(1)
    angle = 2 * np.arctan(one) * (rest - size // 2) / size
    turned: HostArray = (np.cos(angle) - 1j * np.sin(angle)) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return turned


def spectrum_of(taps: HostArray, dtype: DType) -> HostArray:
    """The response of a filter, with the scale of its inverse transform. Only tables are made this way."""
    precise = taps if len(taps) <= _MOST_EXTENDED else taps.astype(complex128)
    return np.fft.fft(precise, norm="forward").astype(dtype)


def _powers_of_each(powers: tuple[int, ...], count: int, size: int, dtype: DType) -> HostArray:
    return roots(np.outer(powers, np.arange(count)), size, dtype).astype(dtype)


def _table(name: str, powers: tuple[int, ...], count: int, size: int, dtype: DType, inverse: bool) -> Table:
    return Table(name, dtype, conj=inverse, compute=_powers_of_each, inputs=(powers, count, size, dtype))


@dataclass(frozen=True)
class StageTwiddles:
    """What follows a stage's butterfly number m: its output q is multiplied by w^(q m)."""

    table: Table
    radix: int
    span: int
    stored: tuple[int, ...]
    """The values of q that have a row in the table."""

    @staticmethod
    def of(
        name: str, radix: int, span: int, size: int, few: bool, dtype: DType, inverse: bool
    ) -> "StageTwiddles":
        stored = tuple(q for q in range(1, radix) if not few or q.bit_count() == 1)
        return StageTwiddles(_table(name, stored, span, size, dtype, inverse), radix, span, stored)

    def load(self, m: Index) -> list[Complex]:
        start = self.table.at(m)
        found = {0: Complex(1.0)} | {
            q: Complex.of(start[row * self.span]) for row, q in enumerate(self.stored)
        }
        for q in range(self.radix):
            if q not in found:
                top = 1 << q.bit_length() - 1
                found[q] = found[top] * found[q - top]
        return [found[q] for q in range(self.radix)]


def root_tables(size: int, dtype: DType, inverse: bool) -> tuple[Table, Table, int]:
    """Any power of a root too fine for one table is a coarse entry times a fine one. Also the coarse step."""
    step = 1 << size.bit_length() // 2
    coarse = _table("coarse", (step,), size // step + 1, size, dtype, inverse)
    return coarse, _table("fine", (1,), step, size, dtype, inverse), step
