"""What makes the package a backend for scipy.fft.set_backend."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import kind_of
from ..core.dtypes import FLOATS, INTEGERS, float64
from ..core.errors import DeviceError, OutOfMemoryError
from ..runtime import current_queue
from . import transforms
from .operands import Planar

__ua_domain__ = "numpy.scipy.fft"


def __ua_function__(method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Host data that the device cannot transform goes back to SciPy."""
    function = getattr(transforms, method.__name__, None)
    if function is None or kwargs.get("plan") is not None:
        return NotImplemented
    x = args[0] if args else kwargs.get("x")
    if isinstance(x, np.ndarray) or not (isinstance(x, Planar) or _has_a_kind(x)):
        return _on_host(function, np.asanyarray(x), args, kwargs)
    return function(*args, **kwargs)


def _has_a_kind(x: Any) -> bool:
    return type(kind_of(x)) is not type(kind_of(None))


def _on_host(function: Callable[..., Any], x: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    dtype = x.dtype.newbyteorder("=")
    if dtype not in FLOATS + INTEGERS or np.ma.isMaskedArray(x):
        return NotImplemented
    try:
        current_queue().context.device.limits.require(dtype if dtype in FLOATS else float64)
    except DeviceError:
        return NotImplemented
    try:
        return function(*args, **kwargs)
    except OutOfMemoryError:
        return NotImplemented
