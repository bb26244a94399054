"""Non-temporal loads and stores of 32-bit elements: data that the caches should be quick to let go.

NVIDIA's compilers take PTX's cache-streaming operator, in CUDA and OpenCL. Others get Clang's built-ins.
"""

from collections.abc import Sequence

from .indices import Index
from .listing import current
from .memory import Memory
from .ptx import Made, asm
from .values import Real, Value, define, lane, spell, spell_vector


def load_once(memory: Memory, index: Index, count: int) -> list[Real]:
    """1, 2 or 4 consecutive elements of global memory, aligned as a whole."""
    listing, dtype, pointer = current(), memory.dtype, memory.at(index)
    if not listing.dialect.limits.takes_ptx:
        kind = listing.dialect.type(dtype, count)
        vector = define(f"__builtin_nontemporal_load((__global const {kind}*){pointer.name})", dtype, count)
        return [lane(vector, which) for which in range(count)]
    suffix, registers = _spelling(memory, count)
    return [*asm(f"ld.global.cs{suffix} {registers}, [$at];", t=Made(dtype, count), at=pointer)]


def store_once(memory: Memory, index: Index, reals: Sequence[Real]) -> None:
    """The counterpart of `load_once`."""
    listing, dtype, pointer, count = current(), memory.dtype, memory.at(index), len(reals)
    if not listing.dialect.limits.takes_ptx:
        kind = listing.dialect.type(dtype, count)
        listing.line(
            f"__builtin_nontemporal_store({spell_vector(reals, dtype)}, (__global {kind}*){pointer.name});"
        )
        return
    suffix, registers = _spelling(memory, count)
    values = [Value(spell(real, dtype), dtype) for real in reals]
    asm(f"st.global.cs{suffix} [$at], {registers};", t=values, at=pointer)


def _spelling(memory: Memory, count: int) -> tuple[str, str]:
    """An instruction's type, and its list of registers."""
    kind = ".f32" if memory.dtype.kind == "f" else ".b32"
    return (kind, "$t") if count == 1 else (f".v{count}{kind}", "{$t}")
