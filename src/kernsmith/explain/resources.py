"""What a kernel takes of a compute unit, as far as its compiler tells."""

import json
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from math import inf
from time import monotonic
from typing import Any

from ..codegen import Source, Step
from ..codegen.ptx import WARP
from ..core import cache
from ..core.errors import DeviceError
from ..core.integers import ceil_div, round_up
from ..core.limits import Limits
from ..runtime import Device
from .sites import Kernel
from .targets import ARCHITECTURES, RESERVED_BYTES, present

_REPORTED = {
    "registers": r"Used (\d+) registers",
    "spill_store_bytes": r"(\d+) bytes spill stores",
    "spill_load_bytes": r"(\d+) bytes spill loads",
    "private_bytes": r"(\d+) bytes stack frame",
}
_PATIENCE = 0.3
"""Seconds for which compilations are started, unless all are asked for. One takes about as long again."""
_QUARTERS, _QUARTER_REGISTERS, _REGISTER_UNIT, _SHARED_UNIT = 4, 1 << 14, 256, 128
"""Each warp takes its registers from one quarter of a multiprocessor, in units."""


def resources(
    kernels: Sequence[Kernel], device: Device, compiler: bool | None
) -> dict[Kernel, dict[str, Any]]:
    """What is not known is None, and `note` says why. With `compiler` None, the last may go unasked."""
    deadline = monotonic() + (inf if compiler else _PATIENCE)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda each: _of(each.step, each.source, device, compiler, deadline), kernels)
        return dict(zip(kernels, found, strict=True))


def _of(step: Step, source: Source, device: Device, compiler: bool | None, deadline: float) -> dict[str, Any]:
    limits = device.limits
    found: dict[str, Any] = dict.fromkeys((*_REPORTED, "occupancy", "note"))
    found |= {"local_bytes": source.shared_bytes, "warp_width": WARP if limits.capability else None}
    if limits.is_cpu:
        return found | {"note": "a CPU's compiler tells no registers or spills"}
    if compiler is False:
        return found | {"note": "the compiler was not asked"}
    key = f"report of {device.cache_key(step)}"
    if not (stored := cache.read(key)) and monotonic() > deadline:
        return found | {"note": "left out to answer at once; ask again, or give --compiler (compiler=True)"}
    try:
        found |= json.loads(stored) if stored else _report(step, source, device, key)
    except DeviceError as error:  # the rest of the explanation is most wanted where a kernel does not build
        return found | {"note": str(error)}
    if found["registers"] is None:
        return found | {"note": "this compiler tells no registers or spills"}
    return found | {"occupancy": occupancy(step.threads, found["registers"], source.shared_bytes, limits)}


def occupancy(threads: int, registers: int, shared_bytes: int, limits: Limits) -> dict[str, Any] | None:
    """The groups that one of NVIDIA's multiprocessors holds at once, and what keeps it from holding more."""
    if not (known := ARCHITECTURES.get(limits.architecture)):
        return None
    warps, shared_bytes = ceil_div(threads, WARP), shared_bytes + RESERVED_BYTES * (limits.capability >= 80)
    by_registers = _QUARTER_REGISTERS // round_up(max(1, registers) * WARP, _REGISTER_UNIT) * _QUARTERS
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
