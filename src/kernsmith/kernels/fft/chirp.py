"""Bluestein's algorithm: any length, as a filter of a longer, smooth one between two chirps."""

from dataclasses import dataclass

import numpy as np

from ...codegen import Table
from ...core.dtypes import DType, HostArray
from .phases import Tabled, Weighted
from .ports import Bounded, Port
from .symmetry import Hermitian, RealPart
from .twiddles import roots, spectrum_of


@dataclass(frozen=True)
class _Response(Tabled):
    length: int


def counts(kind: str, length: int) -> tuple[int, int]:
    """Points read and written. The half of a real transform's spectrum that is not stored is left out."""
    half = length // 2 + 1
    return half if kind == "hermitian" else length, half if kind == "real" else length


def shortest(kind: str, length: int) -> int:
    """Of the filter. With equal counts, the chirp's two ends are equal and may share a place."""
    return max(1, sum(counts(kind, length)) - 1 - (kind == "complex"))


def chirped(
    kind: str, length: int, padded: int, source: Port, sink: Port, dtype: DType, inverse: bool
) -> tuple[Port, Port, Port]:
    """The source, response and sink of the filter."""

    def chirp(doubled: bool) -> Tabled:
        return Tabled(Table("chirp", dtype, conj=inverse, compute=_chirp, inputs=(length, doubled, dtype)))

    reads, writes = counts(kind, length)
    if kind == "hermitian":
        source, sink = Hermitian(source, (length,)), RealPart(sink)
    inputs = length, padded, reads, writes, inverse, dtype
    return (
        Bounded(Weighted(source, chirp(kind == "hermitian")), (reads,)),
        _Response(Table("response", dtype, compute=_response, inputs=inputs), length),
        Bounded(Weighted(sink, chirp(False)), (writes,)),
    )


def _precise_chirp(length: int, dtype: DType) -> HostArray:
    squares = np.arange(length, dtype=np.uint64) ** 2 % np.uint64(2 * length)
    return roots(squares.astype(np.int64), 2 * length, dtype)


def _chirp(length: int, doubled: bool, dtype: DType) -> HostArray:
    """If doubled, a point stands for its mirror image too."""
    chirp = _precise_chirp(length, dtype)
    chirp[1 : (length + 1) // 2] *= 1 + doubled
    return chirp.astype(dtype)


def _response(length: int, padded: int, reads: int, writes: int, inverse: bool, dtype: DType) -> HostArray:
    chirp = _precise_chirp(length, dtype)
    chirp = chirp if inverse else chirp.conj()
    taps = np.zeros(padded, chirp.dtype)
    taps[:writes], taps[padded - reads + 1 :] = chirp[:writes], chirp[reads - 1 : 0 : -1]
    return spectrum_of(taps, dtype)


def length_behind(response: Port | None) -> int:
    """Of the transform that a filter with this response stands for, or else 0."""
    return response.length if isinstance(response, _Response) else 0
