"""Linear convolution as a filter: of the whole padded signal, or of its blocks by overlap-save."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from heapq import nsmallest
from itertools import product
from math import log2, prod
from typing import Any

from ...core.dtypes import DType
from ...core.integers import ceil_div, smooth_from
from ...core.layout import Layout
from ...core.limits import Limits
from ..composite import Composite
from ..family import Arena, Config, Problem, Settings
from . import passes
from .config import MOST_DIMENSIONS
from .ports import Axis, Bounded, Late, Port, Stored, padded
from .problem import Fft
from .radices import effort

_BLOCKS = tuple(1 << power for power in range(4, 21))


@dataclass(frozen=True)
class ConvolutionConfig(Config):
    BLOCK: tuple[int, ...] = ()
    """The length of the transforms along each axis. Where it is short of the whole, blocks overlap."""


@dataclass(frozen=True)
class Convolution(Composite[ConvolutionConfig]):
    """Along the last axes, on which the sink begins at `starts` of the full result. The others broadcast."""

    signal: Stored
    taps: Stored
    sink: Stored
    starts: tuple[int, ...]
    dtype: DType
    real: bool

    @property
    def flops(self) -> float:
        size = self.sink.planes[0].size
        return (5 if self.real else 10) * size * log2(max(2, prod(self._extents(self.sink))))

    @property
    def traffic(self) -> int:
        return sum(plane.nbytes for port in (self.signal, self.taps, self.sink) for plane in port.planes)

    def propose(self, limits: Limits, given: Settings) -> ConvolutionConfig:
        ndim, choices = len(self.starts), []
        tried = 8 if ndim < 3 else 3 if ndim < 5 else 0  # blocks for each axis; every combination is weighed
        for whole, taps in zip(self._wholes, self._extents(self.taps), strict=True):
            smooth = nsmallest(12, smooth_from(ceil_div(whole, 2), (3, 5, 7)))
            single = min((2 * half for half in smooth), key=lambda length: length * (20 + effort(length)))
            blocks = [block for block in _BLOCKS if 1.3 * taps <= block < whole]
            choices.append([single if whole > 1 else 1, *blocks[:tried]])
        cheapest = min(product(*choices), key=lambda block: self._cost(block, limits))
        return ConvolutionConfig(cheapest).updated(given)

    def constrain(self, config: ConvolutionConfig, limits: Limits) -> None:
        taps = self._extents(self.taps)
        config.require(len(config.BLOCK) == len(taps), f"BLOCK has a length for each of the {len(taps)} axes")
        bounds = zip(taps, config.BLOCK, self._wholes, strict=True)
        config.require(
            all(least <= block <= 4 * whole + 64 for least, block, whole in bounds),
            f"BLOCK is at least the shorter operand's extents, {taps}, and not far past the result's",
        )

    def lower(self, config: ConvolutionConfig, limits: Limits, arena: Arena) -> Iterator[Problem[Any]]:
        block, ndim, taps = config.BLOCK, len(self.starts), self._extents(self.taps)
        own_batch = self.taps.planes[0].shape[:-ndim]
        first, kind = len(own_batch), "real" if self.real else "complex"
        half = (*block[:-1], block[-1] // 2 + 1 if self.real else block[-1])
        if prod((*own_batch, *half)) * self.dtype.itemsize > passes.MOST_SCRATCH and prod(own_batch) > 1:
            for part in self._halves():
                with arena.lending():
                    yield from part.lower(config, limits, arena)
            return
        spectrum = arena.take(self.dtype, (*own_batch, *half))
        transform = Fft(
            padded(self.taps, taps, block),
            Stored.of(spectrum),
            self.dtype,
            kind,
            scale=1 / prod(block),
            filled=taps,
        )
        yield transform.over((*own_batch, *block), range(first, first + ndim))
        yield self._filtering(block, kind, spectrum)

    def _filtering(self, block: tuple[int, ...], kind: str, spectrum: Layout) -> Fft:
        """Each block of the signal is one transform of a batch. `spectrum` is that of the taps."""
        ndim = len(block)
        batch, half = self.sink.planes[0].shape[:-ndim], spectrum.shape[-ndim:]
        first = len(batch)
        counts, hops, skips = zip(*self._tilings(block), strict=True)
        extents, results = self._extents(self.signal), self._extents(self.sink)
        axes = [
            *map(Axis, range(first)),
            *(Axis(first + i, counts[i], Late(hops[i])) for i in range(ndim)),
            *(Axis(first + i, block[i]) for i in range(ndim)),
        ]
        signal = Stored(tuple(plane.broadcast((*batch, *extents)) for plane in self.signal.planes))
        source: Port = Bounded(signal, tuple(map(Late, extents)), tuple(0 if hop else None for hop in hops))
        source = source.reindexed(
            axes, [0] * first + [Late(start - skip) for start, skip in zip(self.starts, skips, strict=True)]
        )
        sink = Bounded(self.sink, tuple(map(Late, results))).reindexed(
            axes, [0] * first + [Late(-skip) for skip in skips]
        )
        shape = (*batch, *counts, *block)
        response = spectrum.with_axes([*spectrum.axes[:first], *[(1, 0)] * ndim, *spectrum.axes[first:]])
        filtering = Fft(
            source,
            Bounded(sink, (), tuple(map(Late, skips))),
            self.dtype,
            kind,
            response=Stored.of(response.broadcast((*batch, *counts, *half)), constant=True),
            filled=tuple(
                length if hop else min(length, extent)
                for length, hop, extent in zip(block, hops, extents, strict=True)
            ),
        )
        return filtering.over(shape, range(len(shape) - ndim, len(shape)))

    def _halves(self) -> Iterator["Convolution"]:
        """Along the first axis on which the taps differ."""
        axis, count = next(each for each in enumerate(self.taps.planes[0].shape) if each[1] > 1)

        def part(port: Stored, start: int, size: int) -> Stored:
            shape = port.planes[0].shape
            axes = [Axis(i, size if i == axis else None) for i in range(len(shape))]
            return port if shape[axis] == 1 else port.reindexed(axes, [0] * axis + [start])

        for cut in ((0, count // 2), (count // 2, count - count // 2)):
            signal, taps, sink = (part(port, *cut) for port in (self.signal, self.taps, self.sink))
            yield replace(self, signal=signal, taps=taps, sink=sink)

    @property
    def _wholes(self) -> list[int]:
        """The least lengths at which one circular convolution serves: what wraps around is cut off anyway."""
        sizes = zip(*map(self._extents, (self.signal, self.taps, self.sink)), self.starts, strict=True)
        return [
            max(signal, taps, start + count, signal + taps - 1 - start)
            for signal, taps, count, start in sizes
        ]

    def _tilings(self, block: tuple[int, ...]) -> Iterator[tuple[int, int, int]]:
        """For each axis: the blocks, the distance between them (0 for one whole), and the results to skip."""
        sizes = zip(
            block, self._wholes, *map(self._extents, (self.taps, self.sink)), self.starts, strict=True
        )
        for length, whole, taps, count, start in sizes:
            hop = length - taps + 1
            yield (1, 0, start) if length >= whole else (ceil_div(count, hop), hop, taps - 1)

    def _cost(self, block: tuple[int, ...], limits: Limits) -> float:
        """The points filtered, and the taps' spectrum, each at about the time that this size takes."""
        size, ndim = prod(block), len(block)
        nbytes = size * self.dtype.itemsize // (1 + self.real)
        if nbytes <= limits.shared_bytes // (8 if limits.is_cpu else 1.2) and ndim <= MOST_DIMENSIONS:
            each = 0.45 + 0.07 * log2(size + 1) + nbytes / limits.shared_bytes + 8 / block[-1]
        else:
            each = 1.2 * max(3, 2 * ndim - 1) + 0.03 * log2(size)
        rows, own_rows = (prod(port.planes[0].shape[:-ndim]) for port in (self.sink, self.taps))
        return size * each * (rows * prod(count for count, _, _ in self._tilings(block)) + 0.6 * own_rows)

    def _extents(self, port: Stored) -> tuple[int, ...]:
        return port.planes[0].shape[-len(self.starts) :]
