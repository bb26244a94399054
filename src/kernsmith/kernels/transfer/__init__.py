"""The kernel of `kernsmith bandwidth`, which adds its sources and writes the sum to every target."""

from .config import WAVE_ORDERS, TransferConfig, warp_size
from .kernel import FILL_WORD, share
from .steps import Job, Launching, TransferStep, in_launches

__all__ = [
    "FILL_WORD",
    "WAVE_ORDERS",
    "Job",
    "Launching",
    "TransferConfig",
    "TransferStep",
    "in_launches",
    "share",
    "warp_size",
]
