"""A device's own clock, which only a queue made for profiling reads."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from ..base import Stopwatch
from .api import cl, reporting
from .queue import OpenCLQueue


class RecordingQueue(OpenCLQueue):
    events: list[Any]

    def queued(self, event: Any) -> None:
        self.events.append(event)
        super().queued(event)


class OpenCLStopwatch(Stopwatch):
    queue: RecordingQueue

    def __init__(self, beside: OpenCLQueue) -> None:
        with reporting():
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            handle = cl.CommandQueue(beside.context.handle, beside.handle.device, profiling)
        self.queue = RecordingQueue(beside.context, handle)
        self.queue.events = []

    def run(self, laps: Sequence[Callable[[], object]]) -> None:
        events = self.queue.events = []
        ends = []
        with reporting():
            for work in laps:
                work()
                ends += events[-1:]
        self._marks = events[:1] + ends

    def readings(self, origin: Self | None = None) -> list[float]:
        with reporting():
            (first, *ends), zero = self._marks, (origin or self)._marks[0]
            ends[-1].wait()
            times = [first.profile.start, *(each.profile.end for each in ends)]
            return [(each - zero.profile.start) / 1e9 for each in times]
