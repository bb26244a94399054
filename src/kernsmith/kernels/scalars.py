"""A call's scalars as kernels and judges see them: each is a number, or an array with the batch's shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..codegen import Complex, Index, Number, Scalar, Value, cast, compute, fma, nonzero, parts, select
from ..core.dtypes import DType, HostArray, at_precision, float64, promote
from ..core.layout import Layout
from .views import View


@dataclass(frozen=True)
class Coefficient:
    source: View | Number
    dtype: DType

    @staticmethod
    def of(name: str, array: Layout | None, dtype: DType, position: int) -> "Coefficient":
        """Without an array, it is the number at `position` among the call's scalars."""
        if array is None:
            return Coefficient(Scalar.of(name, dtype, position), dtype)
        return Coefficient(View.of(name, array, baked=[0]), at_precision(array.dtype, dtype))

    def at(self, item: Sequence[Index]) -> Number:
        """Its value for one item of the batch."""
        return cast(self.source.at(item)[0], self.dtype) if isinstance(self.source, View) else self.source


def scaled(scalar: Number, number: Number, addend: Number = 0.0) -> Number:
    """scalar * number + addend. A zero imaginary part is not multiplied, which would turn an Inf into NaN."""
    if not isinstance(scalar, Complex):
        return fma(scalar, number, addend)
    turned = select(nonzero(scalar.imag), Complex.of(number) * 1j)
    return fma(scalar.imag, turned, fma(scalar.real, number, addend))


def weighted(scalar: Number, number: Number, addend: Number = 0.0) -> Number:
    """The same by the rule for alpha and beta: where the scalar is 0, the number has no effect, even NaN."""
    return scaled(scalar, select(nonzero(scalar), number), addend)


def largest_part(number: Number) -> Value:
    """By magnitude. A number that is divided by it can be squared without overflow."""
    return compute("fmax(fabs({}), fabs({}))" if isinstance(number, Complex) else "fabs({})", *parts(number))


def widened(values: HostArray | complex) -> HostArray:
    """In double precision, for a judge."""
    array = np.asarray(values)
    return array.astype(promote(float64, array.dtype))


def host_value(
    array: Layout | None, read: Callable[[Layout], HostArray], number: complex, axes: int = 0
) -> HostArray:
    """A scalar for a judge, with `axes` more axes of length 1 so that it broadcasts over an item."""
    return widened(number if array is None else read(array))[(..., *[None] * axes)]
