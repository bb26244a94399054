"""The host's answer to a transform."""

from math import log2, prod, sqrt

import numpy as np

from ...core.dtypes import DType, HostArray, complex64, unit_roundoff
from ..family import Judge
from .config import LARGEST_PRIME
from .cosine import period
from .radices import largest_prime
from .twiddles import roots

_OFFSETS = {"dct1": (0, 0), "dct2": (0, 1), "dct3": (1, 0), "dst1": (2, 2), "dst2": (2, 1), "dst3": (1, 2)}
"""Twice what is added to the frequency and to the time in the angle. Type 4 adds a half to each."""
_SINGLE_ENDS = {"dct1": [0, -1], "dct3": [0], "dst3": [-1]}


def judge_transform(
    points: HostArray,
    lengths: tuple[int, ...],
    dtype: DType,
    kind: str = "complex",
    inverse: bool = False,
    scale: float = 1,
    response: HostArray | None = None,
) -> Judge:
    """Judge scale times the unscaled transform of the last axes, by the relative 2-norm over the batch."""
    exact: HostArray = points.astype(np.complex128 if dtype == complex64 else np.clongdouble)
    axes, half = range(-len(lengths), 0), lengths[-1] // 2 + 1
    if response is not None:
        exact = np.fft.fftn(exact, lengths, axes)[..., : response.shape[-1]] * response
        kind, inverse = "hermitian" if kind == "real" else kind, True
    if kind in ("complex", "real"):
        exact = (
            np.fft.ifftn(exact, lengths, axes, "forward") if inverse else np.fft.fftn(exact, lengths, axes)
        )
        exact = exact[..., :half] if kind == "real" else exact
    elif kind == "hermitian":
        exact = np.fft.irfftn(exact if inverse else exact.conj(), lengths, axes, "forward")
    else:
        for axis, length in zip(axes, lengths, strict=True):
            exact = _cosine(exact.swapaxes(axis, -1), kind, length, dtype).swapaxes(axis, -1)
    exact = exact * scale
    sizes = [period(kind, length) if kind.startswith("d") else length for length in lengths]
    rough = max(map(largest_prime, sizes)) > LARGEST_PRIME
    roundings = max(1, log2(prod(sizes))) * (1 if response is None else 3)
    allowed = (4.5 if rough else 1.5) * unit_roundoff(dtype) * sqrt(roundings) * np.linalg.norm(exact.ravel())
    return lambda result: float(np.linalg.norm((result - exact).ravel()) / allowed)


def _cosine(points: HostArray, kind: str, length: int, dtype: DType) -> HostArray:
    """By its definition, as part of a longer Fourier transform between two phases."""
    (a, b), size, indices = _OFFSETS.get(kind, (1, 1)), period(kind, length), np.arange(length)
    weights = 2 * roots(a * indices, 2 * size, dtype)
    weights[_SINGLE_ENDS.get(kind, [])] /= 2
    sums = np.fft.fft(points[..., :length] * weights[: points.shape[-1]], size)[..., :length]
    sums *= roots(b * (2 * indices + a), 4 * size, dtype)
    return sums.real if kind.startswith("dct") else -sums.imag
