"""The host's answer to a transform."""

from math import log2, prod, sqrt

import numpy as np

from ...core.dtypes import DType, HostArray, complex64, float32, real_part, unit_roundoff
from ...core.integers import largest_prime, smooth_from
from ..family import Judge
from .config import LARGEST_PRIME
from .cosine import period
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
    orthogonal: bool = False,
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
            exact = _cosine(exact.swapaxes(axis, -1), kind, length, dtype, orthogonal).swapaxes(axis, -1)
    exact = exact * scale
    sizes = [period(kind, length) if kind.startswith("d") else length for length in lengths]
    rough = max(map(largest_prime, sizes)) > LARGEST_PRIME
    roundings = max(1, log2(prod(sizes))) * (1 if response is None else 3)
    allowed = (4.5 if rough else 1.5) * unit_roundoff(dtype) * sqrt(roundings) * np.linalg.norm(exact.ravel())
    return lambda result: float(np.linalg.norm((result - exact).ravel()) / allowed)


def judge_convolution(a: HostArray, b: HostArray, axes: tuple[int, ...], dtype: DType) -> Judge:
    """Judge the full result or any middle part of it, within the error of three transforms."""
    sizes = [a.shape[axis] + b.shape[axis] - 1 for axis in axes]
    lengths = [min(smooth_from(size, (3, 5))) for size in sizes]
    there, back = (np.fft.fftn, np.fft.ifftn) if dtype.kind == "c" else (np.fft.rfftn, np.fft.irfftn)
    wide = np.float64 if real_part(dtype) == float32 else np.longdouble
    first, second = (
        there(
            each.astype(np.result_type(each.dtype if each.dtype.kind == "c" else wide, wide)), lengths, axes
        )
        for each in (a, b)
    )
    full = back(first * second, lengths, axes)
    for axis, size in zip(axes, sizes, strict=True):
        full = full.swapaxes(axis, 0)[:size].swapaxes(axis, 0)
    allowed = 1.5 * unit_roundoff(dtype) * sqrt(3 * log2(max(64, prod(sizes)))) * np.linalg.norm(full.ravel())

    def judge(result: HostArray) -> float:
        middle = tuple(
            slice((n - m) // 2, (n - m) // 2 + m) for n, m in zip(full.shape, result.shape, strict=True)
        )
        return float(np.linalg.norm((result - full[middle]).ravel()) / allowed)

    return judge


def _cosine(points: HostArray, kind: str, length: int, dtype: DType, orthogonal: bool) -> HostArray:
    """By its definition, as part of a longer Fourier transform between two phases."""
    if points.imag.any():
        real, imag = (_cosine(part, kind, length, dtype, orthogonal) for part in (points.real, points.imag))
        return real + 1j * imag
    (a, b), size, indices = _OFFSETS.get(kind, (1, 1)), period(kind, length), np.arange(length)
    weights, root = 2 * roots(a * indices, 2 * size, dtype), np.sqrt(points.real.dtype.type(2))
    weights[_SINGLE_ENDS.get(kind, [])] /= root if orthogonal else 2
    sums = np.fft.fft(points[..., :length] * weights[: points.shape[-1]], size)[..., :length]
    sums *= roots(b * (2 * indices + a), 4 * size, dtype)
    if orthogonal:  # the results' ends are those of the transposed type's points
        sums[..., _SINGLE_ENDS.get(kind.translate({ord("2"): "3", ord("3"): "2"}), [])] /= root
    return sums.real if kind.startswith("dct") else -sums.imag
