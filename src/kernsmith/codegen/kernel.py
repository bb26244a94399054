"""The builder that a kernel's generator receives: its threads, control flow, variables and shared memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy

from ..core.dtypes import DType, is_complex, real_part
from ..core.integers import round_up
from ..core.layout import ALIGNMENT
from .dialects import Space
from .indices import Index, Int, Truth
from .listing import Listing
from .memory import Memory
from .values import Number, Real, Value, define, from_parts, parts, spell


class Kernel:
    """Groups and their threads are numbered along one axis, so no grid limit cuts a problem short."""

    def __init__(self, listing: Listing, threads: int, cluster: int = 1) -> None:
        self._listing = listing
        self.limits = listing.dialect.limits
        self.threads = threads
        self.shared_bytes = 0
        self.group: Index = Int(listing.define("index", listing.dialect.group, "group"))
        self.rank = self.let(self.group % cluster, "rank")
        """Groups in a cluster run together, and reach each other's shared memory. This is its place there."""
        self.thread: Index = 0 if threads == 1 else self.let(Int(listing.dialect.thread, threads), "thread")

    def in_groups_of(self, threads: int) -> "Kernel":
        """As if its groups were smaller, for a routine with no barrier and no shared memory."""
        if threads == self.threads:
            return self
        k = copy(self)
        k.group = self.let(self.group * (self.threads // threads) + self.thread // threads, "subgroup")
        k.threads, k.thread = threads, self.let(self.thread % threads, "member")
        return k

    def let(self, index: Index, name: str) -> Index:
        """Give an integer a name in the source."""
        if isinstance(index, int):
            return index
        return Int(self._listing.define(index.type, index.code, name), index.limit, index.low)

    def variable(self, dtype: DType, name: str, lanes: int = 1) -> Number:
        """A number that starts as zero and may be assigned to."""
        real = real_part(dtype)
        return from_parts([define(spell(0, real), real, lanes, name) for _ in range(1 + is_complex(dtype))])

    def variables(self, numbers: Sequence[Number], name: str) -> list[Number]:
        """Copies that may be assigned to."""

        def copied(part: Real) -> Real:
            return define(part.code, part.dtype, part.lanes, name) if isinstance(part, Value) else part

        return [from_parts([copied(part) for part in parts(number)]) for number in numbers]

    def assign(self, variables: Iterable[Number], numbers: Iterable[Number]) -> None:
        for variable, number in zip(variables, numbers, strict=True):
            for target, part in zip(parts(variable), parts(number), strict=True):
                if isinstance(target, Value):
                    self._listing.line(f"{target} = {spell(part, target.dtype)};")

    def shared(self, dtype: DType, count: int, name: str) -> Memory:
        """An array that the threads of a group share."""
        pointer_type = Memory(name, dtype, "shared").type
        name = self._listing.define(pointer_type, f"({pointer_type})(shared + {self.shared_bytes})", name)
        self.shared_bytes += round_up(count * dtype.itemsize, ALIGNMENT)
        return Memory(name, dtype, "shared")

    def private(self, dtype: DType, count: int, name: str) -> Memory:
        """An array of a thread's own, for where it needs a run-time index."""
        name, element = self._listing.name(name), self._listing.dialect.type(real_part(dtype))
        self._listing.line(
            f"{element} {name}[{count * (1 + is_complex(dtype))}] __attribute__((aligned({ALIGNMENT})));"
        )
        return Memory(name, dtype, "private")

    def barrier(self, space: Space = "shared") -> None:
        """Wait for the group's other threads. "global" orders their accesses to the call's arrays too."""
        if self.threads > 1:
            self._listing.line(self._listing.dialect.barriers[space] + ";")

    def meet(self, ordering: bool = True) -> None:
        """A barrier for the whole cluster. It is cheaper without `ordering` the stores before it."""
        self._listing.line(self._listing.dialect.meet(ordering) + ";")

    def when(self, truth: Truth) -> AbstractContextManager[None]:
        return (
            nullcontext()
            if truth is True
            else self._listing.block(f"if ({truth if truth is not False else 0})")
        )

    def either(self, truth: Truth) -> Iterator[bool]:
        """Write the body of a `for` twice: with True for where `truth` holds, with False for elsewhere."""
        if isinstance(truth, bool):
            yield truth
            return
        with self.when(truth):
            yield True
        with self._listing.block("else"):
            yield False

    def only_if(self, truth: Truth, produce: Callable[[], Sequence[Number]]) -> list[Number]:
        """Variables that hold what `produce` computes where `truth` holds, and zeros elsewhere."""
        if truth is True:
            return list(produce())
        listing, start, declarations = self._listing, len(self._listing.lines), []

        def escape(part: Real) -> Real:
            if not isinstance(part, Value):
                return part
            name = listing.name("kept")
            declarations.append(f"{listing.dialect.type(part.dtype, part.lanes)} {name} = 0;")
            listing.line(f"{name} = {part};")
            return Value(name, part.dtype, part.lanes)

        with self.when(truth):
            numbers = [from_parts([escape(part) for part in parts(number)]) for number in produce()]
        listing.line(" ".join(declarations), start)
        return numbers

    def loop(
        self, start: Index, stop: Index, step: int = 1, unroll: int = 1, name: str = "i"
    ) -> Iterator[Int]:
        """Write the body of a `for` once, to run for each of range(start, stop, step). start >= 0."""
        counter = Int(self._listing.name(name), stop if isinstance(stop, int) and stop > 0 else None)
        self._listing.line(f"#pragma unroll {unroll}")
        head = f"for ({counter.type} {counter} = {start}; {counter} < {stop}; {counter} += {step})"
        with self._listing.block(head):
            yield counter

    def deal(self, count: int, most: int, looped: int = 1) -> Iterator[list[Index]]:
        """Deal range(count) out to the threads, and yield the items that this one should work on together.

        Up to `most` items a thread come at once, so that their loads overlap; the last may then lie past
        the end, which `item < count` tells. More than that come `looped` at a time, in a loop on the device.
        """
        if count <= most * self.threads:
            yield [self.let(self.thread + first, "item") for first in range(0, count, self.threads)]
        else:
            step = self.threads * looped
            for item in self.loop(self.thread, count, step, name="item"):
                yield [item + first for first in range(0, step, self.threads)]
