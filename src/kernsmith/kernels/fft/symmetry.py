"""Ports for the spectra of real data, of which only the first half along the last axis is stored.

A real transform's first butterflies have Hermitian results, so only the frequencies whose remainder by that
radix is at most half of it are worked out. Each of those stands for its mirror image too. No two rows are
mixed, and odd lengths cost no more than even ones.
"""

from dataclasses import dataclass
from functools import partial

from ...codegen import Complex, Index, Number, Truth, both, choose, least, select, some, unless, within
from .ports import Run, Wrapper


@dataclass(frozen=True)
class Mirrored(Wrapper):
    """Writes a frequency, its mirror image or both: whichever lie in the stored half."""

    lengths: tuple[int, ...]
    radix: int
    """Of the first butterflies, along the first of the lengths. With 1, every frequency is written here."""

    @property
    def own_reach(self) -> int:
        return len(self.lengths)

    def put(self, one: Run, number: Number) -> None:
        k, ndim, length = one.k, len(self.lengths), self.lengths[-1]
        last, step = one.position[-1], one.step[-ndim]
        if (direct := last <= length // 2) is not False:
            with k.when(direct):
                self.inner.write(one, [number])
        whole_turns = isinstance(step, int) and step % self.radix == 0
        remainder = (one.start if whole_turns else one.position)[-ndim] % self.radix
        paired = both(remainder > 0, remainder < (self.radix + 1) // 2)
        opposite = some(last >= length - length // 2, ndim > 1 and last < 1)
        if (mirrored := both(paired, opposite)) is not False:
            with k.when(mirrored):
                image = one.moved(-1, length) if ndim == 1 else one.at(*_negated(one, self.lengths))
                self.inner.write(image, [Complex.of(number).conj()])


@dataclass(frozen=True)
class Hermitian(Wrapper):
    """Reads any frequency. Of those stored along with their mirror images, only the Hermitian part counts."""

    lengths: tuple[int, ...]

    @property
    def own_reach(self) -> int:
        return len(self.lengths)

    def get(self, one: Run) -> Number:
        length, last = self.lengths[-1], one.position[-1]
        direct, half = last <= length // 2, (length + 1) // 2
        if direct is True:
            stored = one
        elif direct is False and len(self.lengths) == 1:
            stored = one.moved(-1, length)
        else:
            pairs = zip(one.position[-len(self.lengths) : -1], _negated(one, self.lengths), strict=False)
            stored = one.at(*(choose(direct, *pair) for pair in pairs), least(last, length - last))
        point = Complex.of(self.inner.read(stored)[0])
        point = select(direct, point, point.conj())
        lone: Truth = both(last > 0, some(last < half, last > length - half))
        if lone is True:
            return point
        if len(self.lengths) == 1:
            return Complex(point.real, select(lone, point.imag))
        image = one.at(*_negated(one, self.lengths)[:-1], last)
        (other,) = one.k.only_if(unless(lone), partial(self.inner.read, image))
        return select(lone, point, (point + Complex.of(other).conj()) * 0.5)


@dataclass(frozen=True)
class RealPart(Wrapper):
    own_reach = 0

    def put(self, one: Run, number: Number) -> None:
        self.inner.write(one, [Complex.of(number).real])


def _negated(one: Run, lengths: tuple[int, ...]) -> list[Index]:
    indices = zip(one.position[-len(lengths) :], lengths, strict=True)
    return [within(choose(index > 0, length - index, 0), length) for index, length in indices]
