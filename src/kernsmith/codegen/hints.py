"""Non-temporal loads and stores of 32-bit elements: data that the caches should be quick to let go.

NVIDIA's compilers take PTX's cache-streaming operator, in CUDA and OpenCL. Others get Clang's built-ins.
"""

from collections.abc import Sequence

from ..core.limits import Limits
from .indices import Index
from .listing import current
from .memory import Memory
from .values import Real, Value, define, lane, spell, spell_vector


def takes_ptx(limits: Limits) -> bool:
    return limits.backend == "cuda" or limits.architecture.startswith("sm_")


def load_once(memory: Memory, index: Index, count: int) -> list[Real]:
    """1, 2 or 4 consecutive elements of global memory, aligned as a whole."""
    listing, dtype, pointer = current(), memory.dtype, memory.at(index).name
    if not takes_ptx(listing.dialect.limits):
        kind = listing.dialect.type(dtype, count)
        vector = define(f"__builtin_nontemporal_load((__global const {kind}*){pointer})", dtype, count)
        return [lane(vector, which) for which in range(count)]
    names = [listing.name("t") for _ in range(count)]
    suffix, registers, constraint = _operands(memory, count)
    outputs = ", ".join(f'"={constraint}"({name})' for name in names)
    listing.line(f"{listing.dialect.type(dtype)} {', '.join(names)};")
    listing.line(
        f'asm volatile("ld.global.cs{suffix} {registers}, [%{count}];" : {outputs} : "l"({pointer}));'
    )
    return [Value(name, dtype) for name in names]


def store_once(memory: Memory, index: Index, reals: Sequence[Real]) -> None:
    """The counterpart of `load_once`."""
    listing, dtype, pointer, count = current(), memory.dtype, memory.at(index).name, len(reals)
    if not takes_ptx(listing.dialect.limits):
        kind = listing.dialect.type(dtype, count)
        listing.line(
            f"__builtin_nontemporal_store({spell_vector(reals, dtype)}, (__global {kind}*){pointer});"
        )
        return
    suffix, registers, constraint = _operands(memory, count)
    inputs = "".join(f'"{constraint}"({spell(real, dtype)}), ' for real in reals)
    listing.line(
        f'asm volatile("st.global.cs{suffix} [%{count}], {registers};" :: {inputs}"l"({pointer}) : "memory");'
    )


def _operands(memory: Memory, count: int) -> tuple[str, str, str]:
    """An instruction's type, its list of registers, and their constraint."""
    kind, constraint = (".f32", "f") if memory.dtype.kind == "f" else (".b32", "r")
    if count == 1:
        return kind, "%0", constraint
    return f".v{count}{kind}", "{" + ", ".join(f"%{which}" for which in range(count)) + "}", constraint
