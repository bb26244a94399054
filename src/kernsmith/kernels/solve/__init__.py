"""The solve family: substitution with a triangle of any storage."""

from .problem import Solve

__all__ = ["Solve"]
