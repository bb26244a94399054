"""A typed builder that prints CUDA C or OpenCL C in program order.

Python's `for` and `if` run while generating. `k.loop` and `k.when` run on the device.
"""

from .arguments import Buffer, Divisor, Scalar, Size, Table
from .indices import Condition, Index, Int, Truth, both, choose, least, some, unless, within
from .kernel import Kernel
from .memory import Memory
from .step import Source, Step
from .values import Complex, Number, Value, cast, fma, nonzero, pack, select, unpack

__all__ = [
    "Buffer",
    "Complex",
    "Condition",
    "Divisor",
    "Index",
    "Int",
    "Kernel",
    "Memory",
    "Number",
    "Scalar",
    "Size",
    "Source",
    "Step",
    "Table",
    "Truth",
    "Value",
    "both",
    "cast",
    "choose",
    "fma",
    "least",
    "nonzero",
    "pack",
    "select",
    "some",
    "unless",
    "unpack",
    "within",
]
