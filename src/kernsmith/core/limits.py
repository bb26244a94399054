"""What a device allows. Kernels are generated from this alone, so generation needs no device."""

import re
from dataclasses import dataclass
from typing import Literal

from .dtypes import DType, float64, real_part
from .errors import DeviceError


@dataclass(frozen=True)
class Limits:
    backend: Literal["cuda", "opencl"]
    architecture: str
    compute_units: int
    max_threads: int
    """Work-items in a group."""
    shared_bytes: int
    """Local (shared) memory of a group."""
    fp64: bool = True
    simd_bytes: int = 0
    """Width of a CPU's vector registers. 0 on a GPU, where the work-items are the lanes."""

    @property
    def is_cpu(self) -> bool:
        return self.simd_bytes > 0

    @property
    def capability(self) -> int:
        """NVIDIA's compute capability, such as 90. 0 for other devices."""
        return int(self.architecture[3:]) if re.fullmatch(r"sm_\d+", self.architecture) else 0

    @property
    def takes_ptx(self) -> bool:
        """Whether kernels may hold NVIDIA's own instructions, which its OpenCL allows too."""
        return self.backend == "cuda" or self.architecture.startswith("sm_")

    @property
    def is_hopper(self) -> bool:
        return self.architecture == "sm_90"

    @property
    def prefetches(self) -> bool:
        """Whether one instruction brings a whole range of memory into the cache, and is known to pay."""
        return self.backend == "cuda" and self.is_hopper

    @property
    def cluster(self) -> int:
        """The most groups that can run together and reach each other's shared memory."""
        return 8 if self.backend == "cuda" and self.is_hopper else 1

    @property
    def waits(self) -> bool:
        """Whether a group that has started runs on while others wait for it, and they see what it stores."""
        return self.architecture.startswith("sm_")

    def lanes(self, dtype: DType) -> int:
        """How many values of `dtype` one instruction of a work-item computes; complex parts lie apart."""
        return max(1, min(16, self.simd_bytes // real_part(dtype).itemsize))

    def require(self, dtype: DType) -> None:
        if not self.fp64 and real_part(dtype) == float64:
            raise DeviceError(
                f"{dtype} needs double precision, which this device lacks; "
                "convert the data to single precision or choose another device"
            )


BOUNDLESS = Limits("opencl", "generic", 1, 1 << 20, 1 << 40)
"""For the constraints that do not depend on a device."""
