"""Fourier, cosine and sine transforms of any length and dimension, filters and convolutions."""

from .convolution import Convolution
from .problem import Fft
from .reference import judge_convolution, judge_transform

__all__ = ["Convolution", "Fft", "judge_convolution", "judge_transform"]
