"""What a back end provides. An address is an integer on both."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from threading import Lock, RLock
from typing import Any, Self, TypeAlias

import numpy as np

from ..codegen import Source, Step, Table
from ..core import cache
from ..core.dtypes import HostArray
from ..core.errors import DeviceError, OutOfMemoryError
from ..core.host import is_packed, packed
from ..core.limits import Limits
from ..core.recent import Living, Recent

Launch: TypeAlias = Callable[[Any, list[int], Sequence[complex]], None]
"""Queues work, given a queue, the address in each slot, and the call's scalars."""

POOL_SHARE = 8
"""A memory pool keeps at most an eighth of the device's memory for reuse."""

LARGE_TABLE = 1 << 18
DOCK_BYTES = 4 << 20
_LOAD = "load a new kernel; make the plan first, with ks.plan"

open_contexts: Living[Context] = Living()
_default_queues: dict[Device, Queue] = {}
_opening = RLock()
_inherited: list[Context] = []
os.register_at_fork(after_in_child=lambda: _inherited.extend(open_contexts))


def refuse_forked() -> None:
    """Drivers do not survive a fork: CUDA fails in the child, and PoCL hangs."""
    if _inherited:
        raise DeviceError('this process was forked after a device was opened; use the start method "spawn"')


def compiler_options(backend: str, architecture: str) -> list[str]:
    if backend != "cuda":
        return ["-w"]
    target = "sm_90a" if architecture == "sm_90" else architecture
    return [f"-arch={target}", "-minimal", "-no-cache", "-w", "--ptxas-options=-v"]


@dataclass(frozen=True, repr=False)
class Device(ABC):
    id: str
    name: str
    vendor: str
    type: str
    """"gpu", "cpu" or "accelerator"."""
    architecture: str
    driver: str
    memory: int
    limits: Limits

    @cached_property
    def queue(self) -> Queue:
        """Where work goes unless the caller has a queue."""
        with _opening:
            if self not in _default_queues:
                _default_queues[self] = self._open()
            return _default_queues[self]

    @abstractmethod
    def _open(self) -> Queue: ...

    def cache_key(self, step: Step) -> str:
        return f"kernel {self.name} {self.driver} {self.limits} {step.key(self.limits)}"

    def compile_ahead(self, step: Step) -> None:
        """Put a kernel in the disk cache, for another process to load."""
        self.queue.context.prepare([step], 1, self.queue)

    def restricted(self, **limits: Any) -> Self:
        """This device as if its limits were these, to try out the kernels that a smaller one would get."""
        return replace(self, name=f"restricted {self.name}", limits=replace(self.limits, **limits))

    def __repr__(self) -> str:
        return f"<Device {self.id}: {self.name}>"

    def __str__(self) -> str:
        return f"{self.id} ({self.name})"


class Allocation:
    """Device memory, freed in its queue's order when the last reference to this object goes."""

    address: int
    queue: Queue
    nbytes: int
    """Only of a table."""


class Context(ABC):
    """A device's address space, with the kernels and tables that are loaded into it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._programs: Recent[Any] = Recent(512)
        self._tables: Recent[Allocation] = Recent(512)
        self.docking = Lock()
        open_contexts.add(self)

    @cached_property
    def dock(self) -> HostArray:
        """Bytes through which a small call's host arrays travel together. Its user holds `docking`."""
        return np.empty(DOCK_BYTES, np.uint8)

    def prepare(self, steps: Sequence[Step], slots: int, queue: Queue) -> list[Launch]:
        """Launchers for steps whose calls will bring so many addresses."""
        limits = self.device.limits
        missing = {key: step for step in steps if (key := step.key(limits)) not in self._programs}
        if missing:
            queue.refuse_capture(_LOAD)
        if len(missing) > 1:
            with ThreadPoolExecutor() as pool:
                list(pool.map(self._program, missing.values()))
        return [
            self._launcher(
                step, self._program(step), [self._table(each, queue) for each in step.tables], slots
            )
            for step in steps
        ]

    def chain(self, launches: Sequence[Launch]) -> Launch:
        """One after another."""

        def launch_all(queue: Queue, addresses: list[int], scalars: Sequence[complex]) -> None:
            for launch in launches:
                launch(queue, addresses, scalars)

        return launches[0] if len(launches) == 1 else launch_all

    def with_scratch(self, launch: Launch, nbytes: int) -> Launch:
        """Each call takes so many bytes from its queue's pool, as its last address."""

        def lending(queue: Queue, addresses: list[int], scalars: Sequence[complex]) -> None:
            scratch = queue.allocate(nbytes)
            launch(queue, [*addresses, scratch.address], scalars)

        return lending

    def tables_of(self, steps: Sequence[Step], queue: Queue) -> set[Allocation]:
        """A large table stays on the device only while it is held."""
        return {self._table(table, queue) for step in steps for table in step.tables}

    def _program(self, step: Step) -> Any:
        return self._programs.get(step.key(self.device.limits), partial(self._build, step))

    def _build(self, step: Step) -> Any:
        device = self.device
        key = device.cache_key(step)
        if stored := cache.read(key):
            try:
                return self._load(step, stored)
            except DeviceError:
                pass  # a driver may refuse another build's binary without changing its version
        program, binary = self._compile(step, step.source(device.limits))
        cache.write(key, binary)
        return program

    def _table(self, table: Table, queue: Queue) -> Allocation:
        def make() -> Allocation:
            queue.refuse_capture(_LOAD)
            data = table.compute(*table.inputs).reshape(-1).view(np.uint8)
            made = self._constant(data)
            made.nbytes = data.nbytes
            return made

        return self._tables.get((table.compute, table.inputs), make, lambda made: made.nbytes <= LARGE_TABLE)

    def out_of_memory(self, needed: int, free: str) -> OutOfMemoryError:
        return OutOfMemoryError(f"{self.device} is out of memory: {needed:,} bytes are needed, and {free}")

    @abstractmethod
    def _compile(self, step: Step, source: Source) -> tuple[Any, bytes]:
        """A loaded program, and the bytes from which `_load` makes it again."""

    @abstractmethod
    def _load(self, step: Step, binary: bytes) -> Any: ...

    @abstractmethod
    def _constant(self, data: HostArray) -> Allocation:
        """Bytes that any queue may read at once, and that outlive the work queued on them."""

    @abstractmethod
    def _launcher(self, step: Step, program: Any, tables: list[Allocation], slots: int) -> Launch: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def release_memory(self) -> None: ...


class Queue(ABC):
    """Runs work in order: a CUDA stream or an OpenCL command queue. Host data is a flat array of bytes."""

    context: Context
    handle: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Queue) and (self.context, self.handle) == (other.context, other.handle)

    def __hash__(self) -> int:
        return hash(self.handle)

    def __call__(self) -> Queue:
        """A queue can stand where a function that finds the current queue is expected."""
        return self

    @property
    def lasting(self) -> Queue:
        """This queue, or if it is only lent for one call, the one that takes over its arrays afterwards."""
        return self

    @abstractmethod
    def allocate(self, nbytes: int) -> Allocation: ...

    @abstractmethod
    def upload(self, data: HostArray) -> Allocation:
        """A copy of the bytes as they are now."""

    @abstractmethod
    def download(self, address: int, into: HostArray) -> None:
        """Wait for the queue, then read."""

    @abstractmethod
    def copy(self, source: int, target: int, nbytes: int) -> None:
        """The driver's own copy, against which kernels are measured."""

    def gather(self, array: HostArray) -> Allocation:
        """`upload` for an array of any strides and byte order. Its elements arrive packed, in C order."""
        return self.upload(packed(array))

    def scatter(self, address: int, into: HostArray) -> None:
        """The way back."""
        landed = into if is_packed(into) else np.empty(into.shape, into.dtype.newbyteorder("="))
        self.download(address, packed(landed))
        if landed is not into:
            into[...] = landed

    def exchange(self, sent: int, work: Callable[[int, int], object], received: range) -> None:
        """Send the first bytes of the context's dock, queue work on them, and wait for some back.

        The work is told the dock's address for its inputs, and that for its outputs.
        """
        dock = self.context.dock
        block = self.upload(dock[: max(sent, received.stop)])
        work(block.address, block.address)
        if received:
            self.download(block.address + received.start, dock[received.start : received.stop])

    def borrow(self, address: int, nbytes: int, owner: object) -> Allocation | None:
        """The host's own bytes as device memory, if the two are one. `download` makes writes visible."""
        return None

    def settle(self) -> None:
        """Wait for the work of a call that has failed, without hiding its error behind another."""
        if not self.capturing:
            with suppress(DeviceError):
                self.finish()

    @abstractmethod
    def follow(self, other: Any) -> None:
        """Start later work only after what is now on another queue of this context."""

    def wait_for(self, events: list[Any]) -> None:  # noqa: B027
        """Start later work only after a PyOpenCL array's events."""

    def report_to(self, events: list[Any]) -> None:  # noqa: B027
        """Add the end of the work queued so far to a PyOpenCL array's events."""

    def hold(self, owner: object) -> None:
        """Keep `owner` alive until the work queued so far is done."""
        self.finish()

    @property
    def capturing(self) -> bool:
        """Whether work queued here goes into a CUDA graph."""
        return False

    def refuse_capture(self, action: str) -> None:
        if self.capturing:
            raise DeviceError(f"while a CUDA graph is being captured, kernsmith cannot {action}")

    @abstractmethod
    def finish(self) -> None: ...

    @abstractmethod
    def time(self, work: Callable[[], object], repeats: int) -> float:
        """Seconds for each of so many back-to-back calls of `work`, which must use this queue."""

    def stopwatch(self, laps: int = 1) -> Stopwatch:
        raise DeviceError(f"{self.context.device} has no clock")


class Stopwatch(ABC):
    """The device's own clock, read before a fixed number of pieces of work and after each."""

    queue: Queue
    """Where the work must go. It need not be the queue that made the stopwatch."""
    delays = False
    """Whether a reading is a command of its own, which holds up the next piece."""

    @abstractmethod
    def run(self, laps: Sequence[Callable[[], object]]) -> None:
        """Queue the pieces, without waiting for them."""

    @abstractmethod
    def readings(self, origin: Self | None = None) -> list[float]:
        """Wait for the last run. In seconds since its start, or since that of another on the same device."""
