"""The launch that does a batch of transforms on chip."""

from math import prod
from typing import TYPE_CHECKING

from ...codegen import Step
from ...core.integers import ceil_div, round_up
from ...core.limits import Limits
from ..views import Grid, View
from .config import FftConfig
from .kernel import stockham
from .ports import Port
from .rader import Prime, rader
from .rows import Rows
from .stages import stages_of
from .sweep import Sweep
from .symmetry import Hermitian, Mirrored
from .viewed import on_device

if TYPE_CHECKING:
    from .problem import Fft

_LEAST_PREFETCH = 256
"""Bytes of a group."""


def step_for(problem: "Fft", config: FftConfig, limits: Limits) -> Step:
    work, source, sink, response = problem.work, problem.source, problem.sink, problem.response
    form = work.form
    if form.real and form.way == "there":
        sink = Mirrored(sink, form.lengths, config.RADICES[form.real_axis(config.RADICES) - 1])
    elif form.real and response:
        response = Hermitian(response, form.lengths)
    elif form.real:
        source = Hermitian(source, form.lengths)

    rows = problem.packed_rows
    row_bytes = rows.shape[1] * rows.dtype.itemsize if rows else work.source.points * work.source.itemsize
    prefetching = limits.prefetches and config.ROWS * row_bytes >= _LEAST_PREFETCH * config.CLUSTER
    ahead = prefetching * ceil_div(config.AHEAD << 10, row_bytes)
    packed = View.of("packed", rows, baked=rows.strides) if rows and ahead else None

    def bound(port: Port, name: str, shape: tuple[int, ...], streaming: bool = False) -> Port:
        packed_strides = [prod(shape[axis:]) for axis in range(len(shape) + 1)]
        return on_device(port, name, limits, packed_strides, streaming)

    time, frequency = work.ends
    columns = time.columns, (time if response else frequency).columns
    gathered = config.GATHER * problem.gatherable
    whole_sectors = not ((form.real and not gathered) or work.sink.columns or config.CLUSTER > 1)
    sweep = Sweep.of(form, problem.inverse, stages_of(form, config, columns), config)
    written = (gathered,) if gathered else problem.sink_shape
    memory = Rows(
        source=bound(source, "source", problem.source_shape),
        sink=bound(sink, "target", written, streaming=bool(packed) and whole_sectors),
        response=response and bound(response, "response", ()),
        batch=Grid.of("batch", problem.batch),
        dtype=problem.dtype,
        scale=problem.scale * sweep.gain,
        config=config,
        ahead=ahead if packed else round_up(ahead, config.ROWS),
        packed=packed,
        gathered=gathered,
    )
    groups = ceil_div(problem.count, config.ROWS) * config.CLUSTER
    launch = groups, config.THREADS, config.RESIDENTS, config.CLUSTER
    if config.RADER:
        return Step(rader, (memory, Prime.of(form, problem.inverse, config), columns), *launch)
    return Step(stockham, (memory, sweep, columns), *launch)
