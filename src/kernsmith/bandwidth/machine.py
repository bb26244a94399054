"""The devices and NUMA nodes that transfers name, and whether a test can run on them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from ..codegen.clock import has_clock
from ..runtime import Device, numa
from ..runtime.endpoint import Block, Endpoint, Kind
from ..runtime.selection import backend_devices, current_device
from .transfers import (
    ABSENT_EXECUTORS,
    ABSENT_MEMORIES,
    MEMORIES,
    MOST_THREADS,
    NODE_MEMORIES,
    Place,
    Transfer,
)

GUARD_BYTES = 256
"""After each buffer's data, where nothing may be written."""


def block_bytes(transfer: Transfer, offset: int) -> int:
    return offset + transfer.nbytes + GUARD_BYTES


class Machine:
    """Devices are looked for only once something needs them."""

    def __init__(self, devices: Sequence[Device] = ()) -> None:
        self._devices = devices
        self.nodes = numa.nodes()
        self.notes: dict[str, None] = {}
        """What a reader of the figures should know, in order and once each."""
        self._free: dict[str, int] = {}
        self._possible: set[tuple[Place, Place]] = set()

    @cached_property
    def endpoints(self) -> list[Endpoint]:
        """The device in use is G0. The others are its like: a GPU that two drivers offer counts once."""
        if self._devices:
            return [Endpoint.of(device) for device in self._devices]
        first = current_device()
        others = [
            each
            for each in backend_devices(first.limits.backend)
            if each.id != first.id
            and each.type == first.type
            and (each.type == "cpu" or each.driver == first.driver)
        ]
        return [Endpoint.of(device) for device in (first, *others)]

    @property
    def has_clocks(self) -> bool:
        """Whether a kernel can read the time on every device."""
        return all(has_clock(each.device.limits) for each in self.endpoints)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def census(self, letter: str, executes: bool) -> Sequence[int]:
        if executes and letter == "C":
            return [number for number, node in self.nodes.items() if node.cores]
        if letter in (ABSENT_EXECUTORS if executes else "S"):
            return ()
        return list(self.nodes) if letter in NODE_MEMORIES and not executes else range(len(self.endpoints))

    def units(self, executor: Place) -> int:
        if executor.letter == "C":
            return len(self.nodes[executor.index].cores)
        return self.endpoints[executor.index].device.limits.compute_units

    def nearest(self, index: int) -> numa.Node:
        """To a device; the first, if the system does not tell."""
        address = self.endpoints[index].pci_address
        number = numa.node_of(address) if address else None
        return self.nodes[number if number in self.nodes else min(self.nodes)]

    def node_of(self, memory: Place) -> numa.Node:
        return self.nodes[memory.index] if memory.letter in NODE_MEMORIES else self.nearest(memory.index)

    def allocate(self, memory: Place, executor: Place, nbytes: int) -> Block:
        kind, node = MEMORIES[memory.letter], self.node_of(memory)
        if kind.on_host and len(self.nodes) > 1 and not node.binds:
            self.note(
                f"the system will not bind memory to NUMA node {node.number}; it is only first touched there"
            )
        if kind is Kind.PAGEABLE:
            return Block(kind, nbytes, node.pages(nbytes))
        block = self._provider(memory, executor).allocate(kind, nbytes, node)
        if kind is Kind.PINNED and not block.locked:
            self.note("pinned memory is resident but not locked, since it is more than `ulimit -l` allows")
        return block

    def check(self, transfers: Sequence[Transfer], offset: int) -> None:
        """Raise unless these can run together."""
        for transfer in transfers:
            self.check_route(transfer)
        first = transfers[0].executor
        if any(not each.workers for each in transfers):
            for each in transfers:
                if each.workers or each.executor.letter != "G":
                    cause = "0 sub-executors asks for a search, so every transfer needs 0 and a G executor"
                    raise each.executor.fault(cause)
        if sum(each.workers for each in transfers if each.executor.letter == "C") > MOST_THREADS:
            raise first.fault(f"the test has more than the limit of {MOST_THREADS:,} CPU threads")
        needs = sum((self.needs(each, offset) for each in transfers), Counter[str]())
        for transfer in transfers:
            for memory in transfer.sources + transfer.targets:
                for supply in self._supplies(memory):
                    if (need := needs[supply]) > (free := self._free[supply]):
                        raise memory.fault(
                            f"the test needs {need:,} bytes on {supply}, and {free:,} are free"
                        )
                self._check_block(memory, transfer.executor, block_bytes(transfer, offset))

    def needs(self, transfer: Transfer, offset: int) -> Counter[str]:
        """Bytes from each supply of memory."""
        uses = Counter(name for end in transfer.sources + transfer.targets for name in self._supplies(end))
        return Counter({name: count * block_bytes(transfer, offset) for name, count in uses.items()})

    def check_route(self, transfer: Transfer) -> None:
        """Raise unless the transfer's executor and memories exist, and the one can reach the others."""
        executor, ends = transfer.executor, transfer.sources + transfer.targets
        if not ends:
            raise executor.fault(f"{transfer} has neither a source nor a destination")
        for memory in ends:
            if (executor, memory) not in self._possible:
                self.check_place(executor, executes=True)
                self.check_place(memory, executes=False)
                if reason := self._obstacle(executor, memory):
                    raise memory.fault(f"{executor} cannot reach {memory}: {reason}")
                self._possible.add((executor, memory))
        if executor.letter == "D":
            if len(transfer.sources) != 1 or not transfer.targets:
                raise executor.fault(f"{transfer}: a copy engine needs exactly one source, and a destination")
            for target in transfer.targets:
                kinds = MEMORIES[transfer.sources[0].letter], MEMORIES[target.letter]
                if reason := self.endpoints[executor.index].cannot_copy(*kinds):
                    raise executor.fault(f"{executor} cannot run {transfer}: {reason}")

    def check_place(self, place: Place, executes: bool) -> None:
        if absent := (ABSENT_EXECUTORS if executes else ABSENT_MEMORIES).get(place.letter):
            raise place.fault(f"{place} is {absent}")
        if place.rank:
            raise place.fault(f"{place} is on rank {place.rank}, but kernsmith runs on one node, which is R0")
        if place.part:
            raise place.fault(f"{place} chooses a chiplet, an engine or a slot, which CUDA and OpenCL cannot")
        if place.index not in (present := self.census(place.letter, executes)):
            listed = ", ".join(f"{place.letter}{index}" for index in present)
            raise place.fault(f"there is no {'executor' if executes else 'memory'} {place}, only {listed}")
        if place.letter == "M" and (reason := self.endpoints[place.index].lacks(Kind.MANAGED)):
            raise place.fault(f"{place} is managed memory, but {reason}")

    def _obstacle(self, executor: Place, memory: Place) -> str | None:
        kind = MEMORIES[memory.letter]
        owner = None if kind.on_host else self.endpoints[memory.index]
        if executor.letter != "C":
            return self.endpoints[executor.index].cannot_reach(kind, owner, executor.letter == "G")
        return (
            f"CPU threads cannot use its {kind.value} memory"
            if owner and not owner.host_reaches(kind)
            else None
        )

    def _provider(self, memory: Place, executor: Place) -> Endpoint:
        """Memory is pinned by the driver of the device that will use it."""
        if not MEMORIES[memory.letter].on_host:
            return self.endpoints[memory.index]
        return self.endpoints[0 if executor.letter == "C" else executor.index]

    def _check_block(self, memory: Place, executor: Place, nbytes: int) -> None:
        concerned = [] if memory.letter == "H" else [self._provider(memory, executor)]
        for endpoint in concerned + ([] if executor.letter == "C" else [self.endpoints[executor.index]]):
            if (most := endpoint.largest_block) and nbytes > most:
                raise memory.fault(
                    f"{memory} needs {nbytes:,} bytes, and {endpoint.device} takes {most:,} at once"
                )

    def _supplies(self, memory: Place) -> Iterator[str]:
        """The names of the supplies that it draws on. Each is asked once how much is free."""
        supplies = {}
        owner = None if MEMORIES[memory.letter].on_host else self.endpoints[memory.index]
        if owner:
            supplies[f"G{memory.index}"] = owner.free_bytes
        if not owner or owner.shares_memory:
            supplies["the host"] = numa.free_host_bytes
            if len(self.nodes) > 1:
                node = self.node_of(memory)
                supplies[f"NUMA node {node.number}"] = lambda: node.free_bytes() or 0
        for name, ask in supplies.items():
            if name not in self._free:
                self._free[name] = ask()
            yield name
