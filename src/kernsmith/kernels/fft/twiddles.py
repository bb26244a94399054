"""Roots of unity: tables rounded from higher precision, and how a kernel reads them."""

from dataclasses import dataclass

import numpy as np

from ...codegen import Complex, Index, Table
from ...core.dtypes import DType, HostArray


def roots(powers: HostArray, size: int) -> HostArray:
    """exp(-2 pi i powers / size). Whole quarter turns are taken out in integers, so they are exact."""
    quarters, rest = np.divmod(4 * (powers % size) + size // 2, size)
    angle = 2 * np.arctan(np.longdouble(1)) * (rest - size // 2) / size
    turned: HostArray = (np.cos(angle) - 1j * np.sin(angle)) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return turned


def _powers_of_each(powers: tuple[int, ...], count: int, size: int, dtype: DType) -> HostArray:
    return roots(np.outer(powers, np.arange(count)), size).astype(dtype)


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
    def of(name: str, radix: int, span: int, few: bool, dtype: DType, inverse: bool) -> "StageTwiddles":
        stored = tuple(q for q in range(1, radix) if not few or q.bit_count() == 1)
        return StageTwiddles(_table(name, stored, span, radix * span, dtype, inverse), radix, span, stored)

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


@dataclass(frozen=True)
class Rotation:
    """Any power of a root too fine for one table, as the product of entries from two."""

    coarse: Table
    fine: Table
    step: int

    @staticmethod
    def of(size: int, dtype: DType, inverse: bool) -> "Rotation":
        step = 1 << size.bit_length() // 2
        coarse = _table("coarse", (step,), size // step + 1, size, dtype, inverse)
        return Rotation(coarse, _table("fine", (1,), step, size, dtype, inverse), step)

    def power(self, exponent: Index) -> Complex:
        return Complex.of(self.coarse[exponent // self.step]) * self.fine[exponent % self.step]
