"""Kernel families: pure functions from a problem, a config and device limits to steps."""

from typing import Any

from .copy import Copy
from .family import Problem
from .fft import Fft
from .gemm import Gemm
from .level3 import Convolution
from .map import Map
from .matvec import Matvec
from .patches import Patches
from .reduce import Reduce
from .solve import Solve
from .update import Update

FAMILIES: dict[str, type[Problem[Any]]] = {
    family.family: family
    for family in (Convolution, Copy, Fft, Gemm, Map, Matvec, Patches, Reduce, Solve, Update)
}
