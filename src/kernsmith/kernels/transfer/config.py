"""What shapes the transfer kernel. The meanings and defaults are those of TransferBench's GFX executor."""

from dataclasses import dataclass

from ...core.errors import ConfigError
from ...core.integers import ceil_div
from ...core.limits import Limits

WAVE_ORDERS = ("UWC", "UCW", "WUC", "WCU", "CUW", "CWU")
"""How tiles are numbered, fastest first: by Unroll step, by Warp within a worker, and by worker (C)."""


def warp_size(limits: Limits) -> int:
    return 64 if limits.architecture.startswith(("gfx8", "gfx9")) else 32


@dataclass(frozen=True)
class TransferConfig:
    wave_order: int = 0
    word_size: int = 4
    """Floats in one access."""
    temporal: int = 0
    """Bit 0 makes loads non-temporal, and bit 1 stores."""
    block_size: int = 256
    unroll: int = 4
    """Words that a thread loads before it stores any."""
    single_team: bool = True
    """A transfer's workers interleave across the whole array. Otherwise each takes a contiguous slice."""
    warp_workers: bool = False
    """A worker is a warp. Otherwise it is a block."""

    def width(self, limits: Limits) -> int:
        """Threads of one worker."""
        return warp_size(limits) if self.warp_workers else self.block_size

    def blocks(self, workers: int, limits: Limits) -> int:
        return ceil_div(workers * self.width(limits), self.block_size)

    def threads(self, limits: Limits) -> int:
        """Of a group. On a CPU one work-item plays a block's threads in turn, pass by pass."""
        if limits.is_cpu:
            return 1
        if self.block_size > limits.max_threads:
            raise ConfigError(
                f"a block of {self.block_size} threads is more than this device's {limits.max_threads}"
            )
        return self.block_size
