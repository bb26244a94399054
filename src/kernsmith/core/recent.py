"""Collections that threads share, of things that must not pile up."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from threading import RLock
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class Living(Generic[T]):
    """Those of its members that are still in use. Unlike a WeakSet, it may grow while a thread iterates."""

    def __init__(self) -> None:
        self._members: WeakValueDictionary[int, T] = WeakValueDictionary()

    def add(self, member: T) -> None:
        self._members[id(member)] = member

    def discard(self, member: T) -> None:
        self._members.pop(id(member), None)

    def __iter__(self) -> Iterator[T]:
        return (member for each in self._members.valuerefs() if (member := each()) is not None)


class Recent(Generic[T]):
    """Holds the last `count` values asked for, and finds any other that is still in use elsewhere."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._alive: WeakValueDictionary[Hashable, T] = WeakValueDictionary()
        self._held: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = RLock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._alive

    def release(self) -> None:
        """Hold none of them any more."""
        with self._lock:
            held, self._held = self._held, OrderedDict()
        held.clear()  # outside the lock, since a value's end may wait

    def get(
        self, key: Hashable, make: Callable[[], T], worth_holding: Callable[[T], bool] | None = None
    ) -> T:
        value = self._alive.get(key)
        if value is None:
            value = make()  # outside the lock: two threads may both make it, and one result serves both
        with self._lock:
            value = self._alive.setdefault(key, value)
            if worth_holding and not worth_holding(value):
                return value
            self._held[key] = value
            self._held.move_to_end(key)
            if len(self._held) > self._count:
                self._held.popitem(last=False)
        return value
