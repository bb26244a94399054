"""Real and complex numbers on the device. Each operation appends one statement.

Python floats mix in as constants, and sums and products with 0, 1, -1 and i fold away.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, overload

from ..core.dtypes import DType, float32, is_complex, real_part
from .indices import Condition, Truth
from .listing import Symbol, current


class Value(Symbol):
    """A real number or, on a CPU, a vector of them. Integer data passes through as a Value too."""

    def __init__(self, code: str, dtype: DType, lanes: int = 1) -> None:
        super().__init__(code)
        self.dtype, self.lanes = dtype, lanes

    def __neg__(self) -> Value:
        code = self.code[2:-1] if self.code.startswith("(-") else f"(-{self})"
        return Value(code, self.dtype, self.lanes)

    def __add__(self, other: Real) -> Real:
        return self if _is(other, 0) else compute("{} + {}", self, other)

    def __sub__(self, other: Real) -> Real:
        return self if _is(other, 0) else compute("{} - {}", self, other)

    def __rsub__(self, other: float) -> Real:
        return -self if _is(other, 0) else compute("{} - {}", other, self)

    def __mul__(self, other: Real) -> Real:
        if _is(other, 0):
            return 0.0
        return self if _is(other, 1) else -self if _is(other, -1) else compute("{} * {}", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


Real: TypeAlias = float | Value


class _Lane(Value):
    def __init__(self, vector: Value, which: int) -> None:
        super().__init__(f"{vector}.s{which:x}", vector.dtype)
        self.vector, self.which = vector, which


@dataclass(frozen=True)
class Complex:
    real: Real
    imag: Real = 0.0

    @staticmethod
    def of(number: Number | complex) -> Complex:
        if isinstance(number, complex):
            return Complex(number.real, number.imag)
        return number if isinstance(number, Complex) else Complex(number)

    def conj(self) -> Complex:
        return Complex(self.real, -self.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Number | complex) -> Complex:
        return fma(self, Complex.of(other), 0.0)


Number: TypeAlias = Real | Complex
N = TypeVar("N", bound=Number)


@overload
def fma(a: Real, b: Real, c: Real) -> Real: ...
@overload
def fma(a: Complex, b: Number, c: Number) -> Complex: ...
@overload
def fma(a: Number, b: Number, c: Number) -> Number: ...
def fma(a: Number, b: Number, c: Number) -> Number:
    """a * b + c. As one expression it is fused wherever the hardware can, in both dialects."""
    if isinstance(a, Complex) or isinstance(b, Complex) or isinstance(c, Complex):
        a, b, c = Complex.of(a), Complex.of(b), Complex.of(c)
        real = fma(-a.imag, b.imag, fma(a.real, b.real, c.real))
        return Complex(real, fma(a.imag, b.real, fma(a.real, b.imag, c.imag)))
    trivial = any(_is(factor, 0, 1, -1) for factor in (a, b)) or _is(c, 0)
    if trivial or not (isinstance(a, Value) or isinstance(b, Value)):
        return a * b + c
    return compute("{} * {} + {}", a, b, c)


def nonzero(number: Number) -> Truth:
    tests = [f"{part} != 0" if isinstance(part, Value) else part != 0 for part in parts(number)]
    unknown = [test for test in tests if isinstance(test, str)]
    return True in tests or (Condition(f"({' || '.join(unknown)})") if unknown else False)


def select(truth: Truth, number: N, otherwise: Number = 0.0) -> N:
    """The number where `truth` holds, and the other elsewhere."""

    def one(yes: Real, no: Real) -> Real:
        model = yes if isinstance(yes, Value) else no
        if isinstance(truth, bool) or yes is no or not isinstance(model, Value):
            assert isinstance(truth, bool) or yes is no or yes == no, "constants have no type"
            return no if truth is False else yes
        lanes = max(each.lanes for each in (yes, no) if isinstance(each, Value))
        kind = current().dialect.type(model.dtype, lanes)
        first, second = (each if isinstance(each, Value) else f"({kind}){each!r}" for each in (yes, no))
        return define(f"{truth} ? {first} : {second}", model.dtype, lanes)

    others = parts(Complex.of(otherwise) if isinstance(number, Complex) else otherwise)
    return from_parts([one(*pair) for pair in zip(parts(number), others, strict=True)])  # type: ignore[return-value]


def parts(number: Number) -> list[Real]:
    return [number.real, number.imag] if isinstance(number, Complex) else [number]


def from_parts(reals: Sequence[Real]) -> Number:
    return Complex(*reals) if len(reals) == 2 else reals[0]


def cast(number: Number, dtype: DType) -> Number:
    """Convert a scalar to an arithmetic type. Constants take their type from where they are used."""
    real = real_part(dtype)
    converted = [
        Value(f"({current().dialect.type(real)}){part}", real)
        if isinstance(part, Value) and part.dtype != real
        else part
        for part in parts(number)
    ]
    return Complex(*converted) if is_complex(dtype) else from_parts(converted)


def pack(numbers: Sequence[Number]) -> Number:
    """One vector whose lanes are the given scalars."""
    if len(numbers) == 1:
        return numbers[0]
    return from_parts([_pack(lanes) for lanes in zip(*map(parts, numbers), strict=True)])


def unpack(number: Number, lanes: int) -> list[Number]:
    """The lanes of a vector. A scalar stands for all of its lanes."""
    return [from_parts([lane(part, which) for part in parts(number)]) for which in range(lanes)]


def lane(real: Real, which: int) -> Real:
    return _Lane(real, which) if isinstance(real, Value) and real.lanes > 1 else real


def spell(real: Real, dtype: DType) -> str:
    if isinstance(real, Value):
        return real.code
    if dtype.kind != "f":
        return f"({current().dialect.type(dtype)}){int(real)}"
    text = f"{dtype.type(real)!s}f" if dtype == float32 else repr(float(real))
    return f"({text})" if text.startswith("-") else text


def spell_vector(reals: Sequence[Real], dtype: DType) -> str:
    if (whole := _whole(reals)) is not None:
        return whole.code
    codes = [spell(real, dtype) for real in reals]
    return codes[0] if len(codes) == 1 else current().dialect.vector(dtype, codes)


def define(expression: str, dtype: DType, lanes: int = 1, stem: str = "t") -> Value:
    listing = current()
    return Value(listing.define(listing.dialect.type(dtype, lanes), expression, stem), dtype, lanes)


def _pack(reals: Sequence[Real]) -> Real:
    model = next((real for real in reals if isinstance(real, Value)), None)
    if model is None:
        assert len(set(reals)) == 1, "constant lanes must agree"
        return reals[0]
    whole = _whole(reals)
    return define(spell_vector(reals, model.dtype), model.dtype, len(reals)) if whole is None else whole


def _whole(reals: Sequence[Real]) -> Value | None:
    """The vector of which these are all the lanes, in order."""
    first = reals[0]
    if not isinstance(first, _Lane) or first.vector.lanes != len(reals):
        return None
    same = (isinstance(r, _Lane) and r.vector is first.vector and r.which == i for i, r in enumerate(reals))
    return first.vector if all(same) else None


def _is(real: Any, *constants: int) -> bool:
    return not isinstance(real, Value) and real in constants


def compute(template: str, *reals: Real) -> Value:
    """An expression that both dialects spell alike, such as "fabs({})". Its operands are of one type."""
    values = [real for real in reals if isinstance(real, Value)]
    dtype = values[0].dtype
    assert all(value.dtype == dtype for value in values), f"mixed types in {template.format(*reals)}"
    expression = template.format(*(spell(real, dtype) for real in reals))
    return define(expression, dtype, max(value.lanes for value in values))


def holds(template: str, *reals: Real) -> Condition:
    """A comparison, such as "{} < {}". Of vectors it is a mask, which `select` takes too."""
    dtype = next(real.dtype for real in reals if isinstance(real, Value))
    return Condition(f"({template.format(*(spell(real, dtype) for real in reals))})")


def conjugate(number: Number) -> Number:
    return number.conj() if isinstance(number, Complex) else number
