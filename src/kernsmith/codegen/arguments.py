"""A kernel's run-time arguments. Each is at once a device symbol and the host's way to fill it in.

Their reprs leave the host's side out, so that the repr of a step's arguments identifies its source.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from ..core.dtypes import DType, HostArray, is_complex, real_part
from ..core.layout import Layout
from .indices import Index, Int
from .listing import current
from .memory import Memory
from .values import Complex, Number, Value

NARROW = 1 << 30
"""Below this, sizes and offsets fit 32 bits with room for a tile that overshoots."""


class Size(Int):
    """An extent or stride that the source does not depend on."""

    def __init__(self, name: str, value: int) -> None:
        super().__init__(name)
        self.value = value

    @property
    def needs_width(self) -> bool:
        return abs(self.value) >= NARROW


class _Bits(Size):
    needs_width = False


@dataclass(frozen=True)
class Divisor:
    """A run-time extent that a narrow index divides by with one multiplication (Granlund and Montgomery)."""

    extent: Size
    magic: Size
    shift: Size

    @staticmethod
    def of(name: str, extent: int) -> Divisor:
        shift = (extent - 1).bit_length()
        magic = (((1 << shift) - extent) << 32) // extent + 1
        signed = magic - (magic >> 31 << 32)
        return Divisor(Size(name, extent), _Bits(f"{name}_magic", signed), Size(f"{name}_shift", shift))

    def divmod(self, index: Index) -> tuple[Index, Index]:
        listing = current()
        if listing.wide:
            expression = str(index // self.extent)
        else:
            high = f"{listing.dialect.multiply_high}((uint){index}, (uint){self.magic})"
            expression = f"({high} + (uint){index}) >> {self.shift}"
        quotient = Int(listing.define("index", expression, "quotient"))
        return quotient, Int(listing.define("index", str(index - quotient * self.extent), "remainder"))


class Scalar(Value):
    """A real number that each call supplies: one part of the scalar at `position` among the call's."""

    def __init__(self, name: str, dtype: DType, position: int, part: str) -> None:
        super().__init__(name, dtype)
        self.position, self.part = position, part

    def __repr__(self) -> str:
        return f"Scalar({self.code}, {self.dtype})"

    def __str__(self) -> str:
        return self.code

    @staticmethod
    def of(name: str, dtype: DType, position: int) -> Number:
        if not is_complex(dtype):
            return Scalar(name, dtype, position, "real")
        real = real_part(dtype)
        return Complex(*(Scalar(f"{name}_{part}", real, position, part) for part in ("real", "imag")))


@dataclass(frozen=True)
class Buffer(Memory):
    """The first element of one of a call's arrays, or of a part of its scratch."""

    layout: Layout = field(repr=False, kw_only=True)

    @staticmethod
    def of(name: str, layout: Layout, constant: bool = False) -> Buffer:
        unaligned = layout.alignment < layout.dtype.itemsize
        return Buffer(
            name, layout.dtype, "global", constant, layout.conj, layout.neg, unaligned, layout=layout
        )

    @property
    def needs_width(self) -> bool:
        return len(self.layout.span) >= NARROW * real_part(self.dtype).itemsize


@dataclass(frozen=True)
class Table(Memory):
    """Constants that the host computes as `compute(*inputs)`, once for each device."""

    constant: bool = True
    compute: Callable[..., HostArray] = field(repr=False, kw_only=True)
    inputs: tuple[Hashable, ...] = field(repr=False, kw_only=True)
