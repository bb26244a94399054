"""The mma.sync instruction, for the kernels whose warps each multiply on their own."""

from collections.abc import Sequence

import numpy as np

from ....codegen import Index, Kernel
from ....codegen.ptx import Made, Updated, asm
from ....codegen.values import Real, Value, define
from ....core.dtypes import float64
from .arithmetic import Arithmetic

_BITS = np.dtype("u8")


def mma(
    k: Kernel,
    arithmetic: Arithmetic,
    upper: Sequence[Real],
    lower: Sequence[Real],
    column: Sequence[Real],
    sums: Sequence[Real],
) -> None:
    name, total = arithmetic.name, f"f{8 * arithmetic.total.itemsize}"
    text = f"mma.sync.aligned.{{}}.row.col.{total}.{name}.{name}.{total} " + "{{$d}}, {{$a}}, {{$b}}, {{$d}};"
    if arithmetic.stored == float64 and k.limits.capability < 90:
        for i in range(2):
            for octet, pair in ((upper, sums[:2]), (lower, sums[2:])):
                asm(text.format("m8n8k4"), d=Updated(pair), a=octet[i], b=column[i])
    else:
        rows = [upper[0], lower[0], upper[1], lower[1]]
        asm(text.format(f"m16n8k{arithmetic.depth}"), d=Updated(sums), a=rows, b=list(column))


def settle(k: Kernel, arithmetic: Arithmetic, sums: Sequence[Real], size: Index) -> None:
    """Make the sums wait for one more instruction, which finishes after all those in the loop.

    Across a branch, ptxas 13 may wait only until the last float64 instruction has read its operands, and not
    until it has written.
    """
    last = [define("0", float64, stem="last") for _ in range(4)]
    mma(k, arithmetic, sums[:2], sums[:2], sums[:2], last)
    (zero,) = asm(
        "and.b64 $zero, $last, $nothing;", zero=Made(_BITS), last=last[-1], nothing=opaque_zero(size)
    )
    for total in sums:
        asm("xor.b64 $total, $total, $zero;", total=Updated([total]), zero=zero)


def opaque_zero(size: Index) -> Value:
    """64 bits that the compiler cannot see through, from a run-time size that is never negative."""
    return define(f"{size} < 0 ? -1 : 0", _BITS, stem="nothing")
