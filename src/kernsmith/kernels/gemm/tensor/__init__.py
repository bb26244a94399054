"""The engines that run on NVIDIA's tensor cores."""

from .doubles import Doubles
from .hopper import Hopper, TurnedHopper
from .warps import Warps

__all__ = ["Doubles", "Hopper", "TurnedHopper", "Warps"]
