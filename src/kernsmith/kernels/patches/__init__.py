"""The patches family: im2col and col2im."""

from .problem import Patches
from .window import Window

__all__ = ["Patches", "Window"]
