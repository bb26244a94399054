"""Random memory that many cases share, since drawing and uploading it takes longer than any case."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, asarray
from ..core.dtypes import DType, HostArray
from ..core.samples import random_values

PERIOD = (1 << 18) - 5
"""Of tiled values. It is prime, so no tile, stride or overflow moves an index by a multiple of it."""


class Block(NamedTuple):
    """The same flat array in both places."""

    host: HostArray
    device: Array

    @staticmethod
    def of(host: HostArray) -> "Block":
        return Block(host, asarray(host))


class Stock:
    """What it hands out must not be written."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[bool, Block]] = {}
        self._blank: Block | None = None

    def take(self, slot: int, count: int, dtype: DType, tiled: bool = False) -> Block:
        """Values that are `tiled` repeat after PERIOD, and are quicker to make."""
        tiled = tiled and count > PERIOD
        was_tiled, block = self._held.pop(slot, (False, None))
        if block is None or block.host.dtype != dtype or block.host.size < count or was_tiled != tiled:
            block, size = None, count + count // 128
            drawn = random_values([PERIOD if tiled else size], dtype, slot)
            block = Block.of(np.tile(drawn, size // PERIOD + 1) if tiled else drawn)
        self._held[slot] = tiled, block
        return Block(block.host[:count], block.device[:count])

    def blank(self, nbytes: int) -> Block:
        """Bytes that are NaN in every floating-point type."""
        if self._blank is None or self._blank.host.size < nbytes:
            self._blank = Block.of(np.full(nbytes + nbytes // 128, 255, np.uint8))
        return self._blank
