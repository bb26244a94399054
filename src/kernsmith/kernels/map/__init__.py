"""The map family: each result is a formula of the operands' elements at the same index."""

from .problem import Map, Setup

__all__ = ["Map", "Setup"]
