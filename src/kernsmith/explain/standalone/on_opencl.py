"""An OpenCL device, through PyOpenCL."""

import os
import site
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

# Intel's CPU runtime from PyPI registers a wrong path. The loader reads this when PyOpenCL first calls it.
for _library in (Path(prefix, "lib", "libintelocl.so") for prefix in (sys.prefix, site.getuserbase())):
    if _library.exists() and "libintelocl" not in (_listed := os.getenv("OCL_ICD_FILENAMES", "")):
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(filter(None, (_listed, str(_library))))
os.environ["PYOPENCL_NO_CACHE"] = "1"

import pyopencl as cl  # noqa: E402


class Device:
    Error = cl.Error

    def __init__(self, number: int | None, name: str) -> None:
        """GPUs are numbered first."""
        try:
            platforms = cl.get_platforms()
        except cl.Error as error:
            raise RuntimeError(error) from None
        found = list(dict.fromkeys(each for platform in platforms for each in platform.get_devices()))
        found.sort(key=lambda each: not each.type & cl.device_type.GPU)
        names = [each.name.strip() for each in found]
        if number is None:
            number = names.index(name) if name in names else 0
        if not 0 <= number < len(found):
            raise RuntimeError(f"there is no device {number} among {dict(enumerate(names))}")
        self.name, self.context = names[number], cl.Context([found[number]])
        self.queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)

    def compile(self, source: str, file: str, options: list[str], function: str, shared_bytes: int) -> Any:
        with warnings.catch_warnings(action="ignore"):  # some compilers report every success
            return cl.Kernel(cl.Program(self.context, f'#line 1 "{file}"\n{source}').build(options), function)

    def upload(self, data: Any, memory: Any = None) -> Any:
        if memory is None:
            memory = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, data.nbytes)
        cl.enqueue_copy(self.queue, memory, np.ascontiguousarray(data))
        return memory

    def download(self, memory: Any, nbytes: int) -> Any:
        cl.enqueue_copy(self.queue, data := np.empty(nbytes, np.uint8), memory)
        return data

    def pointer(self, memory: Any, offset: int) -> list[Any]:
        """The arguments that carry it."""
        return [memory, np.array(offset, np.int64)]

    def launch(self, kernel: Any, groups: int, threads: int, arguments: list[Any]) -> float:
        """Wait for it, and return its seconds."""
        for index, argument in enumerate(arguments):
            kernel.set_arg(index, argument.tobytes() if isinstance(argument, np.ndarray) else argument)
        event = cl.enqueue_nd_range_kernel(self.queue, kernel, (groups * threads,), (threads,))
        event.wait()
        return float(event.profile.end - event.profile.start) / 1e9
