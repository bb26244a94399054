"""Checking and timing operations beside the installed peers and the device's ceilings."""

from .measure import Bench
from .results import Result, Survey
from .spec import Spec
from .suites import SUITES, wide_suite

__all__ = ["SUITES", "Bench", "Result", "Spec", "Survey", "wide_suite"]
