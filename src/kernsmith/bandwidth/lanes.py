"""Executors. A lane is a launch, a queue of copies or a crew of threads, and runs beside others."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from time import perf_counter
from typing import TypeAlias

import numpy as np

from ..codegen import Buffer
from ..core.dtypes import HostArray
from ..kernels.transfer import FILL_WORD, TransferStep, share
from ..runtime.endpoint import Block, Endpoint, Stream
from ..runtime.numa import Node
from .buffers import Buffers
from .method import Method
from .transfers import Transfer

Span: TypeAlias = tuple[float, float]

_CACHED_FLOATS = 1 << 16
"""A thread's sum stays in its cache between the sources and the targets."""


def extent(spans: Sequence[Span]) -> Span:
    return min(start for start, _ in spans), max(end for _, end in spans)


class Lane(ABC):
    members: Sequence[int]
    """The positions of its transfers in the test."""

    @abstractmethod
    def start(self) -> None:
        """Without waiting."""

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def span(self) -> Span:
        """Of the last run, on a clock that the lanes of one executor share."""

    def seconds(self, span: Span) -> list[float]:
        """Of each member."""
        return [span[1] - span[0]] * len(self.members)

    def checksums(self) -> Mapping[int, int]:
        return {}

    def reset(self) -> None:  # noqa: B027
        """Forget the checksums."""

    @abstractmethod
    def close(self) -> None:
        """Afterwards nothing touches the test's memory."""


class Crew(Lane):
    """CPU threads on one node. NumPy's loops do the work, and hold no lock meanwhile."""

    def __init__(
        self, position: int, transfer: Transfer, buffers: Buffers, method: Method, node: Node
    ) -> None:
        self.members, launching = [position], method.launching
        sources, targets = (
            [block.host[method.offset :].view("f4") for block in blocks if block.host is not None]
            for blocks in (buffers.sources, buffers.targets)
        )
        self._work = []
        for worker in range(transfer.workers):
            part = slice(*share(transfer.nbytes // 4, transfer.workers, launching.granule, worker))
            if part.start < part.stop:
                ends = [each[part] for each in sources], [each[part] for each in targets]
                self._work.append((node.thread(), partial(self._run, *ends, launching.repeats)))
        self._runs: list[Future[tuple[Span, int]]] = []

    def start(self) -> None:
        self._runs = [thread.submit(work) for thread, work in self._work]

    def wait(self) -> None:
        for run in self._runs:
            run.result()

    def span(self) -> Span:
        return extent([run.result()[0] for run in self._runs])

    def checksums(self) -> Mapping[int, int]:
        return {self.members[0]: sum(run.result()[1] for run in self._runs)}

    def close(self) -> None:
        for thread, _ in self._work:
            thread.shutdown()

    @staticmethod
    def _run(sources: list[HostArray], targets: list[HostArray], repeats: int) -> tuple[Span, int]:
        start = perf_counter()
        checksum = sum(_move(sources, targets) for _ in range(repeats))
        return (start, perf_counter()), checksum


def _move(sources: list[HostArray], targets: list[HostArray]) -> int:
    """Read each source once and write each target once. Without targets, return the checksum."""
    if not targets:
        return sum(int(source.view("u4").sum(dtype="u4")) for source in sources)
    if not sources:
        for target in targets:
            target.view("u1").fill(FILL_WORD & 0xFF)
        return 0
    step = len(sources[0]) if len(sources) <= 2 and len(targets) == 1 else _CACHED_FLOATS
    with np.errstate(all="ignore"):
        for start in range(0, len(sources[0]), step):
            total, *terms = (source[start : start + step] for source in sources)
            parts = [target[start : start + step] for target in targets]
            for term in terms:
                total = np.add(total, term, out=parts[0])
            for part in parts[bool(terms) :]:
                np.copyto(part, total)
    return 0


class Queued(Lane):
    """Work on a stream. It is timed by events since those of `origin`, or without one by the host's clock."""

    def __init__(
        self,
        members: Sequence[int],
        stream: Stream,
        work: Callable[[], object],
        origin: Stream | None,
        alone: bool,
    ) -> None:
        self.members, self._stream, self._work, self._origin = members, stream, work, origin
        # To be timed by the host beside other lanes, it needs a thread that waits for nothing else.
        self._thread = None if origin or alone else ThreadPoolExecutor(1)
        self._began = self._ended = 0.0

    def start(self) -> None:
        if self._thread:
            self._run = self._thread.submit(self._whole)
        else:
            self._queue()

    def wait(self) -> None:
        if self._thread:
            self._run.result()
        else:
            self._finish()

    def span(self) -> Span:
        return self._stream.span(self._origin) if self._origin else (self._began, self._ended)

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()
        self._finish()

    def _whole(self) -> None:
        self._queue()
        self._finish()

    def _queue(self) -> None:
        self._began = perf_counter()
        self._stream.run(self._work, self._origin is not None)

    def _finish(self) -> None:
        self._stream.finish()
        self._ended = perf_counter()


def copies(stream: Stream, transfer: Transfer, buffers: Buffers, method: Method) -> Callable[[], object]:
    """The work of a copy engine: to each target in turn."""
    copiers = [
        stream.copier(buffers.sources[0], each, method.offset, transfer.nbytes) for each in buffers.targets
    ]
    if len(copiers) == method.launching.repeats == 1:
        return copiers[0]
    return lambda: [copy() for _ in range(method.launching.repeats) for copy in copiers]


class Launched(Queued):
    """One launch of the transfer kernel."""

    def __init__(
        self,
        members: Sequence[int],
        stream: Stream,
        origin: Stream | None,
        alone: bool,
        plan: TransferStep,
        buffers: Sequence[Buffers],
        endpoint: Endpoint,
        allocate: Callable[[int], Block],
    ) -> None:
        self._plan, queue = plan, stream.queue
        self._extras = {extra.name: allocate(extra.layout.nbytes) for extra in plan.extras}
        blocks = [block for each in buffers for block in each.sources + each.targets]
        addresses = [endpoint.address(block) for block in (*blocks, *self._extras.values())]
        (launch,) = queue.context.prepare([plan.step], len(addresses), queue)
        super().__init__(members, stream, partial(launch, queue, addresses, ()), origin, alone)

    def seconds(self, span: Span) -> list[float]:
        if not self._plan.stamps:
            return super().seconds(span)
        stamps = self._read(self._plan.stamps).reshape(-1, 2)
        return [int(stamps[part, 1].max() - stamps[part, 0].min()) / 1e9 for part in self._plan.blocks]

    def checksums(self) -> Mapping[int, int]:
        if not self._plan.checksums:
            return {}
        sums = self._read(self._plan.checksums)
        return {i: int(sums[part].sum()) for i, part in zip(self.members, self._plan.blocks, strict=True)}

    def reset(self) -> None:
        if self._plan.checksums:
            self._extras[self._plan.checksums.name].fill(0xDEADBEEF)

    def _read(self, buffer: Buffer) -> HostArray:
        return self._extras[buffer.name].read(0, buffer.layout.nbytes).view(buffer.dtype)
