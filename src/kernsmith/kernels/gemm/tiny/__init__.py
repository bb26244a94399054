"""The engine for batches of tiny matrices."""

from .engine import Tiny

__all__ = ["Tiny"]
