"""The host's NUMA nodes: their cores and free memory, and binding threads and pages to them."""

import ctypes
import mmap
import os
import platform
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..core.dtypes import HostArray

T = TypeVar("T")

_SYSTEM_CALLS = {
    "x86_64": {"mbind": 237, "set_mempolicy": 238},
    "aarch64": {"mbind": 235, "set_mempolicy": 237},
    "ppc64le": {"mbind": 259, "set_mempolicy": 261},
}
"""The C library wraps neither, and libnuma is often not installed."""
_MPOL_BIND = 2
_NODES = Path("/sys/devices/system/node")


@dataclass(frozen=True)
class Node:
    number: int
    cores: frozenset[int]
    """Those that this process may use."""

    def thread(self) -> ThreadPoolExecutor:
        """One thread that runs on this node's cores."""
        return ThreadPoolExecutor(1, initializer=self._enter)

    def placing(self, allocate: Callable[[], T]) -> T:
        """Call in a thread whose new pages, a driver's included, come from this node."""
        with self.thread() as thread:
            thread.submit(self._policy, "set_mempolicy")
            return thread.submit(allocate).result()

    @property
    def binds(self) -> bool:
        """Whether the system lets memory be bound. If not, pages still go where they are first touched."""
        return self.placing(lambda: self._policy("set_mempolicy"))

    def pages(self, nbytes: int) -> HostArray:
        """Pageable bytes that start at a page, and are already in this node's memory."""
        private = {} if sys.platform == "win32" else {"flags": mmap.MAP_PRIVATE}
        region = mmap.mmap(-1, nbytes, **private)
        with suppress(AttributeError, OSError):
            region.madvise(mmap.MADV_HUGEPAGE)
        array = np.frombuffer(region, np.uint8)
        self._policy("mbind", array.ctypes.data, nbytes)
        self.placing(lambda: array[:: mmap.PAGESIZE].fill(0))
        return array

    def free_bytes(self) -> int | None:
        """With the file cache, which gives way."""
        return _kilobytes(_NODES / f"node{self.number}/meminfo", r"MemFree|ctive\(file\)|SReclaimable")

    def _enter(self) -> None:
        if self.cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, self.cores)

    def _policy(self, call: str, *region: int) -> bool:
        if sys.platform != "linux" or platform.machine() not in _SYSTEM_CALLS:
            return False
        mask = np.zeros(self.number // 64 + 1, np.uint64)
        mask[-1] = 1 << self.number % 64
        number, bits = _SYSTEM_CALLS[platform.machine()][call], 64 * mask.size + 1
        words = number, *region, _MPOL_BIND, mask.ctypes.data, bits, 0
        return not ctypes.CDLL(None).syscall(*map(ctypes.c_ulong, words))


def nodes() -> dict[int, Node]:
    """A system that does not tell has one."""
    affinity = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))
    usable, found = frozenset(affinity(0)), {}
    for folder in _NODES.glob("node[0-9]*"):
        cores = {int(core.name[3:]) for core in folder.glob("cpu[0-9]*")}
        found[int(folder.name[4:])] = usable & cores
    if not any(found.values()):
        found = {0: usable}
    return {number: Node(number, found[number]) for number in sorted(found)}


def node_of(pci_address: str) -> int | None:
    with suppress(OSError, ValueError):
        number = int(Path("/sys/bus/pci/devices", pci_address.lower(), "numa_node").read_text())
        return number if number >= 0 else None
    return None


def free_host_bytes() -> int:
    """Within a container's limit, and with the file cache, which gives way."""
    free, group = _kilobytes(Path("/proc/meminfo"), "MemAvailable"), Path("/sys/fs/cgroup")
    if free is None:
        return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE if hasattr(os, "sysconf") else sys.maxsize
    with suppress(OSError, ValueError):  # no limit is spelled "max"
        limit, used = (int((group / f"memory.{name}").read_text()) for name in ("max", "current"))
        cached = re.findall(r"active_file (\d+)", (group / "memory.stat").read_text())
        free = min(free, limit - used + sum(map(int, cached)))
    return free


def lock(array: HostArray) -> bool:
    """Keep pages in memory until they are unmapped, if this user may lock so many."""
    if sys.platform == "win32":
        return False
    return not ctypes.CDLL(None).mlock(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes))


def _kilobytes(path: Path, names: str) -> int | None:
    """The bytes in the named lines of a meminfo file."""
    with suppress(OSError):
        return 1024 * sum(map(int, re.findall(rf"(?:{names}):\s+(\d+) kB", path.read_text()))) or None
    return None
