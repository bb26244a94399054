"""What kernsmith needs to know about one library's arrays."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..core.dtypes import HostArray
from ..core.inline import Inline
from ..core.layout import Layout
from ..runtime import Queue
from .array import Array
from .host import Host

Allocator: TypeAlias = Callable[[Any, Queue], tuple[Any, int]]
"""Makes an array like a given one, for work on a queue. Returns it with its address."""

INDIRECT = ("indirect", 0)
"""What a probe says of an array that must first be resolved."""


class Recogniser(NamedTuple):
    """The quickest way to handle the arrays {x0}, {x1}, ..., which are expected to have known signatures."""

    test: Inline
    """Whether they have, their alignment apart."""
    address: Inline
    """Of an array {x}."""
    is_default: Inline = Inline("False", {})
    """Whether their library's current stream is known to be the device's default."""
    written: Inline = Inline("", {})
    """What `Kind.written` does to {x}."""
    events: str = ""
    """What `Kind.events` gives for {x}."""


def all_of(test: str, constants: Sequence[dict[str, Any]]) -> Inline:
    """A test of one array {x} for each of the arrays, each with its own constants."""
    tests = [
        test.format(x=f"{{x{i}}}", **{name: f"{{{name}{i}}}" for name in own})
        for i, own in enumerate(constants)
    ]
    named = {f"{name}{i}": value for i, own in enumerate(constants) for name, value in own.items()}
    return Inline(" and ".join(tests), named)


class Kind:
    """The defaults suit NumPy, and whatever else NumPy can make an array of."""

    @staticmethod
    def probe(array: Any) -> tuple[Hashable, int]:
        """A signature, equal only for arrays that a call can treat alike, and the first element's address."""
        return INDIRECT

    def resolve(self, array: Any) -> Any:
        """A Host, or else a device array whose probe is not INDIRECT."""
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask; pass its .filled() or its .data")
        stored = np.asarray(array)
        if stored.dtype.kind in "OSU" and not isinstance(array, np.ndarray):
            raise TypeError(f"expected an array of numbers, not {type(array).__name__}")
        return Host(stored)

    def is_output(self, array: Any) -> bool:
        """Whether writing to what `resolve` returns changes the array itself."""
        return isinstance(array, np.ndarray)

    returns_host = True
    """Whether results that follow a host array of this kind are host arrays. Otherwise they are ks.Arrays."""

    def from_host(self, values: HostArray) -> Any:
        return values

    def wrap(self, array: Any) -> Array:
        """A device array as a ks.Array on the same memory."""
        raise NotImplementedError

    def recogniser(self, arrays: Sequence[Any]) -> Recogniser:
        """For arrays that share a queue."""
        raise NotImplementedError

    def allocator(self, layout: Layout, like: Any) -> Allocator:
        raise NotImplementedError

    def events(self, array: Any) -> list[Any]:
        """Of an array on an OpenCL device."""
        raise NotImplementedError

    written: Callable[[Any], object] | None = None
    """Tells an array's library that it was written in place."""


class DeviceKind(Kind):
    """A kind whose arrays are always on a device."""

    def resolve(self, array: Any) -> Any:
        return array

    def is_output(self, array: Any) -> bool:
        return True


class OwnKind(DeviceKind):
    @staticmethod
    def probe(array: Array) -> tuple[Hashable, int]:
        return array._probed

    def wrap(self, array: Array) -> Array:
        return array

    def recogniser(self, arrays: Sequence[Array]) -> Recogniser:
        constants = [{"kind": type(array), "signature": array._probed[0]} for array in arrays]
        test = all_of("type({x}) is {kind} and {x}._probed[0] == {signature}", constants)
        written = Inline("if {x}._storage.written: {x}._storage.written()", {})
        return Recogniser(test, Inline("{x}._address", {}), written=written, events="{x}._storage.events")

    def allocator(self, layout: Layout, like: Any) -> Allocator:
        def allocate(like: Array, queue: Queue) -> tuple[Array, int]:
            result = Array._allocate(layout, queue)
            return result, result._address

        return allocate

    def events(self, array: Array) -> list[Any]:
        return array._storage.events

    @staticmethod
    def written(array: Array) -> None:
        if array._storage.written:
            array._storage.written()
