"""The copy family's parameters. The four COPY_ ones are CLBlast's."""

from dataclasses import dataclass

from ..family import Config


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

    @property
    def threads(self) -> int:
        return self.COPY_DIMX * self.COPY_DIMY
