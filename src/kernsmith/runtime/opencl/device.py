"""OpenCL devices."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from ...core.limits import Limits
from ..base import Device, Queue
from ..selection import find_device
from .api import cl, reporting

_VENDORS = {"nvidia": "NVIDIA", "intel": "Intel", "amd": "AMD", "advanced micro": "AMD", "apple": "Apple"}


@dataclass(frozen=True, repr=False)
class OpenCLDevice(Device):
    handle: Any

    def _open(self) -> Queue:
        from .queue import wrap_queue

        with reporting():
            return wrap_queue(cl.CommandQueue(_own_context(self.handle)), self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _found_again, (self.id, self.name, self.limits)


@cache
def _own_context(handle: Any) -> Any:
    """A device's restricted forms share it, since each takes hundreds of megabytes of an NVIDIA GPU."""
    return cl.Context([handle])


def _found_again(identifier: str, name: str, limits: Limits) -> Device:
    return replace(find_device(identifier), name=name, limits=limits)


def discover() -> list[OpenCLDevice]:
    handles = []
    with suppress(cl.Error):  # no platform
        for platform in cl.get_platforms():
            with suppress(cl.Error):  # a platform without devices
                handles += platform.get_devices()
    usable = [handle for handle in dict.fromkeys(handles) if handle.available and handle.compiler_available]
    usable.sort(key=lambda handle: not handle.type & cl.device_type.GPU)
    return [describe(handle, f"opencl:{number}") for number, handle in enumerate(usable)]


def describe(handle: Any, identifier: str) -> OpenCLDevice:
    extensions, name = handle.extensions.split(), handle.name.strip()
    kind = (
        "gpu"
        if handle.type & cl.device_type.GPU
        else "cpu"
        if handle.type & cl.device_type.CPU
        else "accelerator"
    )
    vendor = next((short for part, short in _VENDORS.items() if part in handle.vendor.lower()), handle.vendor)
    simd_bytes = 4 * max(4, handle.native_vector_width_float) if kind == "cpu" else 0
    shared_bytes = handle.local_mem_size
    architecture = f"simd{8 * simd_bytes}" if simd_bytes else "generic"
    if "cl_nv_device_attribute_query" in extensions:
        architecture = f"sm_{handle.compute_capability_major_nv}{handle.compute_capability_minor_nv}"
        shared_bytes -= 16  # NVIDIA's compiler takes a few bytes for itself
    elif "Adreno" in handle.opencl_c_version:  # the name is the same for all of them
        architecture = handle.opencl_c_version.split(" ", 3)[-1]
    elif "cl_amd_device_attribute_query" in extensions and kind == "gpu":
        architecture, name = name.split(":")[0], handle.board_name_amd.strip() or name
    threads = min(handle.max_work_group_size, handle.max_work_item_sizes[0])
    fp64 = "cl_khr_fp64" in extensions
    limits = Limits("opencl", architecture, handle.max_compute_units, threads, shared_bytes, fp64, simd_bytes)
    driver = f"{handle.platform.name} {handle.driver_version}"
    return OpenCLDevice(
        identifier, name, vendor, kind, architecture, driver, handle.global_mem_size, limits, handle
    )
