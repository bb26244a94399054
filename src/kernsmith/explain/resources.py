"""What a kernel takes of a compute unit, as far as its compiler tells."""

import json
import re
from concurrent.futures import Future, ThreadPoolExecutor, wait
from time import monotonic
from typing import Any

from ..codegen import Source, Step
from ..codegen.ptx import WARP
from ..core import cache
from ..core.errors import DeviceError
from ..core.host import usable_cores
from ..core.integers import ceil_div, round_up
from ..core.limits import Limits
from ..kernels.occupancy import RESERVED_BYTES, resident_warps
from ..runtime import Device
from .sites import Kernel
from .targets import ARCHITECTURES, present

_REPORTED = {
    "registers": r"Used (\d+) registers",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
    "private_bytes": r"(\d+) bytes stack frame",
}
_PATIENCE = 1.6
"""Seconds until an answer is due, unless every report is asked for."""
_LEFT_OUT = "left out to answer at once; --compiler (compiler=True) waits for it"
_REGISTER_UNIT, _SHARED_UNIT = 8, 128
"""Each warp takes its registers from one quarter of a multiprocessor, in units."""


class Reports:
    """Compilers run beside the caller, one to a core. `compiler` None gives them a deadline, from `start`."""

    def __init__(self, device: Device, compiler: bool | None, start: float | None = None) -> None:
        self._device, self._compiler = device, compiler
        self._deadline = None if compiler else (start or monotonic()) + _PATIENCE
        self._pool = ThreadPoolExecutor(usable_cores())
        self._asked: dict[Kernel, Future[dict[str, int]] | dict[str, Any]] = {}

    def ask(self, kernel: Kernel) -> None:
        device, key = self._device, f"report of {self._device.cache_key(kernel.step)}"
        if device.limits.is_cpu:
            self._asked[kernel] = {"note": "a CPU's compiler tells no registers or spills"}
        elif self._compiler is False:
            self._asked[kernel] = {"note": "the compiler was not asked"}
        elif stored := cache.read(key):
            self._asked[kernel] = json.loads(stored)
        elif self._seconds_left() == 0:
            self._asked[kernel] = {"note": _LEFT_OUT}
        else:
            self._asked[kernel] = self._pool.submit(_report, kernel.step, kernel.source, device, key)

    def collect(self) -> dict[Kernel, dict[str, Any]]:
        """What is not known is None, and `note` says why. Compilations that are late go on, for the cache."""
        try:
            wait(self._futures(), self._seconds_left())
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)
        return {kernel: self._of(kernel) for kernel in self._asked}

    @property
    def running(self) -> bool:
        """Whether a compiler is still at work, for which Python would wait before it exits."""
        return not all(each.done() for each in self._futures())

    def _futures(self) -> list[Future[dict[str, int]]]:
        return [each for each in self._asked.values() if isinstance(each, Future)]

    def _seconds_left(self) -> float | None:
        return None if self._deadline is None else max(0, self._deadline - monotonic())

    def _of(self, kernel: Kernel) -> dict[str, Any]:
        limits, shared_bytes, asked = self._device.limits, kernel.source.shared_bytes, self._asked[kernel]
        found: dict[str, Any] = dict.fromkeys((*_REPORTED, "occupancy", "note"))
        found |= {"local_bytes": shared_bytes, "warp_width": WARP if limits.capability else None}
        if not isinstance(asked, Future):
            found |= asked
        elif asked.cancelled() or not asked.done():
            found["note"] = _LEFT_OUT
        else:
            try:
                found |= asked.result()
            except DeviceError as error:  # the rest is most wanted where a kernel does not build
                found["note"] = str(error)
        if found["registers"] is None:
            return found | {"note": found["note"] or "this compiler tells no registers or spills"}
        return found | {"occupancy": occupancy(kernel.step.threads, found["registers"], shared_bytes, limits)}


def occupancy(threads: int, registers: int, shared_bytes: int, limits: Limits) -> dict[str, Any] | None:
    """The groups that one of NVIDIA's multiprocessors holds at once, and what keeps it from holding more."""
    if not (known := ARCHITECTURES.get(limits.architecture)):
        return None
    warps, shared_bytes = ceil_div(threads, WARP), shared_bytes + RESERVED_BYTES * (limits.capability >= 80)
    by_registers = resident_warps(round_up(max(1, registers), _REGISTER_UNIT))
    bounds = {
        "work-items": known.threads // WARP // warps,
        "groups": known.groups,
        "registers": by_registers // warps,
        "local memory": (known.shared_kib << 10) // round_up(max(1, shared_bytes), _SHARED_UNIT),
    }
    limit, groups = min(bounds.items(), key=lambda pair: pair[1])
    return {"groups": groups, "share": groups * warps * WARP / known.threads, "limit": limit}


def _report(step: Step, source: Source, device: Device, key: str) -> dict[str, int]:
    if device.limits.backend == "cuda":
        try:
            from ..runtime.cuda.nvrtc import compile_cubin
        except ImportError:
            raise DeviceError('NVRTC is not installed; pip install ".[cuda]" brings it') from None
        log, found = compile_cubin(source.text, device.architecture).log, {}
    elif real := present(device):
        log, found = real.queue.context.inspect(step.name, source.text)  # type: ignore[attr-defined]
    else:
        raise DeviceError("an OpenCL compiler comes only with its device")
    for name, pattern in _REPORTED.items():
        if numbers := re.findall(pattern, log):
            found[name] = max(map(int, numbers))
    cache.write(key, json.dumps(found).encode())
    return found
