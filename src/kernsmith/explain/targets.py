"""Devices that take a plan but run nothing: GPUs that are not here, and doubles of those that are."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, NamedTuple, NoReturn

from ..codegen import Step
from ..core.errors import DeviceError
from ..core.limits import Limits
from ..kernels.occupancy import RESERVED_BYTES
from ..runtime import Allocation, Context, Device, Launch, Queue
from ..runtime.base import open_contexts


class Architecture(NamedTuple):
    """NVIDIA's limits for one multiprocessor, and the card that stands for the architecture."""

    threads: int
    groups: int
    shared_kib: int
    card: str
    multiprocessors: int
    memory_gib: int


ARCHITECTURES = {
    "sm_75": Architecture(1024, 16, 64, "Tesla T4", 40, 16),
    "sm_80": Architecture(2048, 32, 164, "NVIDIA A100-SXM4-80GB", 108, 80),
    "sm_86": Architecture(1536, 16, 100, "NVIDIA GeForce RTX 3090", 82, 24),
    "sm_89": Architecture(1536, 24, 100, "NVIDIA GeForce RTX 4090", 128, 24),
    "sm_90": Architecture(2048, 32, 228, "NVIDIA H100 80GB HBM3", 132, 80),
    "sm_100": Architecture(2048, 32, 228, "NVIDIA B200", 148, 180),
    "sm_120": Architecture(1536, 24, 100, "NVIDIA GeForce RTX 5090", 170, 32),
}


@dataclass(frozen=True, repr=False)
class AbsentDevice(Device):
    real: Device | None = None
    """The device that it is the double of."""

    def _open(self) -> Queue:
        return _Queue(_Context(self))


@cache
def absent(target: str) -> AbsentDevice:
    """As in "sm_90a", or "opencl:sm_90" for that GPU through OpenCL."""
    backend, _, name = str(target).strip().lower().rpartition(":")
    name = name.removesuffix("a")
    if name not in ARCHITECTURES or backend not in ("", "cuda", "opencl"):
        raise ValueError(
            f"unknown target {target!r}; choose one of {', '.join(ARCHITECTURES)}, "
            'with "opencl:" before it for that back end'
        )
    known = ARCHITECTURES[name]
    if backend == "opencl":
        limits = Limits("opencl", name, known.multiprocessors, 1024, (48 << 10) - 16)
    else:
        shared_bytes = (known.shared_kib << 10) - RESERVED_BYTES * (name != "sm_75")
        limits = Limits("cuda", name, known.multiprocessors, 1024, shared_bytes)
    identifier, memory = f"{limits.backend}:{name}", known.memory_gib << 30
    return AbsentDevice(identifier, known.card, "NVIDIA", "gpu", name, "", memory, limits)


def double_of(device: Device) -> AbsentDevice:
    """It gets the same configs and steps, without the time that compiling and filling tables take."""
    return AbsentDevice(**{each.name: getattr(device, each.name) for each in fields(Device)}, real=device)


def present(device: Device) -> Device | None:
    return device.real if isinstance(device, AbsentDevice) else device


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise DeviceError("this device can only be planned for")


class _Context(Context):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        open_contexts.discard(self)  # it holds nothing to wait for, and nothing that a fork would break

    def prepare(self, steps: Sequence[Step], slots: int, queue: Queue) -> list[Launch]:
        return [_refuse] * len(steps)

    def tables_of(self, steps: Sequence[Step], queue: Queue) -> set[Allocation]:
        return set()

    _compile = _load = _constant = _launcher = synchronize = release_memory = _refuse


class _Queue(Queue):
    handle = 0

    def __init__(self, context: Context) -> None:
        self.context = context

    allocate = upload = download = copy = follow = finish = time = _refuse
