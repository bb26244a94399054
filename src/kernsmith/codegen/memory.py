"""Loads and stores. Complex, half, conjugated and negated storage is handled here, once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import Any, Literal

import numpy as np

from ..core.dtypes import HALVES, DType, arithmetic, float32, is_complex, real_part
from .dialects import Space
from .indices import Index, Int
from .listing import current
from .values import Complex, Number, Real, Value, cast, define, from_parts, lane, parts, spell_vector

_BITS, _PAIR = np.dtype("u2"), np.dtype("u4")


@dataclass(frozen=True)
class Memory:
    """A pointer to elements of `dtype`. Halves are read as float32, and rounded when stored."""

    name: str
    dtype: DType
    space: Space = "global"
    constant: bool = False
    """Nothing writes these elements while the kernel runs, through this pointer or another."""
    conj: bool = False
    neg: bool = False
    unaligned: bool = False
    """Complex elements are aligned only as their parts are."""
    streaming: bool = False
    """What is stored will not be read again before the cache has turned over."""

    @property
    def type(self) -> str:
        dialect = current().dialect
        return f"{dialect.spaces[self.space]}{'const ' * self.constant}{dialect.type(real_part(self.dtype))}*"

    def at(self, index: Index) -> Memory:
        """The pointer to an element. Accesses at constant distances from it then need no arithmetic."""
        if isinstance(index, int) and index == 0:
            return self
        name = current().define(self.type, self._pointer(index), self.name.split("_")[0])
        return Memory(
            name, self.dtype, self.space, self.constant, self.conj, self.neg, self.unaligned, self.streaming
        )

    def of_rank(self, rank: Index) -> Memory:
        """The same place in the shared memory of another group of the cluster."""
        pointer = f"({self.type}){current().dialect.remote(self.name, str(rank))}"
        return replace(self, name=current().define(self.type, pointer, "theirs"))

    def phase(self, count: int) -> Index:
        """Elements since the last address at which a block of `count` of them would be aligned."""
        word = current().dialect.type(np.dtype("u8"))
        return Int(f"(int)(({word}){self.name} / {self.dtype.itemsize} % {count})", count)

    def __getitem__(self, index: Index) -> Number:
        return self.load(index, 1)[0]

    def __setitem__(self, index: Index, number: Number) -> None:
        self.store(index, [number])

    def load(self, index: Index, count: int) -> list[Number]:
        """Consecutive elements, a power of two of them. On a GPU they must be aligned as a whole."""
        return self.decode(self.fetch(index, count))

    def fetch(self, index: Index, count: int) -> list[Real]:
        """The first half of `load`: the stored parts, untouched, so that nothing waits for them yet.

        On CUDA halves stay in pairs, as the registers receive them, since to part them is to wait.
        """
        dialect, real, lanes = current().dialect, real_part(self.dtype), self._lanes(count)
        paired = real in HALVES and lanes > 1 and dialect.limits.backend == "cuda"
        unit, units = (_PAIR, lanes // 2) if paired else (real, lanes)
        reals: list[Real] = []
        for start in range(0, count * self._parts, lanes):
            vector = define(dialect.load(self._pointer(index, start), self.space, unit, units), unit, units)
            reals += [lane(vector, which) for which in range(units)]
        return reals

    def decode(self, reals: Sequence[Any]) -> list[Number]:
        """The second half."""
        size = self._parts
        if self.dtype.kind == "b":  # any byte but 0 is true
            reals = [define(f"{byte} != 0", self.dtype) for byte in reals]
        if self.dtype in HALVES:
            reals = _converted("from", self.dtype, [half for each in reals for half in _parted(each)])
        return [self._signed(from_parts(reals[start : start + size])) for start in range(0, len(reals), size)]

    def store(self, index: Index, numbers: Sequence[Number]) -> None:
        """The counterpart of `load`."""
        listing, real, lanes = current(), real_part(self.dtype), self._lanes(len(numbers))
        dialect, computed = listing.dialect, arithmetic(self.dtype)
        reals = [part for number in numbers for part in parts(self._signed(cast(number, computed)))]
        if real in HALVES:
            reals = _converted("to", real, reals)
        for start in range(0, len(reals), lanes):
            vector = spell_vector(reals[start : start + lanes], real)
            pointer = self._pointer(index, start)
            if self.streaming:
                listing.line(dialect.stream(pointer, real, lanes, vector) + ";")
            else:
                listing.line(dialect.store(pointer, self.space, real, lanes, vector) + ";")

    def prefetch(self, count: int) -> None:
        """Start to bring so many elements into the cache."""
        listing = current()
        listing.line(listing.dialect.prefetch(self.name, count * self.dtype.itemsize) + ";")

    @property
    def _parts(self) -> int:
        return 2 if is_complex(self.dtype) else 1

    def _lanes(self, count: int) -> int:
        most = 1 if self.unaligned else current().dialect.most_lanes(real_part(self.dtype))
        return min(count * self._parts, most)

    def _pointer(self, index: Index, part: int = 0) -> str:
        offset = index * self._parts + part
        return self.name if isinstance(offset, int) and offset == 0 else f"{self.name} + {offset}"

    def _signed(self, number: Number) -> Number:
        if self.conj and isinstance(number, Complex):
            number = number.conj()
        return -number if self.neg else number


def _parted(bits: Real) -> list[Real]:
    if not isinstance(bits, Value) or bits.dtype != _PAIR:
        return [bits]
    half = current().dialect.type(_BITS)
    return [Value(f"({half}){bits}", _BITS), Value(f"({half})({bits} >> 16)", _BITS)]


def _converted(direction: Literal["from", "to"], half: DType, reals: Sequence[Real]) -> list[Real]:
    """Between a half's bits and float32. A CPU converts whole vectors."""
    dialect, (given, wanted) = current().dialect, (_BITS, float32)[:: 1 if direction == "from" else -1]
    lanes = gcd(len(reals), dialect.limits.lanes(float32))
    convert, results = dialect.conversion(direction, half, lanes), list[Real]()
    for start in range(0, len(reals), lanes):
        call = f"{convert}({spell_vector(reals[start : start + lanes], given)})"
        vector = Value(call, wanted) if direction == "to" and lanes == 1 else define(call, wanted, lanes)
        results += [lane(vector, which) for which in range(lanes)]
    return results
