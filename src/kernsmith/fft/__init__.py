"""Fourier transforms, with the signatures of scipy.fft and `out=`."""

from .transforms import fft, ifft

__all__ = ["fft", "ifft"]
