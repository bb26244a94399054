"""A typed builder that prints CUDA C or OpenCL C in program order.

Python's `for` and `if` run while generating. `k.loop` and `k.when` run on the device.
"""

from .arguments import Buffer, Divisor, Scalar, Size, Table
from .indices import Condition, Index, Int, Truth, both, choose, greatest, least, some, unless, within
from .kernel import Kernel
from .mailbox import Mailbox
from .memory import Memory
from .step import Source, Step
from .values import (
    Complex,
    Number,
    Value,
    cast,
    compute,
    conjugate,
    fma,
    holds,
    nonzero,
    pack,
    parts,
    select,
    unpack,
)

__all__ = [
    "Buffer",
    "Complex",
    "Condition",
    "Divisor",
    "Index",
    "Int",
    "Kernel",
    "Mailbox",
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
    "compute",
    "conjugate",
    "fma",
    "greatest",
    "holds",
    "least",
    "nonzero",
    "pack",
    "parts",
    "select",
    "some",
    "unless",
    "unpack",
    "within",
]
