"""NVIDIA's own instructions, as inline PTX. CUDA and NVIDIA's OpenCL both take it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import Template
from typing import Any

import numpy as np

from ..core.dtypes import DType, float32
from .indices import Condition, Index, Int, Truth
from .listing import current
from .memory import Memory
from .values import Real, Value, define, spell

WARP = 32
BYTE: DType = np.dtype("u1")
WORD: DType = np.dtype("u4")

_CONSTRAINTS = {"f4": "f", "f8": "d", "u4": "r", "u8": "l"}


@dataclass(frozen=True)
class Made:
    """So many new values that an instruction writes."""

    dtype: DType
    count: int = 1


@dataclass(frozen=True)
class Updated:
    """Variables that an instruction reads and writes."""

    variables: Sequence[Any]


def asm(text: str, pure: bool = False, **operands: Any) -> list[Value]:
    """Write an instruction in which each $name is an operand, or a list of them. Return what it `Made`.

    Integers are 32 bits wide, and shared memory goes by its 32-bit address. An instruction that is not
    `pure` keeps its place among the accesses to memory.
    """
    listing, made, outputs, inputs, places = current(), list[Value](), list[str](), list[str](), {}

    def place(name: str, bindings: list[str]) -> None:
        first = len(outputs) + len(inputs) - len(bindings)
        places[name] = ", ".join(f"%{first + i}" for i in range(len(bindings)))

    for name, operand in operands.items():
        if isinstance(operand, Made):
            values = [Value(listing.name(name), operand.dtype) for _ in range(operand.count)]
            listing.line(f"{listing.dialect.type(operand.dtype)} {', '.join(map(str, values))};")
            made += values
            outputs += (bindings := [_bound(each, "=") for each in values])
            place(name, bindings)
        elif isinstance(operand, Updated):
            outputs += (bindings := [_bound(each, "+") for each in operand.variables])
            place(name, bindings)
    for name, operand in operands.items():
        if name not in places:
            inputs += (bindings := list(map(_bound, operand if isinstance(operand, list) else [operand])))
            place(name, bindings)
    sections = [f'"{Template(text).substitute(places)}"', ", ".join(outputs), ", ".join(inputs)]
    listing.line(
        f"asm({' : '.join(sections)});" if pure else f'asm volatile({" : ".join(sections)} : "memory");'
    )
    return made


def _bound(operand: Any, access: str = "") -> str:
    if isinstance(operand, Memory) and operand.space == "global":
        return f'"l"({operand.name})'
    if isinstance(operand, Value):
        return f'"{access}{_CONSTRAINTS[operand.dtype.str[1:]]}"({operand})'
    return f'"r"((int){address(operand) if isinstance(operand, Memory) else operand})'


def address(shared: Memory) -> Int:
    """In bytes, as instructions name shared memory."""
    is_cuda = current().dialect.limits.backend == "cuda"
    code = f"(int){'__cvta_generic_to_shared' if is_cuda else '(size_t)'}({shared.name})"
    return Int(current().define("int", code, "address"), 1 << 28)


def word(template: str, *operands: object) -> Value:
    """An expression in unsigned 32-bit integers."""
    return define(template.format(*operands), WORD)


def bits(real: Real) -> Value:
    """Of a float32."""
    is_cuda = current().dialect.limits.backend == "cuda"
    return Value(f"{'__float_as_uint' if is_cuda else 'as_uint'}({spell(real, float32)})", WORD)


def from_bits(expression: object) -> Value:
    is_cuda = current().dialect.limits.backend == "cuda"
    return define(f"{'__uint_as_float' if is_cuda else 'as_float'}({expression})", float32)


def uniform(index: Index, limit: int) -> Int:
    """An integer below `limit` on which a warp agrees, in a form that tells the compiler so."""
    (agreed,) = asm("shfl.sync.idx.b32 $agreed, $own, 0, 31, -1;", agreed=Made(WORD), own=index)
    return Int(f"(int){agreed}", limit)


def pin(variables: Iterable[Real]) -> None:
    """Keep the compiler from moving uses of these variables to before this point."""
    asm("", pinned=Updated(list(variables)))


class Counter(Int):
    """An integer variable that starts as 0."""

    def __init__(self, name: str) -> None:
        super().__init__(current().define("int", "0", name), 1 << 30)

    def advance(self) -> None:
        current().line(f"{self}++;")


class Flag(Condition):
    """A variable that tells whether any of the conditions noted so far has held."""

    def __init__(self, name: str) -> None:
        super().__init__(current().define("bool", "false", name))

    def note(self, truth: Truth) -> None:
        if truth is not False:
            current().line(f"{self} |= {1 if truth is True else f'({truth})'};")
