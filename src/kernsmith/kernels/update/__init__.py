"""The update family: adding one or two outer products to a matrix."""

from .problem import Update

__all__ = ["Update"]
