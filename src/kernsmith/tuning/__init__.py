"""Searching for a problem's fastest config."""

from .api import tune
from .session import Attempt, Tuning

__all__ = ["Attempt", "Tuning", "tune"]
