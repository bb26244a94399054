"""CUDA C to machine code. This needs no device."""

from typing import Any, NamedTuple

from cuda.bindings import nvrtc

from ...core.errors import DeviceError
from ..base import compiler_options


class Compiled(NamedTuple):
    cubin: bytes
    log: str
    """With the registers and spills of the kernel."""


def compile_cubin(source: str, architecture: str) -> Compiled:
    options = compiler_options("cuda", architecture)
    try:
        program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    except RuntimeError as error:
        raise DeviceError(f'NVRTC cannot be loaded ({error}); pip install ".[cuda]" brings it') from error
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)) + 1)
        nvrtc.nvrtcGetProgramLog(program, log)
        text = log.rstrip(b"\0").decode(errors="replace")
        if status:
            raise DeviceError(f"NVRTC failed for {architecture}: {text}")
        cubin = bytes(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, cubin))
        return Compiled(cubin, text)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _checked(result: tuple[Any, ...]) -> Any:
    if status := result[0]:
        raise DeviceError(f"NVRTC failed: {status.name}")
    return result[-1]
