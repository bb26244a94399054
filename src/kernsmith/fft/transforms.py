"""One-dimensional complex transforms."""

import operator
from functools import partial
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from ..core.dtypes import FLOATS, DType, complex64, complex128, promote
from ..core.layout import Layout
from ..kernels.fft import Fft
from ..kernels.fft.config import LARGEST_PRIME
from ..plans import Call, Operation, operation

_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
"""Of the length, by which the forward transform is divided."""
_LONGEST = 1 << 40


@operation
def fft(
    x: Any,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    out: Any = None,
) -> Call:
    """The discrete Fourier transform along one axis, as scipy.fft.fft. `out=x` transforms in place.

    The length may have no prime factor above 13. `overwrite_x` and `workers` have no effect.
    """
    return _call(_FFT, x, n, axis, norm, out)


@operation
def ifft(
    x: Any,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    out: Any = None,
) -> Call:
    """The inverse of `fft`, as scipy.fft.ifft."""
    return _call(_IFFT, x, n, axis, norm, out)


def _call(transform: Operation, x: Any, n: Any, axis: Any, norm: Any, out: Any) -> Call:
    if n is not None or type(axis) is not int:
        n, axis = None if n is None else _integer("n", n), _integer("axis", axis)
    return transform, (n, axis, norm), (x,) if out is None else (x, out), ()


def _result(x: Layout, n: int | None, axis: int, norm: Any) -> tuple[DType, tuple[int, ...]]:
    if not (norm is None or isinstance(norm, str)) or norm not in _POWERS:
        raise ValueError(f'norm must be "backward", "ortho" or "forward", not {norm!r}')
    axis = normalize_axis_index(axis, x.ndim)
    length = x.shape[axis] if n is None else n
    if length < 1:
        raise ValueError(f"invalid number of data points ({length}) specified")
    if length > _LONGEST:
        raise ValueError(f"the length {length} is past the limit of {_LONGEST:,}")
    rest = length
    for factor in range(2, LARGEST_PRIME + 1):
        while rest % factor == 0:
            rest //= factor
    if rest > 1:
        raise ValueError(
            f"the length {length} has the factor {rest}, but only primes up to {LARGEST_PRIME} are supported"
        )
    dtype = promote(x.dtype, complex64) if x.dtype in FLOATS else complex128
    return dtype, (*x.shape[:axis], length, *x.shape[axis + 1 :])


def _problem(inverse: bool, x: Layout, out: Layout, n: Any, axis: int, norm: str | None) -> Fft:
    source, target = x.move_last(axis), out.move_last(axis)
    length, (extent, stride) = target.shape[-1], source.axes[-1]
    cropped = source.with_axes([*source.axes[:-1], (min(extent, length), stride)])
    return Fft.of(cropped, target, inverse, length ** -(1 - _POWERS[norm] if inverse else _POWERS[norm]))


def _integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


_FFT = Operation("fft", ("x", "out"), _result, partial(_problem, False))
_IFFT = Operation("ifft", ("x", "out"), _result, partial(_problem, True))
