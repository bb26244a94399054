"""The copy family's parameters. The four COPY_ ones are CLBlast's."""

from dataclasses import dataclass

from ...core.dtypes import DType
from ..family import Config

SECTOR_BYTES = 32
"""The least that a GPU's memory reads or writes. Writing part of a sector costs more than all of it."""


@dataclass(frozen=True)
class CopyConfig(Config):
    COPY_DIMX: int
    """Work-items along the target's fastest axis."""
    COPY_DIMY: int
    """Work-items across it."""
    COPY_VW: int
    """Elements in the vector that a work-item moves."""
    COPY_WPT: int
    """Lines of which it moves one vector each."""
    TILE_X: int = 0
    """If not 0, a group moves a tile through local memory: this long on the target's fastest axis,"""
    TILE_Y: int = 0
    """and this long on the source's."""
    SKEW: int = 0
    """Whether tiles are cut to the target's memory sectors, for rows that do not start on one."""

    def halo(self, dtype: DType) -> int:
        """Elements by which a skewed tile may reach back."""
        return self.SKEW * SECTOR_BYTES // dtype.itemsize

    def shared_bytes(self, dtype: DType) -> int:
        return (self.TILE_X + self.halo(dtype)) * (self.TILE_Y + 1) * dtype.itemsize

    @property
    def threads(self) -> int:
        return self.COPY_DIMX * self.COPY_DIMY
