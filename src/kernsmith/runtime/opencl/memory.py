"""OpenCL memory, given integer addresses."""

from typing import Any

from ..base import Allocation
from .api import cl

_PARENT = cl.mem_info.ASSOCIATED_MEMOBJECT


class Address(int):
    """A buffer and a byte offset. As an integer it tells alignment and overlap, just as a pointer does."""

    buffer: Any
    offset: int

    def __new__(cls, buffer: Any, offset: int = 0, origin: int | None = None) -> "Address":
        address = int.__new__(cls, (_origin(buffer) if origin is None else origin) + offset)
        address.buffer, address.offset = buffer, offset
        return address

    def __add__(self, nbytes: int) -> "Address":
        return Address(self.buffer, self.offset + nbytes, int(self) - self.offset)


def _origin(buffer: Any) -> int:
    """Buffers are spread so far apart that only those which share memory come near each other."""
    if buffer is None:
        return 0
    if isinstance(buffer, cl.SVMPointer):
        return int(buffer.svm_ptr)
    parent = buffer.get_info(_PARENT)
    if parent is None:
        return int(buffer.int_ptr) << 64
    return _origin(parent) + int(buffer.get_info(cl.mem_info.OFFSET))


class BufferAllocation(Allocation):
    def __init__(self, address: Address) -> None:
        self.address = address
