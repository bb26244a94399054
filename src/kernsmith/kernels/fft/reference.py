"""The host's answer to a transform."""

from math import log2, sqrt

import numpy as np

from ...core.dtypes import DType, HostArray, complex64, unit_roundoff
from ..family import Judge


def judge_transform(points: HostArray, length: int, dtype: DType, inverse: bool, scale: float = 1) -> Judge:
    """Judge scale times the unscaled transform of the last axis, by the relative 2-norm over the batch."""
    precise = points.astype(np.complex128 if dtype == complex64 else np.clongdouble)
    exact = (np.fft.ifft(precise, length, norm="forward") if inverse else np.fft.fft(precise, length)) * scale
    allowed = 1.5 * unit_roundoff(dtype) * sqrt(max(1, log2(length))) * np.linalg.norm(exact.ravel())
    return lambda result: float(np.linalg.norm((result - exact).ravel()) / allowed)
