"""What a transfer is, and TransferBench's letters for its parts."""

from dataclasses import dataclass, field

from ..runtime.endpoint import Kind

MEMORIES = {"G": Kind.DEVICE, "M": Kind.MANAGED, "C": Kind.PINNED, "P": Kind.PINNED, "H": Kind.PAGEABLE}
ABSENT_MEMORIES = {
    "B": "coherent pinned memory, which only AMD's HIP has; C is pinned memory",
    "D": "non-coherent pinned memory, which only AMD's HIP has; C is pinned memory",
    "K": "uncached pinned memory, which only AMD's HIP has; C is pinned memory",
    "F": "fine-grained device memory, which only AMD's HIP has; G is device memory",
    "U": "uncached device memory, which only AMD's HIP has; G is device memory, and H unpinned host memory",
    "S": "storage, which kernsmith does not measure",
}
EXECUTORS = {"G": "kernel", "D": "copy engine", "C": "CPU threads"}
ABSENT_EXECUTORS = {
    "B": "the batched DMA executor, which kernsmith lacks; D is the copy engine",
    "T": "the tensor-mover executor, which kernsmith lacks",
    "F": "the file executor, which kernsmith lacks",
    "I": "a NIC executor, and kernsmith drives no NICs",
    "N": "the nearest-NIC executor, and kernsmith drives no NICs",
}
NODE_MEMORIES = "CBDKH"
"""These are numbered by NUMA node, and the others by device."""

MOST_ENDS = 8
"""Sources of one transfer, and destinations."""
MOST_TRANSFERS = 4096
"""In one test."""
MOST_WORKERS = 1 << 20
MOST_THREADS = 4096
"""CPU sub-executors in one test."""
MOST_TESTS = 100_000
MOST_IN_ALL = 250_000
"""Transfers, over all the tests of a file or a preset."""


@dataclass(frozen=True)
class Place:
    """A memory or an executor."""

    letter: str
    index: int
    rank: int = 0
    part: str = ""
    """An executor's slots and sub-index, as in D0.1."""
    where: str = field(default="", compare=False)
    """Its position in the user's text."""

    def __str__(self) -> str:
        return f"{f'R{self.rank}' if self.rank else ''}{self.letter}{self.index}{self.part}"

    def fault(self, cause: str) -> ValueError:
        return ValueError(f"{self.where}: {cause}" if self.where else cause)


@dataclass(frozen=True)
class Transfer:
    """The executor adds the sources as float32, and writes the sum to every target."""

    sources: tuple[Place, ...]
    executor: Place
    targets: tuple[Place, ...]
    workers: int = 1
    """Sub-executors. 0 asks for a search."""
    nbytes: int = 0
    """0 until the command's size is filled in."""

    @property
    def parts(self) -> tuple[str, str, str]:
        sources, targets = ("".join(map(str, ends)) or "N" for ends in (self.sources, self.targets))
        return sources, str(self.executor), targets

    def __str__(self) -> str:
        return "->".join(self.parts)
