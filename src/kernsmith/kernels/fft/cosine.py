"""Cosine and sine transforms, as ports around a Fourier transform. Types 2 to 4 use Makhoul's ordering."""

from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from ...codegen import Complex, Number, Table, both, choose, least, select, within
from ...core.dtypes import DType, HostArray, real_part
from .phases import Tabled, Weighted
from .ports import Port, Run, Wrapper
from .symmetry import RealPart
from .twiddles import roots

KINDS = tuple(f"{name}{number}" for name in ("dct", "dst") for number in (1, 2, 3, 4))


class Reduced(NamedTuple):
    source: Port
    sink: Port
    kind: str
    length: int
    inverse: bool = False


def period(kind: str, length: int) -> int:
    """Of the symmetric sequence that the points stand for. It takes the length's place in a norm."""
    return 2 * (length + {"dct1": -1, "dst1": 1}.get(kind, 0))


def reduced(kind: str, length: int, source: Port, sink: Port, dtype: DType, orthogonal: bool) -> Reduced:
    """A sine transform is the cosine one with one side reversed, and alternate signs on the other."""

    def phases(count: int, start: int, step: int, gain: float, first: float = 1) -> Tabled:
        inputs = count, start, step, 8 * length, gain, first if orthogonal else 1, dtype
        return Tabled(Table("phases", dtype, compute=_phases, inputs=inputs))

    def ends(port: Port, weight: float) -> Port:
        table = Table("ends", real_part(dtype), compute=_ends, inputs=(length, weight, real_part(dtype)))
        return Weighted(port, Tabled(table)) if orthogonal else port

    sine, half = kind.startswith("dst"), length // 2 + 1
    if kind == "dct1":
        even = Even(ends(source, sqrt(2)), length)
        return Reduced(even, RealPart(ends(sink, sqrt(0.5))), "real", period(kind, length))
    if kind == "dst1":
        return Reduced(Odd(source, length), Odd(sink, length), "real", period(kind, length))
    if kind.endswith("2"):
        spectrum = Weighted(
            Paired(Reversed(sink, length) if sine else sink, length), phases(half, 0, 2, 2, sqrt(0.5))
        )
        return Reduced(Shuffled(source, length, sine), spectrum, "real", length)
    if kind.endswith("3"):
        spectrum = Weighted(
            Paired(Reversed(source, length) if sine else source, length), phases(half, 0, -2, 1, sqrt(2))
        )
        return Reduced(spectrum, Shuffled(sink, length, sine), "hermitian", length, inverse=True)
    points = Weighted(Shuffled(source, length, not sine), phases(length, 0, 4, 1))
    results = Weighted(RealPart(Reversed(sink, length) if sine else sink), phases(length, 1, 2, 2))
    return Reduced(points, results, "complex", length)


def scatters(port: Port) -> bool:
    """Whether neighbouring points lie apart in its array."""
    return isinstance(port, Shuffled | Paired) or (isinstance(port, Wrapper) and scatters(port.inner))


@dataclass(frozen=True)
class Reversed(Wrapper):
    length: int

    def get(self, one: Run) -> Number:
        return self.inner.read(one.moved(-1, self.length - 1))[0]

    def put(self, one: Run, number: Number) -> None:
        self.inner.write(one.moved(-1, self.length - 1), [number])


@dataclass(frozen=True)
class Shuffled(Wrapper):
    """The even points, and then the odd ones backwards."""

    length: int
    alternating: bool
    """Whether the odd ones change sign."""

    def get(self, one: Run) -> Number:
        return self._signed(one, self.inner.read(self._stored(one))[0])

    def put(self, one: Run, number: Number) -> None:
        self.inner.write(self._stored(one), [self._signed(one, number)])

    def _stored(self, one: Run) -> Run:
        index, end = one.position[-1], 2 * self.length - 1
        if isinstance(even := index < (self.length + 1) // 2, bool):
            return one.moved(2, 0) if even else one.moved(-2, end)
        return one.at(within(choose(even, 2 * index, end - 2 * index), self.length))

    def _signed(self, one: Run, number: Number) -> Number:
        return (
            select(one.position[-1] < (self.length + 1) // 2, number, -number) if self.alternating else number
        )


@dataclass(frozen=True)
class Paired(Wrapper):
    """Point j is x[j] - i x[length - j], for j up to half the length."""

    length: int

    def get(self, one: Run) -> Number:
        index = one.position[-1]
        if (later := index > 0) is True:
            image = one.moved(-1, self.length)
        else:
            image = one.at(choose(later, self.length - index, 0))
        first, second = (Complex.of(self.inner.read(each)[0]).real for each in (one, image))
        return Complex(first, -select(later, second))

    def put(self, one: Run, number: Number) -> None:
        index, point = one.position[-1], Complex.of(number)
        self.inner.write(one, [point.real])
        with one.k.when(both(index > 0, index < (self.length + 1) // 2)):
            self.inner.write(one.moved(-1, self.length), [-point.imag])


@dataclass(frozen=True)
class Even(Wrapper):
    """The points, and then the inner ones backwards."""

    length: int

    def get(self, one: Run) -> Number:
        index = one.position[-1]
        return self.inner.read(one.at(least(index, 2 * self.length - 2 - index)))[0]


@dataclass(frozen=True)
class Odd(Wrapper):
    """Reads as a zero, the points, a zero, and their negatives backwards. Takes that sequence's spectrum."""

    length: int

    def get(self, one: Run) -> Number:
        index, middle = one.position[-1], self.length + 1
        folded = one.k.let(least(index, 2 * middle - index), "folded")
        inside = both(folded > 0, folded < middle)
        (number,) = self.inner.read(one.at(choose(inside, folded - 1, 0)))
        return select(inside, select(index < middle, number, -number))

    def put(self, one: Run, number: Number) -> None:
        index = one.position[-1]
        with one.k.when(both(index > 0, index <= self.length)):
            self.inner.write(one.moved(1, -1), [-Complex.of(number).imag])


def _phases(
    count: int, start: int, step: int, size: int, gain: float, first: float, dtype: DType
) -> HostArray:
    phases = gain * roots(start + step * np.arange(count), size, dtype)
    phases[0] *= first
    return phases.astype(dtype)


def _ends(count: int, weight: float, dtype: DType) -> HostArray:
    weights = np.ones(count, dtype)
    weights[[0, -1]] = weight
    return weights
