"""Which kind an array is. No library is imported before one of its arrays turns up."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ..core.layout import Layout
from .array import Array
from .foreign_kind import ForeignKind
from .host import Host
from .kind import Kind, OwnKind

_LIBRARIES = (
    ("cupy", "ndarray", "cupy_kind", "CupyKind"),
    ("torch", "Tensor", "torch_kind", "TorchKind"),
    ("pyopencl.array", "Array", "pyopencl_kind", "PyOpenCLKind"),
)
_NUMPY, _OWN, _FOREIGN = Kind(), OwnKind(), ForeignKind()


def kind_of(array: Any) -> Kind:
    kind = _kind_of_type(type(array))  # type: ignore[arg-type]
    if kind is _NUMPY and not isinstance(
        array, np.ndarray
    ):  # the protocols may be an instance's own attributes
        return (
            _FOREIGN if hasattr(array, "__dlpack__") or hasattr(array, "__cuda_array_interface__") else kind
        )
    return kind


def layout_of(resolved: Any) -> Layout:
    """Of what a kind's `resolve` gave."""
    return resolved.layout if isinstance(resolved, Host) else kind_of(resolved).wrap(resolved)._layout


@cache
def _kind_of_type(array_type: type) -> Kind:
    for library, name, module, kind in _LIBRARIES:
        if library in sys.modules and issubclass(array_type, getattr(sys.modules[library], name)):
            return getattr(import_module(f"{__package__}.{module}"), kind)()  # type: ignore[no-any-return]
    return _OWN if issubclass(array_type, Array) else _NUMPY
