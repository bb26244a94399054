"""SciPy's rules for a transform's arguments, and the exceptions that it raises for bad ones."""

import operator
import os
from numbers import Number
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

LONGEST = 1 << 32
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
"""Of the length, by which the forward transform is divided."""


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def integers(name: str, values: Any) -> tuple[int, ...] | None:
    listed: Any = [values] if isinstance(values, Number) else values
    try:
        return None if values is None else tuple(map(operator.index, listed))
    except TypeError:
        raise ValueError(f"{name} must be a scalar or iterable of integers, not {values!r}") from None


def check_unused(workers: Any, plan: Any) -> None:
    if plan is not None:
        raise NotImplementedError("plan= is not supported, as in SciPy; use ks.plan")
    if workers is not None and (integer("workers", workers) == 0 or workers < -(os.cpu_count() or 1)):
        raise ValueError(
            "workers must not be zero" if workers == 0 else f"workers value out of range; got {workers}"
        )


def norm_power(norm: Any, inverse: bool) -> float:
    if not (norm is None or isinstance(norm, str)) or norm not in _POWERS:
        raise ValueError(f'Invalid norm value {norm!r}, should be "backward", "ortho" or "forward"')
    return 1 - _POWERS[norm] if inverse else _POWERS[norm]


def unique_axes(axes: tuple[int, ...] | None, ndim: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(range(ndim))
    if not all(-ndim <= axis < ndim for axis in axes):
        raise ValueError(f"axes exceeds dimensionality of input: {axes} for {ndim} axes")
    if len(set(found := tuple(axis % ndim for axis in axes))) < len(axes):
        raise ValueError(f"all axes must be unique, unlike {axes}")
    return found


def lengths_and_axes(
    shape: tuple[int, ...], s: Any, axes: Any, halved: bool
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """`s` and `axes` are tuples or None, or else n and axis. `halved` is for half a spectrum."""
    if single := isinstance(axes, int):
        axes, lengths = (normalize_axis_index(axes, len(shape)),), None if s is None else [s]
    else:
        if s is not None and axes is not None and len(s) != len(axes):
            raise ValueError("when given, axes and shape arguments have to be of the same length")
        if s is not None and axes is None and len(s) > len(shape):
            raise ValueError("shape requires more axes than are present")
        axes = unique_axes(tuple(range(-len(s), 0)) if axes is None and s is not None else axes, len(shape))
        lengths = (
            None if s is None else [shape[axis] if n == -1 else n for n, axis in zip(s, axes, strict=True)]
        )
    if lengths is None:
        lengths = [shape[axis] for axis in axes]
        lengths[-1:] = [max(2 * (n - 1), int(n == 1 and not single)) if halved else n for n in lengths[-1:]]
    if min(lengths, default=1) < 1:
        start, found = "Invalid" if halved and s is None else "invalid", lengths[0] if single else lengths
        raise ValueError(f"{start} number of data points ({found}) specified")
    if max(lengths, default=1) > LONGEST:
        raise ValueError(f"the length {max(lengths)} is past the limit of {LONGEST:,}")
    return tuple(lengths), axes
