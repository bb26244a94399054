"""Checking and timing operations beside the installed peers and the device's ceilings."""

from .measure import Bench, Result
from .spec import Spec
from .suites import SUITES

__all__ = ["SUITES", "Bench", "Result", "Spec"]
