"""The matvec family's parameters, and their defaults."""

from dataclasses import dataclass, replace

from ...core.dtypes import DType
from ...core.integers import ceil_div, ceil_power_of_two, floor_power_of_two
from ...core.limits import Limits
from ..matrix import Form
from ..routine import group_size
from ..tiles import TileConfig
from .kernels import Crew, shared_sums

UNROLLS = (1, 2, 3, 4, 6, 8, 12)

_NARROWEST_TILED_BAND = 384
_SMALLEST_TILED = 1 << 14
"""Elements of a matrix."""


@dataclass(frozen=True)
class MatvecConfig(TileConfig):
    TILED: int
    """Whether groups take tiles. Otherwise they gather single sums, with DIMX * DIMY work-items."""
    LANES: int
    """Work-items that share a sum."""
    UNROLL: int
    """Terms that each loads before it uses any."""
    ALIGN: int
    """Neighbouring sums down a band's lines that keep to the same line, so that their loads coalesce."""


def term_count(form: Form, along: bool, align: int) -> int:
    """The most terms that a sum goes through. With an `align` of 0 that is every diagonal."""
    extent, diagonals = (
        form.length if along else form.lines,
        min(form.below, form.lines) + min(form.above, form.length) + 1,
    )
    return min(extent, diagonals + (0 if along else align - 1)) if align else diagonals


def crew_for(terms: int, sums: int, adjacent: bool, limits: Limits) -> Crew:
    threads = group_size(limits)
    if limits.is_cpu:
        return Crew(min(64, threads), 1, 2)
    lanes = min(ceil_power_of_two(ceil_div(terms, 8)), 32 if adjacent else 8)
    while lanes < threads and 8 * lanes < terms and sums * lanes < 1024 * limits.compute_units:
        lanes *= 2
    lanes = min(lanes, threads)
    return Crew(threads, lanes, next(each for each in UNROLLS if each >= min(8, ceil_div(terms, lanes))))


def default(
    form: Form, dtype: DType, sums: DType, batch: int, by_diagonals: bool, limits: Limits
) -> MatvecConfig:
    """For elements of `dtype`."""
    along, down = not form.transposed, form.transposed or form.is_mirrored
    tile = TileConfig.suiting(form, dtype, limits, 64 if limits.is_cpu else 32, 2, 4)
    while shared_sums(tile, along, down) * sums.itemsize > limits.shared_bytes and tile.threads > 1:
        tile = replace(tile, DIMY=tile.DIMY // 2) if tile.DIMY > 1 else replace(tile, DIMX=tile.DIMX // 2)
    # Taller tiles leave fewer partial sums, as long as there are enough of them to fill the device.
    steps = batch * form.count // (tile.step * tile.width * 8 * limits.compute_units)
    most = 32 if limits.is_cpu else 4 if down else 2
    tile = replace(tile, STEPS=min(most, floor_power_of_two(steps), ceil_div(max(1, form.lines), tile.step)))
    narrowest = 64 if limits.is_cpu else _NARROWEST_TILED_BAND
    narrow = form.storage == "band" and (by_diagonals or form.breadth < narrowest)
    tiled = form.count >= _SMALLEST_TILED and not narrow

    align = 1 if limits.is_cpu or form.storage != "band" else min(32, floor_power_of_two(form.breadth // 3))
    terms = term_count(form, along, 0 if by_diagonals else align)
    crew = crew_for(terms, batch * form.shape[0], along and not by_diagonals, limits)
    if not tiled:
        tile = TileConfig(crew.threads, 1, 1, 1, 1, 1)
    return MatvecConfig(**vars(tile), TILED=int(tiled), LANES=crew.lanes, UNROLL=crew.unroll, ALIGN=align)
