"""Numbers that pass between the groups of one launch. Only where the limits say that a group `waits`."""

from dataclasses import dataclass

import numpy as np

from ..core.dtypes import DType, is_complex, real_part
from .indices import Index, Int
from .listing import current
from .memory import Memory
from .values import Number, define, from_parts, parts


@dataclass(frozen=True)
class Mailbox:
    """Each word is its own flag: with all bits set it is empty. So no fence is needed."""

    memory: Memory

    def clear(self, index: Index) -> None:
        """In an earlier launch."""
        for word in self._words(index):
            current().line(f"{word} = -1;")

    def post(self, index: Index, number: Number) -> None:
        encode = current().dialect.reinterpret[self._word.name]
        for word, part in zip(self._words(index), parts(number), strict=True):
            bits = define(f"{encode}({part})", self._word)
            current().line(f"{word} = {bits} == -1 ? -2 : {bits};")  # both are NaN

    def wait(self, index: Index) -> Number:
        listing, real = current(), real_part(self.memory.dtype)
        words = {define("-1", self._word).code: word for word in self._words(index)}
        with listing.block(f"while ({' || '.join(f'{bits} == -1' for bits in words)})"):
            listing.line(" ".join(f"{bits} = {word};" for bits, word in words.items()))
        return from_parts(
            [define(f"{listing.dialect.reinterpret[real.name]}({bits})", real) for bits in words]
        )

    def ticket(self, index: Index) -> Index:
        """0 for the first who asks at a cleared index, 1 for the next, and so on."""
        dialect = current().dialect
        counter = f"({dialect.spaces['global']}int*){self.memory.at(index).name}"
        return Int(current().define("index", f"{dialect.atomic_add}({counter}, 1) + 1", "ticket"))

    @property
    def _word(self) -> DType:
        return np.dtype(f"i{real_part(self.memory.dtype).itemsize}")

    def _words(self, index: Index) -> list[str]:
        dialect, start = current().dialect, self.memory.at(index).name
        pointer = f"(volatile {dialect.spaces['global']}{dialect.type(self._word)}*){start}"
        return [f"({pointer})[{part}]" for part in range(1 + is_complex(self.memory.dtype))]
