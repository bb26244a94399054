"""What a compute unit of an NVIDIA GPU holds. The models take other GPUs to be alike."""

from ..codegen.ptx import WARP

REGISTERS = 65536
QUARTERS = 4
"""Each has its share of the registers, and holds whole warps."""
RESERVED_BYTES = 1024
"""Of shared memory, which the driver takes for each group."""


def resident_warps(registers: int) -> int:
    """If each thread has so many registers."""
    return REGISTERS // (QUARTERS * WARP * registers) * QUARTERS
