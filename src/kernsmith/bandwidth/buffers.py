"""One transfer's memory: what goes into it, and the check of what comes out."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import cache, partial
from itertools import count
from typing import TypeVar

import numpy as np

from ..core.dtypes import HostArray
from ..kernels.transfer import FILL_WORD
from ..runtime.endpoint import Block
from .machine import GUARD_BYTES, Machine, block_bytes
from .method import Method
from .transfers import MOST_ENDS, Transfer

T = TypeVar("T")

CHUNK = 1 << 19
"""Words that are made or compared at a time."""
_RANDOM_BITS, _EXPONENT = 26, 0x3C000000
"""Floats from 1/128 to 2, whose sums neither overflow nor vanish."""
_ODD = 0x9E3779B1


class Mismatch(Exception):
    """Memory does not hold what it should."""


@cache
def _noise() -> HostArray:
    return np.random.default_rng(0).integers(1 << _RANDOM_BITS, size=CHUNK, dtype=np.uint32) | _EXPONENT


def source_words(pattern: bytes, serial: int, start: int, length: int) -> HostArray:
    """A chunk of a test's source number `serial`.

    Without a pattern it is noise under a key of its own, so data from any other place differs.
    """
    if pattern:
        period = np.frombuffer(pattern * 4, np.uint32)
        return np.tile(np.roll(period, -(start % period.size)), length // period.size + 1)[:length]
    key = (serial * 65537 + start // CHUNK) * _ODD % (1 << _RANDOM_BITS)
    words: HostArray = _noise()[:length] ^ np.uint32(key)
    return words


class Buffers:
    def __init__(
        self, machine: Machine, transfer: Transfer, number: int, method: Method, pool: Executor
    ) -> None:
        self._transfer, self._number, self._method, self._pool = transfer, number, method, pool
        self._offset, self._floats = method.offset, transfer.nbytes // 4
        nbytes = block_bytes(transfer, method.offset)
        self.sources, self.targets = (
            [machine.allocate(place, transfer.executor, nbytes) for place in places]
            for places in (transfer.sources, transfer.targets)
        )
        expected = self._sum(0, min(self._floats, len(method.pattern) or 1))
        self.poison = next(word for word in count(0xDEADBEEF) if word not in expected)
        """What a word holds until it is written."""
        self._checksum = sum(sum(self._chunks(partial(self._fill, i))) for i in range(len(self.sources)))
        if method.validate_sources:
            self._verify_sources()

    def reset(self) -> None:
        for target in self.targets:
            target.fill(self.poison)
        for block in self.sources + self.targets:
            block.settle()

    def verify(self, checksum: int | None) -> None:
        """`checksum` is the sum of all the words that a transfer without targets has read in one run."""
        for place, target in zip(self._transfer.targets, self.targets, strict=True):
            self._compare(f"destination {place}", target, self._sum)
            margins = (0, self._offset), (target.nbytes - GUARD_BYTES, GUARD_BYTES)
            if any(size and (target.read(at, size).view("u4") != self.poison).any() for at, size in margins):
                raise self._mismatch(f"bytes around destination {place} were written")
        if not self.targets:
            expected = self._checksum * self._method.launching.repeats % (1 << 32)
            if checksum is None or checksum % (1 << 32) != expected:
                raise self._mismatch("the checksum of what was read is wrong")
        if self._method.validate_sources:
            self._verify_sources()

    def _verify_sources(self) -> None:
        for i, place in enumerate(self._transfer.sources):
            self._compare(f"source {place}", self.sources[i], partial(self._source, i))

    def _source(self, i: int, start: int, length: int) -> HostArray:
        return source_words(self._method.pattern, self._number * MOST_ENDS + i, start, length)

    def _sum(self, start: int, length: int) -> HostArray:
        if not self.sources:
            return np.full(length, FILL_WORD, np.uint32)
        total = self._source(0, start, length).view(np.float32)
        with np.errstate(all="ignore"):
            for i in range(1, len(self.sources)):
                total += self._source(i, start, length).view(np.float32)
        return total.view(np.uint32)

    def _fill(self, i: int, start: int, length: int) -> int:
        """Returns the checksum, if one will be needed."""
        words = self._source(i, start, length)
        self.sources[i].write(self._offset + 4 * start, words.view(np.uint8))
        return 0 if self.targets else int(words.sum(dtype=np.uint32))

    def _compare(self, name: str, block: Block, expect: Callable[[int, int], HostArray]) -> None:
        def faults(start: int, length: int) -> tuple[int, int, int] | None:
            """How many words are wrong, the first and the last."""
            found, expected = (
                block.read(self._offset + 4 * start, 4 * length).view("u4"),
                expect(start, length),
            )
            if not (wrong := found != expected).any():
                return None
            if len(self.sources) > 1:  # processors differ in which NaN a sum gives
                wrong &= ~(np.isnan(found.view("f4")) & np.isnan(expected.view("f4")))
            places = start + np.flatnonzero(wrong)
            return (places.size, places[0], places[-1]) if places.size else None

        if found := [each for each in self._chunks(faults) if each]:
            wrong, first, last = sum(each[0] for each in found), found[0][1], found[-1][2]
            where = f"from byte {4 * first} to {4 * last + 3}"
            raise self._mismatch(f"{name} is wrong in {wrong:,} of {self._floats:,} floats, {where}")

    def _chunks(self, work: Callable[[int, int], T]) -> Iterator[T]:
        starts = range(0, self._floats, CHUNK)
        lengths = [min(CHUNK, self._floats - start) for start in starts]
        return self._pool.map(work, starts, lengths) if len(starts) > 1 else map(work, starts, lengths)

    def _mismatch(self, cause: str) -> Mismatch:
        return Mismatch(f"transfer {self._number} ({self._transfer}): {cause}")
