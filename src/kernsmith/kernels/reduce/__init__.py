"""The reduce family: one number from each vector, in a fixed order."""

from .problem import Reduce

__all__ = ["Reduce"]
