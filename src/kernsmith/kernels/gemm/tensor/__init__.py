"""The engines that run on NVIDIA's tensor cores."""

from .hopper import Hopper
from .warps import Warps

__all__ = ["Hopper", "Warps"]
