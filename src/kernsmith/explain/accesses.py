"""What a kernel does with memory, read from the source that the builder wrote.

That source gives each pointer and value a name of its own, and defines it before it is used. So one pass
follows the elements of each parameter from their loads to their stores.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ..codegen import Source, Step

_NAME = re.compile(r"\b[A-Za-z_]\w*")
_ASSIGNMENT = re.compile(r"(?:([\w ]+\*?) )?(\w+) = (.*);")
_TYPE = r"(?:__\w+ )?(?:const )?[a-z]+(?:64)?(?:_x)?(\d*)\*"
_LOAD = re.compile(rf"(?:\*\({_TYPE}\)\(|vload(\d+)\(0, )(\w+)")
_STORES = (
    re.compile(rf"\*\({_TYPE}\)\((?P<to>\w+).*?\) = (?P<what>.*);"),
    re.compile(r"vstore(\d+)\((?P<what>.*), 0, (?P<to>\w+).*\);"),
    re.compile(r"stream(\d+)\((?P<to>\w+)[^,]*, (?P<what>.*)\);"),
)
_STORE_STARTS = "*(", "vstore", "stream"
_ASM = re.compile(r'asm(?: volatile)?\("([\w.:]*)[^"]*"(.*)\);')
_VOLATILE = re.compile(r"\(volatile [^)]*\)(\w+)\)\[\d\]( = )?")
_ARRAY = re.compile(r" (\w+?)_\d+ = \([^)]*\)\(shared \+ (\d+)\)")
_FUSED = re.compile(r"\S+ \* \S+ \+ \S+")
_ARITHMETIC = re.compile(r" [-+*/] ")
_BARRIER = re.compile(r"__syncthreads\(|bar(?:(?<!\wbar)rier\(|\.sync|rier\.cluster\.wait)")
_SHARED = "shared"


@dataclass
class Access:
    """Of one parameter."""

    reads: bool = False
    writes: bool = False
    lanes: int = 0
    """Real numbers in its widest access."""
    copier: str = ""
    """What takes it to local memory without passing through registers: "TMA" or "cp.async"."""
    copied_bytes: int = 0
    staged: bool = False
    """Its elements pass through local memory as they are."""
    exchanged: bool = False
    """What is computed from them does."""
    hints: dict[str, None] = field(default_factory=dict)

    @property
    def path(self) -> str:
        if self.copier:
            return f"staged in local memory by {self.copier}"
        if self.staged:
            return "staged in local memory"
        if self.reads and self.exchanged:
            return "staged in registers, and results exchanged through local memory"
        ways = ["read through the caches"] * self.reads + ["written from registers"] * self.writes
        return ", and ".join(ways) or "not loaded"


class _Flow(NamedTuple):
    """The memories that a value comes from, and those of which it is an element unchanged."""

    origins: frozenset[str]
    intact: frozenset[str]


class Pattern:
    def __init__(self, step: Step, source: Source) -> None:
        names = [each.name for each in (*step.buffers, *step.maps, *step.tables)]  # type: ignore[attr-defined]
        self.accesses = {name: Access() for name in names}
        self.instructions = Counter[str]()
        """Of inline PTX."""
        self.fused = False
        self.barriers = len(_BARRIER.findall(source.text))
        starts = [(name, int(start)) for name, start in _ARRAY.findall(source.text)]
        ends = [start for _, start in starts[1:]] + [source.shared_bytes]
        self.local_arrays = [(name, end - start) for (name, start), end in zip(starts, ends, strict=False)]
        self._pointers = {name: {name} for name in (*names, _SHARED)}
        self._flows: dict[str, _Flow] = {}
        for line in source.text.partition(f" {step.name}(\n")[2].splitlines():
            self._read(line.strip())
        for table in step.tables:
            self.accesses[table.name].exchanged = False  # it only weighs what is
        for memory in (*step.buffers, *step.tables):
            if memory.constant and self.accesses[memory.name].reads:
                self.accesses[memory.name].hints["read-only"] = None

    def _read(self, line: str) -> None:
        for pointer, stored in _VOLATILE.findall(line) if "volatile " in line else ():
            for access in self._touch(pointer, 1, writes=bool(stored)):
                access.hints["volatile"] = None
        if found := _ASM.fullmatch(line):
            self._instruction(found[1], found[2], line)
        elif line.startswith(_STORE_STARTS):
            if found := next(filter(None, (each.fullmatch(line) for each in _STORES)), None):
                self._store(found, streaming=line.startswith("stream"))
        elif found := _ASSIGNMENT.fullmatch(line):
            self._assign(*found.groups(""))

    def _assign(self, kind: str, name: str, expression: str) -> None:
        if kind.endswith("*"):
            pointed = (self._pointers.get(each, ()) for each in _NAME.findall(expression))
            self._pointers.setdefault(name, set().union(*pointed))
        elif found := _LOAD.match(expression):
            self._touch(found[3], int(found[1] or found[2] or 1), writes=False)
            memories = frozenset(self._pointers.get(found[3], ()))
            self._flows[name] = _Flow(memories, memories)
        elif kind not in ("int", "index", "bool"):
            self.fused |= kind.startswith(("float", "double")) and bool(_FUSED.fullmatch(expression))
            flow = self._flow(expression)
            self._flows[name] = flow._replace(intact=frozenset()) if _ARITHMETIC.search(expression) else flow

    def _store(self, found: re.Match[str], streaming: bool) -> None:
        flow, lanes = self._flow(found["what"]), int(found[1] or 1)
        for access in self._touch(found["to"], lanes, writes=True):
            access.staged |= _SHARED in flow.intact
            if streaming:
                access.hints["streaming stores"] = None
        if _SHARED in self._pointers.get(found["to"], ()):
            for name in flow.origins - {_SHARED}:
                self.accesses[name].exchanged = True
                self.accesses[name].staged |= name in flow.intact

    def _instruction(self, name: str, operands: str, line: str) -> None:
        self.instructions[name] += 1
        flow = self._flow(operands)._replace(intact=frozenset())
        self._flows |= dict.fromkeys(re.findall(r'"[=+]\w"\((\w+)\)', operands), flow)
        pointed = {root for each in _NAME.findall(operands) for root in self._pointers.get(each, ())}
        for access in (self.accesses[root] for root in pointed - {_SHARED}):
            if "prefetch" in name:
                access.hints["prefetched to L2"] = None
            elif ".tensor" in name:
                written = ".global.shared" in name
                access.copier, access.reads, access.writes = "TMA", not written, written
                access.hints |= dict.fromkeys(["multicast"] * ("multicast" in name))
            elif name.startswith("cp.async"):
                access.copier, access.reads = "cp.async", True
                access.copied_bytes = int((re.findall(r"\], (\d+)", line) or [0])[0])
                access.hints["past L1" if ".cg" in name else "through L1"] = None
            elif name.startswith(("ld.", "st.", "red.", "atom.")):
                access.reads |= not name.startswith("st.")
                access.writes |= not name.startswith("ld.")
                access.lanes = max(access.lanes, int((re.findall(r"\.v(\d)", name) or [1])[0]))
                access.hints |= dict.fromkeys(["streaming"] * (".cs" in name))

    def _touch(self, pointer: str, lanes: int, writes: bool) -> list[Access]:
        touched = [self.accesses[name] for name in self._pointers.get(pointer, ()) if name != _SHARED]
        for access in touched:
            access.reads, access.writes = access.reads or not writes, access.writes or writes
            access.lanes = max(access.lanes, lanes)
        return touched

    def _flow(self, expression: str) -> _Flow:
        flows = [self._flows[name] for name in _NAME.findall(expression) if name in self._flows]
        origins = intact = frozenset[str]()
        for flow in flows:
            origins, intact = origins | flow.origins, intact | flow.intact
        return _Flow(origins, intact)
