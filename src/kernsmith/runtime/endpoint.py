"""A device as one end of transfers: memory of each kind, what can reach it, and timed streams."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum
from importlib import import_module
from typing import Self

from ..core.dtypes import HostArray
from .base import Device, Queue, Stopwatch
from .numa import Node


class Kind(Enum):
    DEVICE = "device"
    MANAGED = "managed"
    PINNED = "pinned host"
    PAGEABLE = "pageable host"

    @property
    def on_host(self) -> bool:
        return self in (Kind.PINNED, Kind.PAGEABLE)


class Block:
    """Memory that lasts as long as this object or its `host` array. Its methods return when they are done."""

    def __init__(
        self, kind: Kind, nbytes: int, host: HostArray | None, owner: Endpoint | None = None
    ) -> None:
        self.kind, self.nbytes, self.owner = kind, nbytes, owner
        self.host = host
        """Its bytes, if CPU threads can reach them."""
        self.locked = kind is Kind.PINNED
        """False for pinned memory too, where the system would not lock it."""

    def write(self, offset: int, data: HostArray) -> None:
        self.read(offset, data.nbytes)[:] = data

    def read(self, offset: int, nbytes: int) -> HostArray:
        assert self.host is not None
        return self.host[offset : offset + nbytes]

    def fill(self, word: int) -> None:
        self.read(0, self.nbytes).view("u4").fill(word)

    def settle(self) -> None:
        """Send memory that migrates back to its own device."""


class Stream(ABC):
    """A queue of its own, whose work runs beside that of others."""

    queue: Queue
    stopwatch: Stopwatch

    @abstractmethod
    def run(self, work: Callable[[], object], timed: bool) -> None:
        """Queue `work`, and if it is `timed`, between two readings of the device's clock."""

    def finish(self) -> None:
        self.queue.finish()

    def span(self, origin: Self) -> tuple[float, float]:
        """When finished work began and ended, in seconds after that of a stream of the same device began."""
        start, end = self.stopwatch.readings(origin.stopwatch)
        return start, end

    @abstractmethod
    def copier(self, source: Block, target: Block, offset: int, nbytes: int) -> Callable[[], object]:
        """What queues the driver's copy, within `run`."""


class Endpoint(ABC):
    shares_memory = False
    """Whether the device's memory is the host's."""

    def __init__(self, device: Device) -> None:
        self.device = device

    @staticmethod
    def of(device: Device) -> Endpoint:
        endpoint: Endpoint = import_module(f"{__package__}.{device.limits.backend}.endpoint").make(device)
        return endpoint

    @property
    @abstractmethod
    def pci_address(self) -> str | None: ...

    @property
    def largest_block(self) -> int | None:
        """If there is a limit other than free memory."""
        return None

    @abstractmethod
    def free_bytes(self) -> int: ...

    def lacks(self, kind: Kind) -> str | None:
        """Why there is no such memory here."""
        return None

    @abstractmethod
    def host_reaches(self, kind: Kind) -> bool:
        """Whether CPU threads can work on this device's memory of a kind."""

    @abstractmethod
    def cannot_reach(self, kind: Kind, owner: Self | None, by_kernel: bool) -> str | None:
        """Why this device's kernels, or else its copies, cannot use memory of `owner` or of the host."""

    def cannot_copy(self, source: Kind, target: Kind) -> str | None:
        """Why the driver cannot copy between two kinds that it can reach."""
        return None

    @abstractmethod
    def allocate(self, kind: Kind, nbytes: int, node: Node) -> Block:
        """Device, managed or pinned memory, aligned for any access. What lies on the host lies on `node`."""

    @abstractmethod
    def address(self, block: Block) -> int:
        """For this device's kernels."""

    @abstractmethod
    def stream(self) -> Stream: ...
