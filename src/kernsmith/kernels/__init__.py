"""Kernel families: pure functions from a problem, a config and device limits to steps."""

from typing import Any

from .copy import Copy
from .family import Problem
from .fft import Fft
from .gemm import Gemm

FAMILIES: dict[str, type[Problem[Any]]] = {family.family: family for family in (Copy, Fft, Gemm)}
