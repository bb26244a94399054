"""A CUDA device, through cuda-bindings and NVRTC. Memory goes by an array that holds its address."""

import ctypes
from typing import Any

import numpy as np
from cuda.bindings import driver as cu
from cuda.bindings import nvrtc

_MAP_BYTES, _MAP_ALIGNMENT = 128, 64


def check(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[1] if len(result) > 1 else None


class Device:
    Error = RuntimeError

    def __init__(self, number: int | None, name: str) -> None:
        check(cu.cuInit(0))
        count = check(cu.cuDeviceGetCount())
        names = [check(cu.cuDeviceGetName(256, each)).split(b"\0")[0].decode() for each in range(count)]
        if number is None:
            number = names.index(name) if name in names else 0
        if not 0 <= number < count:
            raise RuntimeError(f"there is no device {number} among {dict(enumerate(names))}")
        self.name = names[number]
        check(cu.cuCtxSetCurrent(check(cu.cuDevicePrimaryCtxRetain(number))))
        self.events = [check(cu.cuEventCreate(0)) for _ in range(2)]

    def compile(self, source: str, file: str, options: list[str], function: str, shared_bytes: int) -> Any:
        """A kernel's source holds the size of its clusters, but not that of its shared memory."""
        program = check(nvrtc.nvrtcCreateProgram(source.encode(), file.encode(), 0, [], []))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [each.encode() for each in options])
        if status:
            log = bytes(check(nvrtc.nvrtcGetProgramLogSize(program)) + 1)
            nvrtc.nvrtcGetProgramLog(program, log)
            raise RuntimeError(log.rstrip(b"\0").decode())
        cubin = bytes(check(nvrtc.nvrtcGetCUBINSize(program)))
        check(nvrtc.nvrtcGetCUBIN(program, cubin))
        kernel = check(cu.cuModuleGetFunction(check(cu.cuModuleLoadData(cubin)), function.encode()))
        attribute = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        check(cu.cuFuncSetAttribute(kernel, attribute, shared_bytes))
        return kernel, shared_bytes

    def upload(self, data: Any, memory: Any = None) -> Any:
        data = np.ascontiguousarray(data)
        if memory is None:
            memory = np.array(int(check(cu.cuMemAlloc(data.nbytes))), np.uint64)
        check(cu.cuMemcpyHtoD(int(memory), data.ctypes.data, data.nbytes))
        return memory

    def download(self, memory: Any, nbytes: int) -> Any:
        data = np.empty(nbytes, np.uint8)
        check(cu.cuMemcpyDtoH(data.ctypes.data, int(memory), nbytes))
        return data

    def pointer(self, memory: Any, offset: int) -> list[Any]:
        """The arguments that carry it."""
        return [np.array(int(memory) + offset, np.uint64)]

    def tensor_map(
        self, memory: Any, offset: int, type: int, shape: Any, strides: Any, box: Any, options: Any
    ) -> Any:
        """Through ctypes, so that the driver writes to memory that is aligned as it asks."""
        room = np.zeros(_MAP_BYTES + _MAP_ALIGNMENT, np.uint8)
        encoded = room[-room.ctypes.data % _MAP_ALIGNMENT :][:_MAP_BYTES]
        address = int(check(cu.cuGetProcAddress(b"cuTensorMapEncodeTiled", 12000, 0)))
        wide, narrow = ctypes.c_uint64 * len(shape), ctypes.c_uint32 * len(shape)
        array = type, len(shape), ctypes.c_void_p(int(memory) + offset)
        geometry = wide(*shape), wide(*strides), narrow(*box), narrow(*[1] * len(shape))
        encode = ctypes.CFUNCTYPE(ctypes.c_int)(address)
        check((cu.CUresult(encode(ctypes.c_void_p(encoded.ctypes.data), *array, *geometry, *options)),))
        return encoded

    def launch(self, kernel: Any, groups: int, threads: int, arguments: list[Any]) -> float:
        """Wait for it, and return its seconds, which include some microseconds of launching."""
        (function, shared_bytes), (start, end) = kernel, self.events
        cells = np.array([each.ctypes.data for each in arguments], np.uint64)
        parameters = cells.ctypes.data
        check(cu.cuEventRecord(start, 0))
        check(cu.cuLaunchKernel(function, groups, 1, 1, threads, 1, 1, shared_bytes, 0, parameters, 0))
        check(cu.cuEventRecord(end, 0))
        check(cu.cuEventSynchronize(end))
        return float(check(cu.cuEventElapsedTime(start, end))) / 1000
