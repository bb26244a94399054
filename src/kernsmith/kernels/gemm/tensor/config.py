"""The tensor engines' parameters. As in the portable engine, M is the axis along which C is contiguous."""

from dataclasses import dataclass

from ...family import Config

WARP_COUNTS = (1, 2, 4, 8)
"""Of MWARPS and NWARPS."""
MOST_SUM_REGISTERS = 160


@dataclass(frozen=True)
class TensorConfig(Config):
    ENGINE: int
    MWG: int
    NWG: int
    KWG: int
    """A group computes an MWG x NWG tile of C, so deep in K at a step."""
    STAGES: int = 2
    """Steps' tiles in shared memory."""
    PLANES: int = 1
    """A float32 is split into three bfloat16 (3) or two scaled float16 (2), or rounded to TF32 (1)."""
    SPLIT: int = 1
    BAND: int = 8
    PACKA: int = 0
    PACKB: int = 0

    def packs(self, name: str) -> bool:
        return bool(self.PACKA if name == "a" else self.PACKB)


@dataclass(frozen=True)
class ArrangedConfig(TensorConfig):
    MWARPS: int = 1
    NWARPS: int = 1
    """How the warps that multiply are arranged."""


@dataclass(frozen=True)
class WarpConfig(ArrangedConfig):
    DOUBLE: int = 0
    """Whether a warp reads what its next instructions multiply while these run."""


@dataclass(frozen=True)
class HopperConfig(TensorConfig):
    CLUSTER: int = 1
    """Groups, adjacent along N, that load their common tile of A once."""
