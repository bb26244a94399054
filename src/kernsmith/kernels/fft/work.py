"""A batch of transforms, reduced to what decides which config suits it."""

from typing import NamedTuple

from ...core.integers import largest_prime
from .config import LARGEST_PRIME, Form

FILLING_BYTES = 32 << 20
"""More than the largest groups hold, with one on each compute unit."""
_LONGEST_LIGHT = 4096


class Side(NamedTuple):
    """A transform's source or sink."""

    points: int
    itemsize: int
    columns: bool
    """Whether neighbouring transforms lie closer together than neighbouring points."""
    aligned: bool
    """Whether such columns' points are whole sectors apart."""
    scattered: bool
    """Whether a row's points are reordered on their way."""


class Work(NamedTuple):
    """All that a default depends on."""

    form: Form
    source: Side
    sink: Side
    batch: int
    """Rounded up to a power of two, as far as a CPU's lanes care."""
    packed: bool
    """Whether the source's rows follow each other without gaps."""
    gatherable: bool
    few: int = 0
    """The number of transforms, to a power of two, where they may be too few to fill a GPU. Otherwise 0."""

    @property
    def ends(self) -> tuple[Side, Side]:
        """The side in time, and that in frequency. A filter's are its source and sink."""
        return (self.sink, self.source) if self.form.way == "back" else (self.source, self.sink)

    @property
    def may_gather(self) -> bool:
        """Whether GATHER can pay."""
        ragged = self.sink.scattered or (self.form.real and self.form.way != "both")
        return self.gatherable and ragged and not self.sink.columns

    @property
    def nbytes(self) -> int:
        """Of one transform: the mean of what is read and what is written."""
        return sum(side.points * side.itemsize for side in (self.source, self.sink)) // 2

    @property
    def columns(self) -> bool:
        return self.source.columns or self.sink.columns

    @property
    def is_light(self) -> bool:
        """Whether memory is all that a good config waits for."""
        (length, *others), _, real, way = self.form
        plain = not (others or real or self.columns) and way == "there"
        return plain and length <= _LONGEST_LIGHT and largest_prime(length) <= LARGEST_PRIME
