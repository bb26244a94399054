"""The copy family: any strides, axis orders, conversions and zero padding."""

from .problem import Copy

__all__ = ["Copy"]
