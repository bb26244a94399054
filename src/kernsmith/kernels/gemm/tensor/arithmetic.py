"""What tensor cores multiply in place of each type. A float32 is the sum of its planes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ....codegen import Condition, Value
from ....codegen.listing import current
from ....codegen.ptx import WORD, Made, asm, bits, from_bits, word
from ....codegen.values import Real, define
from ....core.dtypes import HALVES, DType, bfloat16, float16, float32, float64

OCTET = 8
"""Lines of an operand that a warp holds together: thread 4 g + t has a quarter of line g."""

SMALLEST = 24 << 23
"""The bits of 2^-103. From there up all three planes of a float32 are normal numbers, or zero."""


@dataclass(frozen=True)
class Arithmetic:
    stored: DType
    """The real type of the operands."""
    planes: int
    promotes: bool
    """Tensor cores truncate as they add, so sums that must be good to float32 leave them every few steps."""

    @cached_property
    def splits(self) -> bool:
        return self.planes > 1

    @cached_property
    def element(self) -> DType:
        """Of a plane. A float32 there is a TF32."""
        return {1: self.stored, 2: float16, 3: bfloat16}[self.planes]

    @cached_property
    def name(self) -> str:
        """In PTX."""
        return {float16: "f16", bfloat16: "bf16", float32: "tf32", float64: "f64"}[self.element]

    @cached_property
    def total(self) -> DType:
        return float64 if self.stored == float64 else float32

    @cached_property
    def depth(self) -> int:
        """Of one instruction."""
        return 16 if self.element in HALVES else 8

    @cached_property
    def products(self) -> list[tuple[int, int]]:
        """The pairs of planes that matter, the smallest first."""
        return [(p, rank - p) for rank in reversed(range(self.planes)) for p in range(rank + 1)]

    def split(self, values: Sequence[Real]) -> list[list[Real]]:
        """The registers of each plane, which hold two halves each."""
        if self.stored == float64:
            return [list(values)]
        if not self.splits:
            return [[asm("cvt.rna.tf32.f32 $to, $x;", True, to=Made(WORD), x=x)[0] for x in values]]
        planes: list[list[Real]] = []
        for plane in range(self.planes):
            text = f"cvt.rn.{self.name}x2.f32 $to, $y, $x;"
            pairs = zip(values[::2], values[1::2], strict=True)
            planes.append([asm(text, True, to=Made(WORD), x=x, y=y)[0] for x, y in pairs])
            if plane + 1 < self.planes:
                taken = [half for pair in planes[-1] for half in self._halves(pair)]
                values = [value - half for value, half in zip(values, taken, strict=True)]
        return planes

    def _halves(self, pair: Real) -> list[Value]:
        if self.element == bfloat16:
            return [from_bits(f"{pair} << 16"), from_bits(f"{pair} & 0xffff0000u")]
        half, widen = current().dialect.type(float16), current().dialect.conversion("from", float16)
        return [define(f"{widen}(({half})({pair} >> {shift}))", float32) for shift in (0, 16)]


def smallness(value: Real) -> Value:
    """Orders magnitudes, except that zero comes last."""
    return word("{} * 2u - 1u", bits(value))


def is_too_small(order: Value) -> Condition:
    """Of a `smallness`."""
    return Condition(f"{order} < {2 * SMALLEST - 1}u")


class Smallest:
    """Keeps track of the smallest value that a thread has split."""

    def __init__(self) -> None:
        self._order = word("~0u")
        self.is_too_small = is_too_small(self._order)

    def watch(self, values: Sequence[Real]) -> Sequence[Real]:
        for order in map(smallness, values):
            current().line(f"{self._order} = {order} < {self._order} ? {order} : {self._order};")
        return values


def is_suspect(total: Real) -> Condition:
    """Whether a sum over planes may be wrong: an Inf splits into NaNs, and small products underflow."""
    order = smallness(total)
    return Condition(f"({is_too_small(order)}) | ({order} + 1u >= 0xff000000u)")
