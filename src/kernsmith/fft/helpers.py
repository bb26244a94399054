"""Frequencies and fast lengths."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import empty
from ..core.dtypes import HostArray
from ..core.integers import smooth_from
from ..linalg import copy
from .arguments import integer

_LONGEST_TARGET = 1 << 60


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
    values = frequencies(n, d).astype(dtype, casting="same_kind")
    if like is not None:
        return copy(values, empty(values.shape, values.dtype, like))
    return (xp or np).asarray(values, **({} if device is None else {"device": device}))
