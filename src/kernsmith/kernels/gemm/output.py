"""How every GEMM kernel writes C."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...codegen import (
    Complex,
    Index,
    Kernel,
    Memory,
    Number,
    Truth,
    both,
    cast,
    fma,
    nonzero,
    pack,
    select,
    unpack,
)
from ...core.dtypes import DType, at_precision
from ..views import View


@dataclass(frozen=True)
class Output:
    """Where sums end up, as alpha * sum + beta * old. Its axes are (..., n, m)."""

    view: View
    precision: DType
    alpha: Number = 1.0
    beta: Number = 0.0

    def write(self, k: Kernel, pointer: Memory, index: Index, sums: Sequence[Number]) -> None:
        """One vector, at a pointer into the view."""
        self.put(k, pointer, index, sums, self.old(k, pointer, index, len(sums)))

    def old(self, k: Kernel, pointer: Memory, index: Index, count: int, exists: Truth = True) -> list[Number]:
        """The first half of `write`, so that several can wait for memory at once. beta = 0 reads nothing."""
        if (kept := nonzero(self.beta)) is False:
            return []
        return k.only_if(both(kept, exists), lambda: list(pointer.fetch(index, count)))

    def put(
        self, k: Kernel, pointer: Memory, index: Index, sums: Sequence[Number], old: Sequence[Number]
    ) -> None:
        """The second half."""
        dtype = at_precision(self.view.memory.dtype, self.precision)
        old = [cast(number, dtype) for number in pointer.decode(old)]
        lanes, results = min(len(sums), k.limits.lanes(dtype)), []
        for i in range(0, len(sums), lanes):
            kept = _scaled(self.beta, pack(old[i : i + lanes]), 0.0) if old else 0.0
            results += unpack(_scaled(self.alpha, pack(sums[i : i + lanes]), kept), lanes)
        pointer.store(index, results)


def _scaled(scalar: Number, number: Number, addend: Number) -> Number:
    """scalar * number + addend. A zero imaginary part is not multiplied, which would turn an Inf into NaN."""
    if not isinstance(scalar, Complex):
        return fma(scalar, number, addend)
    turned = select(nonzero(scalar.imag), Complex.of(number) * 1j)
    return fma(scalar.imag, turned, fma(scalar.real, number, addend))
