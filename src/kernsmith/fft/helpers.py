"""Shifts, frequencies and fast lengths."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..arrays import empty
from ..core.dtypes import DType, HostArray
from ..core.integers import smooth_from
from ..core.layout import Layout
from ..kernels.composite import Chain
from ..kernels.copy import Copy
from ..linalg import copy
from ..plans import Call, Operation, operation
from .arguments import integer, integers

_LONGEST_TARGET = 1 << 60


@operation
def fftshift(x: Any, axes: Any = None, *, out: Any = None) -> Call:
    """Move the zero frequency to the middle of these axes, or of all."""
    return _FFTSHIFT, (integers("axes", axes),), (x,) if out is None else (x, out), ()


@operation
def ifftshift(x: Any, axes: Any = None, *, out: Any = None) -> Call:
    """The inverse of `fftshift`."""
    return _IFFTSHIFT, (integers("axes", axes),), (x,) if out is None else (x, out), ()


def fftfreq(
    n: int, d: float = 1.0, *, like: Any = None, dtype: Any = "float64", xp: Any = None, device: Any = None
) -> Any:
    """The frequencies of `fft` for samples `d` apart, in NumPy or in the kind and place of `like`."""
    return _placed(np.fft.fftfreq, n, d, like, dtype, xp, device)


def rfftfreq(
    n: int, d: float = 1.0, *, like: Any = None, dtype: Any = "float64", xp: Any = None, device: Any = None
) -> Any:
    """The same for `rfft`."""
    return _placed(np.fft.rfftfreq, n, d, like, dtype, xp, device)


def next_fast_len(target: int, real: bool = False) -> int:
    """The least length from `target` on with no prime factor above 11, or above 5 if `real`, as in SciPy."""
    target = _target(target)
    return target and min(smooth_from(target, _odd_primes(real)))


def prev_fast_len(target: int, real: bool = False) -> int:
    """The greatest such length up to `target`."""
    target = _target(target)
    return target and max(each for each in smooth_from(target // 2 + 1, _odd_primes(real)) if each <= target)


def _odd_primes(real: bool) -> tuple[int, ...]:
    return (3, 5) if real else (3, 5, 7, 11)


def _target(target: Any) -> int:
    if (number := integer("target", target)) < 0:
        raise ValueError(f"Target length must be positive, not {number}")
    if number > _LONGEST_TARGET:
        raise ValueError(f"Target length is too large: the limit is {_LONGEST_TARGET:,}")
    return number


def _placed(
    frequencies: Callable[..., HostArray], n: int, d: float, like: Any, dtype: Any, xp: Any, device: Any
) -> Any:
    values = frequencies(n, d).astype(dtype)
    if like is not None:
        return copy(values, empty(values.shape, values.dtype, like))
    return (xp or np).asarray(values, **({} if device is None else {"device": device}))


def _shift_axes(x: Layout, axes: tuple[int, ...] | None) -> Counter[int]:
    return Counter(
        range(x.ndim) if axes is None else normalize_axis_tuple(axes, x.ndim, "axes", allow_duplicate=True)
    )


def _shifted(x: Layout, axes: tuple[int, ...] | None) -> tuple[DType, tuple[int, ...]]:
    _shift_axes(x, axes)
    return x.dtype, x.shape


def _roll(sign: int, x: Layout, out: Layout, axes: tuple[int, ...] | None) -> Chain:
    """Two copies for each odd axis. An even one's halves are an axis that is read backwards."""
    counts, choices = _shift_axes(x, axes), []
    for axis, extent in enumerate(x.shape):
        shift = sign * (extent // 2) * counts[axis] % extent
        if 2 * shift == extent:
            choices.append([((shift, [(2, -shift), (shift, 1)]), (0, [(2, shift), (shift, 1)]))])
        else:
            blocks = (0, shift, extent - shift), (extent - shift, 0, shift)
            choices.append([((old, [(size, 1)]), (new, [(size, 1)])) for old, new, size in blocks if size])

    def block(layout: Layout, cuts: list[tuple[int, list[tuple[int, int]]]]) -> Layout:
        strided = list(zip(cuts, layout.strides, strict=True))
        offset = layout.offset + layout.dtype.itemsize * sum(start * stride for (start, _), stride in strided)
        parts = [(size, step * stride) for (_, each), stride in strided for size, step in each]
        return replace(layout.with_axes(parts), offset=offset)

    return Chain(
        tuple(
            Copy.of(block(x, [old for old, _ in each]), block(out, [new for _, new in each]))
            for each in product(*choices)
        )
    )


_FFTSHIFT = Operation("fftshift", ("x", "out"), _shifted, partial(_roll, 1))
_IFFTSHIFT = Operation("ifftshift", ("x", "out"), _shifted, partial(_roll, -1))
