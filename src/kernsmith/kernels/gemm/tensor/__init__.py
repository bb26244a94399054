"""The engines that run on NVIDIA's tensor cores."""

from .hopper import Hopper, TurnedHopper
from .warps import Warps

__all__ = ["Hopper", "TurnedHopper", "Warps"]
