"""An operation bound to the signatures of its device arrays. A warm call only fills in their addresses."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from ..arrays import Array, Mirror, kind_of
from ..core.errors import ConfigError, DeviceError
from ..core.layout import ALIGNMENT, Layout
from ..core.overlap import overlap
from ..database import Answer
from ..kernels.copy import Copy
from ..kernels.family import Arena, Config, Problem, Settings
from ..runtime import Queue, chosen_queue
from .operation import Operation
from .scalars import array_names
from .schedule import Schedule
from .shortcut import Shortcut
from .tree import choose, resolve


def lead_of(arrays: Sequence[Any], has_output: bool) -> int:
    """Which operand gives the queue, and the result's kind: the output, else the first that is no upload."""
    order = [len(arrays) - 1] * has_output + list(range(len(arrays)))
    return next((index for index in order if not isinstance(arrays[index], Mirror)), 0)


def queue_for(own: Queue) -> Queue:
    """The queue that the caller chose with ks.device, if it can do the work, and else an array's own."""
    chosen = chosen_queue.get()
    return chosen if chosen is not None and chosen.context is own.context else own


class Binding:
    """It holds no reference to any array."""

    def __init__(
        self, operation: Operation, options: tuple[Any, ...], arrays: Sequence[Any], settings: Settings | None
    ) -> None:
        self.operation, self.options, self.settings = operation, options, settings
        self.kinds = [kind_of(array) for array in arrays]
        wrapped = [kind.wrap(array) for kind, array in zip(self.kinds, arrays, strict=True)]
        self._has_output = operation.has_output(arrays)
        self.lead = lead_of(arrays, self._has_output)
        self.own_queue = wrapped[self.lead]._storage.queue
        self._queues = list(dict.fromkeys(array._storage.queue for array in wrapped))
        self.context = self.own_queue().context
        self.layouts = self._check(wrapped)

        target, first_output = self.layouts[-1], operation.inputs
        self.has_events = self.context.device.limits.backend == "opencl" and bool(target.size)
        self._written = [
            (slot, written)
            for slot, kind in enumerate(self.kinds)
            if slot >= first_output and (written := kind.written)
        ]
        self.allocate = (
            None if self._has_output else self.kinds[self.lead].allocator(target, arrays[self.lead])
        )
        self.reaches = [
            (each.slot, output.slot, each.span.start - output.span.stop, each.span.stop - output.span.start)
            for output in self.layouts[first_output : len(arrays)]
            for each in self.layouts[: output.slot]
            if each.size and output.size
        ]
        """The distances from an operand to an output between which their bytes may meet."""
        self.problem: Problem[Any] | None = operation.pose(*self.layouts, *options) if target.size else None
        self._answer: Answer[Any] = (
            choose(self.problem, self.context.device, settings) if self.problem else Answer(Config(), None)
        )
        self.config: Config = self._answer.config
        self.table_bytes = 0
        self._schedule_sparing = cache(self._make_schedule)
        self._schedule_at = lru_cache(maxsize=64)(self._find_schedule)
        alone = len(self._queues) == len(set(self.kinds)) == 1
        is_planar = operation.outputs > 1 and not operation.updates
        self.shortcut = Shortcut(self, arrays) if alone and not is_planar else None

    def run(self, arrays: Sequence[Any], addresses: list[int], scalars: Sequence[Any]) -> Any:
        """After what is pending on any operand's own queue or events, and before what comes there next."""
        if self.shortcut and (result := self.shortcut.attempt(self.options, arrays, scalars)) is not None:
            return result
        scalars, queue, kinds = self.check_scalars(scalars), queue_for(own := self.own_queue()), self.kinds
        if self.allocate:
            result, address = self.allocate(arrays[self.lead], queue)
            arrays, addresses, kinds = [*arrays, result], [*addresses, address], [*kinds, kinds[self.lead]]
        launch = self.schedule(addresses).launch
        others = (
            () if len(self._queues) == 1 and queue is own else {find() for find in self._queues} - {queue}
        )
        ordered = arrays if self.has_events else ()
        event_lists = [kinds[slot].events(array) for slot, array in enumerate(ordered)]

        for other in others:
            if not queue.capturing:
                other.refuse_capture("put the work on another stream; make the call inside ks.device(stream)")
            queue.follow(other)
        if event_lists:
            queue.wait_for([event for events in event_lists for event in events])
        launch(queue, addresses, scalars)
        for events in event_lists:
            queue.report_to(events)
        for other in others:
            other.follow(queue)
        for slot, written in self._written:
            written(arrays[slot])
        return arrays[-1]

    def check_scalars(self, scalars: Sequence[Any]) -> Sequence[complex]:
        return self.operation.check_scalars(scalars, self.layouts[-1].dtype, self._has_output)

    def numbers(self, scalars: Sequence[Any]) -> Sequence[complex] | None:
        """The checked scalars, or None if one is an array, which takes another binding."""
        return None if array_names(self.operation, scalars) else self.check_scalars(scalars)

    def schedule(self, addresses: Sequence[int] | None) -> Schedule:
        """For arrays at these addresses, or with None for arrays that lie apart."""
        near = []
        for slot, output, low, high in self.reaches if addresses else ():
            if low < (distance := addresses[output] - addresses[slot]) < high:  # type: ignore[index]
                near.append((slot, output, distance))
        return self._schedule_at(tuple(near))

    def _check(self, arrays: Sequence[Array]) -> list[Layout]:
        """The layouts of the inputs and the output."""
        operation, names, device = self.operation, self.operation.operands, self.context.device
        layouts = []
        for slot, (name, array) in enumerate(zip(names, arrays, strict=False)):
            if array._storage.queue().context is not self.context:
                lead = f"{names[self.lead]} is on {device}"
                where = f"on {array.device}" if array.device != device else "in another OpenCL context"
                raise DeviceError(
                    f"{lead}, but {name} is {where}; kernsmith does not move arrays between them"
                )
            layouts.append(replace(array._layout, slot=slot, phase=array._address % ALIGNMENT))
            layouts[-1].require_aligned(name)
        dtype, shape = operation.outcome(layouts, self.options)
        if self._has_output:
            for layout in layouts[operation.inputs :]:
                writable = arrays[layout.slot]._storage.writable
                operation.check_output(layout.slot, layout, writable, dtype, shape)
        else:
            layouts.append(Layout.contiguous(dtype, shape, slot=len(layouts)))
        for layout in layouts:
            device.limits.require(layout.dtype)
        return layouts

    def _find_schedule(self, near: tuple[tuple[int, int, int], ...]) -> Schedule:
        """Given the operands that lie near an output, and how far before it they start."""
        spared, in_place, names = set[int](), False, self.operation.operands
        for slot, output, distance in near:
            if distance == 0 and self.problem and self.problem.in_place(slot, output):
                in_place = True
            elif overlap(self.layouts[slot], self.layouts[output], distance):
                if slot >= self.operation.inputs:
                    raise ValueError(f"{names[slot]} overlaps {names[output]}")
                spared.add(slot)
        return self._schedule_sparing(tuple(sorted(spared)), in_place)

    def _make_schedule(self, spared: tuple[int, ...], in_place: bool) -> Schedule:
        """The inputs in the `spared` slots overlap the output, so they are first copied to scratch."""
        arena, layouts = Arena(), list(self.layouts)
        work: list[tuple[Problem[Any], Answer[Any]]] = []
        for slot in spared:
            distinct = layouts[slot].distinct()
            spare = arena.take(distinct.dtype, distinct.shape)
            copy, layouts[slot] = Copy.of(distinct, spare), spare.broadcast(layouts[slot].shape)
            work.append((copy, choose(copy, self.context.device)))
        problem, answer, settings = self.problem, self._answer, self.settings
        if spared:
            problem = self.operation.pose(*layouts, *self.options)
            answer = choose(problem, self.context.device, settings := self._fitting(problem))
        if problem and self.operation.partial and not self._has_output:
            zeros = Copy.zeros(layouts[-1])
            work.append((zeros, choose(zeros, self.context.device)))
        if problem:
            work.append((problem.overwriting() if in_place else problem, answer))
        schedule = Schedule(work, len(layouts), queue_for(self.own_queue()), arena, settings)
        self.table_bytes = max(self.table_bytes, schedule.table_bytes)
        return schedule

    def _fitting(self, problem: Problem[Any]) -> Settings | None:
        """The caller's settings, unless sparing an input has changed the problem so that they are illegal."""
        device = self.context.device
        try:
            resolve(problem, choose(problem, device, self.settings), device, Arena(), self.settings)
        except ConfigError:
            return None
        return self.settings
