"""Devices, queues, memory and compiled kernels. A back end is imported when it is first needed."""

from .base import Allocation, Context, Device, Launch, Queue, Stopwatch
from .selection import (
    chosen_queue,
    current_device,
    current_queue,
    device,
    devices,
    release_memory,
    synchronize,
)
from .timing import Samples, race

__all__ = [
    "Allocation",
    "Context",
    "Device",
    "Launch",
    "Queue",
    "Samples",
    "Stopwatch",
    "chosen_queue",
    "current_device",
    "current_queue",
    "device",
    "devices",
    "race",
    "release_memory",
    "synchronize",
]
