"""A device's roofs, measured once in a process."""

from functools import cache, cached_property

from ..core.dtypes import FLOATS, DType, arithmetic, float32, real_part
from ..runtime import Device, device
from .ceilings import flops_ceiling
from .measure import Bench

_TENSOR_RATES = {
    "sm_80": {2: 16, 4: 8, 8: 1},
    "sm_86": {2: 4, 4: 2},
    "sm_89": {2: 4, 4: 2},
    "sm_90": {2: 16, 4: 8, 8: 1},
}
"""Dense multiply-adds of the tensor cores for each of the float32 units, by the bytes in an element."""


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
        return _peak(self._device, real_part(arithmetic(dtype)) if dtype in FLOATS else float32)

    def tensor_peak(self, element: DType) -> float | None:
        """The float32 peak, scaled by what the architecture is known to do."""
        rate = _TENSOR_RATES.get(self._device.limits.architecture, {}).get(element.itemsize)
        return rate and rate * self.peak(float32)


@cache
def _peak(which: Device, dtype: DType) -> float:
    return flops_ceiling(which.queue, dtype)


roofline_of = cache(Roofline)
