"""ks.Array: device memory and views of it."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..core.dtypes import DType, HostArray, as_dtype
from ..core.errors import DeviceError
from ..core.layout import ALIGNMENT, Layout
from ..runtime import Allocation, Device, Queue
from . import export

_PIECE_BYTES = 1 << 16
"""Reading this much that is not wanted costs about as much as one more transfer."""


@dataclass(eq=False)
class Storage:
    """What an array and its views share."""

    owner: object
    queue: Callable[[], Queue]
    """Finds the queue on which the memory is used."""
    writable: bool = True
    events: list[Any] = field(default_factory=list)
    """The OpenCL work that is pending on it, shared with PyOpenCL's views."""
    written: Callable[[], object] | None = None
    """Tells the owner of a write."""

    def hold_owner(self) -> None:
        """Outlast the work queued on this memory. Its owner would reuse it in the order of another stream."""
        weakref.finalize(self, self.queue().hold, self.owner).atexit = False


class Array:
    """A strided array on a device. It is storage and views; `ks.asarray` and `ks.empty` make one."""

    def __init__(self, storage: Storage, address: int, layout: Layout) -> None:
        self._storage, self._address, self._layout = storage, address, layout
        flags = layout.conj, layout.neg, storage.writable
        described = layout.shape, layout.strides, layout.dtype, address % ALIGNMENT, flags
        self._probed: tuple[Any, int] = (type(self), type(storage.queue), storage.queue, *described), address

    @classmethod
    def _allocate(cls, layout: Layout, queue: Queue) -> Self:
        queue.refuse_capture("allocate a ks.Array; pass one as out=")
        allocation = queue.allocate(layout.nbytes)
        return cls(Storage(allocation, queue), allocation.address, layout)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._layout.byte_strides

    @property
    def ndim(self) -> int:
        return self._layout.ndim

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def device(self) -> Device:
        return self._storage.queue().context.device

    @property
    def T(self) -> Array:
        return self._viewed(lambda ghost: ghost.T)

    def __len__(self) -> int:
        return len(self._layout.ghost())

    def __bool__(self) -> bool:
        raise TypeError("a ks.Array has no truth value; test its .size, or its .numpy()")

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"ks.Array(shape={self.shape}, dtype={self.dtype}, device={self.device.id})"

    def __getitem__(self, key: Any) -> Array:
        """A view, by NumPy's basic indexing."""
        keys = [_basic_index(each) for each in (key if isinstance(key, tuple) else (key,))]
        # With an ellipsis NumPy returns a view even of one element, where it would otherwise read it.
        return self._viewed(lambda ghost: ghost[tuple(keys) if ... in keys else (*keys, ...)])

    def transpose(self, *axes: int | Sequence[int]) -> Array:
        """A view with the axes in another order. `ks.transpose` moves the data instead."""
        return self._viewed(lambda ghost: ghost.transpose(*axes))

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        """A view. Where the strides allow none, this raises; reshape `ks.copy(array)` instead."""
        try:
            return self._viewed(lambda ghost: ghost.reshape(*shape, copy=False))
        except ValueError as error:
            if "copy" not in str(error):
                raise
            raise ValueError(
                f"the strides {self.strides} allow no such view; reshape ks.copy(array)"
            ) from None

    def view(self, dtype: Any) -> Array:
        """The same bytes as another type."""
        self._require_plain("viewed as another type")
        return self._viewed(lambda ghost: ghost.view(as_dtype(dtype)))

    def numpy(self) -> HostArray:
        """A C-contiguous copy on the host, once the work queued on this array is done."""
        queue = self._storage.queue()
        queue.refuse_capture("read an array back to the host")
        queue.wait_for(self._storage.events)
        result = np.empty(self.shape, self.dtype)
        if self.size:
            self._download(queue, result)
        return self._layout.signed(result)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a ks.Array cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def to_pyopencl(self) -> Any:
        """A PyOpenCL array that shares this one's memory, queue and events."""
        if self.device.limits.backend != "opencl":
            raise DeviceError(f"this array is on {self.device}, which PyOpenCL cannot reach")
        self._require_plain("exported")
        return export.to_pyopencl(self._address, self._layout, self._storage.queue(), self._storage.events)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device.limits.backend != "cuda":
            raise AttributeError(f"an array on {self.device} has no __cuda_array_interface__")
        self._require_plain("exported")
        return export.cuda_interface(
            self._address, self._layout, self._storage.queue(), self._storage.writable
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return export.dlpack_device(self.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        here = self.__dlpack_device__()
        wanted = here if dl_device is None else (int(dl_device[0]), dl_device[1])
        if wanted == export.HOST and (copy or (copy is None and here != export.HOST)):
            values = self.numpy()
            layout = Layout.contiguous(self.dtype, self.shape)
            return export.copied(export.capsule(values.ctypes.data, layout, export.HOST, values, max_version))
        if wanted != here:
            raise BufferError(f"a ks.Array on {self.device} is exported there, or as a copy on the host")
        self._require_plain("exported")
        if copy:
            return export.copied(self._duplicate().__dlpack__(stream=stream, max_version=max_version))
        queue = self._storage.queue()
        queue.wait_for(self._storage.events)
        return export.to_dlpack(
            self, self._address, self._layout, queue, stream, max_version, self._storage.writable
        )

    def _duplicate(self) -> Array:
        """A copy with the same strides."""
        queue, span = self._storage.queue(), self._layout.span
        queue.refuse_capture("allocate a ks.Array")
        allocation = queue.allocate(len(span))
        queue.wait_for(self._storage.events)
        if span:
            queue.copy(self._address + span.start, allocation.address, len(span))
        return Array(Storage(allocation, queue), allocation.address + -span.start, self._layout)

    def _settled(self) -> Array:
        """This array, moved off a queue that is only lent, so that it can outlive the call."""
        storage = self._storage
        if (queue := storage.queue()).lasting is queue:
            return self
        queue.lasting.follow(queue)
        settled = replace(storage, queue=queue.lasting)
        if isinstance(storage.owner, Allocation):
            storage.owner.queue = queue.lasting
        else:
            settled.hold_owner()
        return Array(settled, self._address, self._layout)

    def _viewed(self, take: Callable[[HostArray], HostArray]) -> Array:
        layout = self._layout.like_ghost(take(self._layout.ghost()))
        return Array(self._storage, self._address + layout.offset, replace(layout, offset=0))

    def _require_plain(self, action: str) -> None:
        if self._layout.conj or self._layout.neg:
            raise BufferError(f"a lazily conjugated or negated array cannot be {action}; take ks.copy of it")

    def _download(self, queue: Queue, into: HostArray) -> None:
        """Read the bytes that the elements span, or each half on its own if those are mostly gaps."""
        layout, span = self._layout, self._layout.span
        if layout.geometry == Layout.contiguous(self.dtype, self.shape).geometry:
            queue.scatter(self._address, into)
        elif len(span) <= max(4 * self.nbytes, _PIECE_BYTES):
            data = np.empty(len(span), np.uint8)
            queue.download(self._address + span.start, data)
            into[...] = layout.view(data, -span.start)
        else:
            axis = max(range(self.ndim), key=lambda axis: abs(layout.geometry[2][axis]))
            for half in (slice(self.shape[axis] // 2), slice(self.shape[axis] // 2, None)):
                key = (*[slice(None)] * axis, half)
                self[key]._download(queue, into[key])


def _basic_index(key: Any) -> Any:
    if key is None or key is ... or isinstance(key, slice):
        return key
    if isinstance(key, int | np.integer) and not isinstance(key, bool):
        return operator.index(key)
    raise IndexError(f"a ks.Array is indexed by integers, slices, None and ..., not by {type(key).__name__}")
