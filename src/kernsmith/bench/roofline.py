"""A device's roofs, measured once in a process."""

from functools import cache, cached_property

from ..core.dtypes import FLOATS, DType, arithmetic, float32, real_part
from ..kernels.gemm.model import tensor_speedup
from ..runtime import Device, device
from .ceilings import flops_ceiling
from .measure import Bench


class Roofline:
    def __init__(self, which: Device) -> None:
        self._device = which

    @cached_property
    def bandwidth(self) -> float:
        """Bytes a second, read plus written."""
        with device(self._device):
            return Bench().bandwidth

    def peak(self, dtype: DType) -> float:
        """Operations a second of the ordinary units."""
        return peak_of(self._device, real_part(arithmetic(dtype)) if dtype in FLOATS else float32)

    def tensor_peak(self, element: DType) -> float:
        """That peak, scaled by what the architecture is known to do."""
        return self.peak(element) * tensor_speedup(element, self._device.limits)


@cache
def peak_of(which: Device, dtype: DType) -> float:
    return flops_ceiling(which.queue, dtype)


roofline_of = cache(Roofline)
