"""The most that a device can do: move bytes, and multiply and add."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Array, asarray, empty
from ..codegen import Buffer, Kernel, Size, Step, fma, pack, unpack
from ..core.dtypes import DType, float32
from ..core.layout import Layout
from ..linalg import copy
from ..plans import plan
from ..runtime import Queue, race

_CHAINS = 12
"""Independent sums in a work-item: enough to hide an FMA's latency, and few enough for 16 registers."""
_ROUNDS = 8192


def copiers(queue: Queue, source: Array, target: Array) -> dict[str, Callable[[], object]]:
    """The driver's copy and kernsmith's. The faster sets the ceiling."""
    ours = plan(copy, source, target)
    return {
        "driver": partial(queue.copy, source._address, target._address, source.nbytes),
        "kernel": partial(ours, source, target),
    }


def multiply_add(k: Kernel, values: Buffer, results: Buffer, rounds: Size) -> None:
    lanes = k.limits.lanes(values.dtype)
    factor, *starts = (pack(values.load(chain * lanes, lanes)) for chain in range(_CHAINS + 1))
    sums = k.variables(starts, "sum")
    for _ in k.loop(0, rounds, unroll=16):
        k.assign(sums, [fma(total, factor, factor) for total in sums])
    for total in sums[1:]:
        k.assign(sums[:1], [fma(total, 1.0, sums[0])])
    results.store((k.group * k.threads + k.thread) * lanes, unpack(sums[0], lanes))


def idle(k: Kernel, sink: Buffer, rounds: Size) -> None:
    value = k.variables([sink[0]], "value")
    for _ in k.loop(0, rounds):
        k.assign(value, [fma(value[0], 0.5, 1.0)])
    sink[0] = value[0]


def idler(queue: Queue, rounds: int) -> Callable[[Queue], None]:
    """Keeps one work-item busy for some nanoseconds a round, on any queue of this one's context."""
    sink = queue.upload(np.zeros(4, np.uint8))
    arguments = Buffer.of("sink", Layout.contiguous(float32, (1,))), Size("rounds", rounds)
    (launch,) = queue.context.prepare([Step(idle, arguments, 1, 1)], 1, queue)
    return lambda on: launch(on, [sink.address], ())


def flops_ceiling(queue: Queue, dtype: DType) -> float:
    """Operations a second of the ordinary FMA units, in float32 or float64."""
    limits = queue.context.device.limits
    lanes, threads = limits.lanes(dtype), 1 if limits.is_cpu else min(256, limits.max_threads)
    groups = limits.compute_units * (256 if limits.is_cpu else 16)
    arrays = (
        asarray(np.linspace(0.1, 0.9, (_CHAINS + 1) * lanes, dtype=dtype)),
        empty(groups * threads * lanes, dtype),
    )
    buffers = (
        Buffer.of(name, replace(array._layout, slot=slot))
        for slot, (name, array) in enumerate(zip(("values", "results"), arrays, strict=True))
    )
    (launch,) = queue.context.prepare(
        [Step(multiply_add, (*buffers, Size("rounds", _ROUNDS)), groups, threads)], 2, queue
    )
    seconds = race(
        queue, {"fma": partial(launch, queue, [array._address for array in arrays], ())}, rounds=9
    )["fma"]
    return 2 * _CHAINS * _ROUNDS * groups * threads * lanes / seconds
