"""The matvec family's parameters, and their defaults."""

from dataclasses import dataclass, replace

from ...core.dtypes import DType
from ...core.integers import ceil_div, ceil_power_of_two, floor_power_of_two
from ...core.limits import Limits
from ..matrix import Form
from ..routine import group_size
from ..tiles import TileConfig
from .bands import Band
from .kernels import Crew, shared_sums

GATHER, TILES, STAGE = METHODS = (0, 1, 2)
MOST_STAGED_DIAGONALS = 160

_SMALL = 1 << 14
"""Elements of a matrix that takes no longer than a second launch."""
_WIDEST_STAGED = 56
"""Wider bands leave room for too few groups, and a gather reads them in pieces that are large enough."""


@dataclass(frozen=True)
class MatvecConfig(TileConfig):
    METHOD: int
    """1 takes tiles. The others use DIMX * DIMY work-items: 0 gathers single sums, and 2 stages a band."""
    LANES: int
    """Work-items that gather one sum."""
    UNROLL: int
    """Terms that each loads before it uses any."""
    ALIGN: int
    """Neighbouring sums down a band's lines that keep to the same line, so that their loads coalesce."""


def band_of(form: Form, threads: int) -> Band:
    return Band(form.below, form.above, True in form.sides, False in form.sides, threads)


def term_count(form: Form, align: int) -> int:
    """The most terms that a gathered sum goes through. With an `align` of 0 that is every diagonal."""
    diagonals = min(form.below, form.lines) + min(form.above, form.length) + (not form.is_strict)
    counts = {True: min(form.length, diagonals), False: min(form.lines, diagonals + align - 1)}
    return max(counts[along] for along in form.sides) if align else diagonals


def crew_for(terms: int, sums: int, lanes: int, most: int, limits: Limits) -> Crew:
    """With so many lanes, or more if the device would be idle, and up to `most` terms at once."""
    threads = group_size(limits)
    if limits.is_cpu:
        return Crew(min(64, threads), 1, 2)
    while most * lanes < terms and sums * lanes < 960 * limits.compute_units:
        lanes *= 2
    lanes = min(lanes, threads)
    share = max(1, ceil_div(terms, lanes))
    return Crew(threads, lanes, ceil_div(share, ceil_div(share, most)))


def default(
    form: Form, dtype: DType, sums: DType, batch: int, by_diagonals: bool, limits: Limits
) -> MatvecConfig:
    """For elements of `dtype`."""
    is_band = form.storage == "band"
    align = min(32, floor_power_of_two(form.breadth // 2)) if is_band and not limits.is_cpu else 1
    terms = term_count(form, 0 if by_diagonals else align)
    most = max(2, min(12, 64 // max(4, sums.itemsize) // len(form.sides)))
    widest = 1 if by_diagonals else 32 if False not in form.sides else 8 if terms > 128 else 4
    crew = crew_for(
        terms, batch * form.shape[0], min(widest, ceil_power_of_two(ceil_div(terms, most))), most, limits
    )
    tile, method = TileConfig(crew.threads, 1, 1, 1, 1, 1), GATHER
    # A CPU gathers without vectors, so it takes tiles for a batch of small matrices too.
    count = form.count * (batch if limits.is_cpu and form.breadth >= 8 else 1)
    if count >= _SMALL and not by_diagonals:
        if not is_band or form.breadth >= (32 if limits.is_cpu else 384):
            tile, method = _tile(form, dtype, sums, batch, limits), TILES
        elif not limits.is_cpu and 4 <= form.below + form.above < _WIDEST_STAGED:
            for threads in (max(1, crew.threads // 2), crew.threads):
                if band_of(form, threads).shared_count * sums.itemsize <= min(limits.shared_bytes, 64 << 10):
                    tile, method = replace(tile, DIMX=threads), STAGE
    return MatvecConfig(**vars(tile), METHOD=method, LANES=crew.lanes, UNROLL=crew.unroll, ALIGN=align)


def _tile(form: Form, dtype: DType, sums: DType, batch: int, limits: Limits) -> TileConfig:
    along, down, is_band = True in form.sides, False in form.sides, form.storage == "band"
    if limits.is_cpu:
        tile = TileConfig.suiting(form, dtype, limits, 64, 4, 8 if down else 4)
        most = 2 if down and form.lines <= 256 else 16  # a cache holds few of the lines of a wide matrix
    else:
        runs = 1 if is_band or dtype.itemsize < max(4, sums.itemsize) else 2
        rows = 2 if form.is_bounded and ((down and not is_band) or dtype.itemsize < 4) else 4
        tile = TileConfig.suiting(form, dtype, limits, 32 if down or form.is_bounded else 256, runs, rows)
        most = 4 if is_band else 16 if down else 1
    while shared_sums(tile, along, down) * sums.itemsize > limits.shared_bytes and tile.threads > 1:
        tile = replace(tile, DIMY=tile.DIMY // 2) if tile.DIMY > 1 else replace(tile, DIMX=tile.DIMX // 2)
    if is_band:
        most = min(most, form.breadth // (4 * tile.step))
    # Taller tiles leave fewer partial sums, as long as there are enough of them to fill the device.
    width = min(tile.width, form.breadth) if limits.is_cpu else tile.width
    steps = min(most, batch * form.count // (tile.step * width * 6 * limits.compute_units))
    if down and not (form.is_bounded or limits.is_cpu):  # equal tiles do best in a single wave
        wave, across = 4 * limits.compute_units, batch * max(1, ceil_div(form.length, tile.width))
        if wave % across < wave // 8 and (single := ceil_div(form.lines, tile.step * (wave // across))) <= 64:
            steps = single
    return replace(tile, STEPS=max(1, min(steps, ceil_div(form.lines, tile.step))))
