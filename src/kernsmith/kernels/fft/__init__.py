"""Complex FFTs of the lengths whose prime factors are at most 13."""

from .problem import Fft
from .reference import judge_transform

__all__ = ["Fft", "judge_transform"]
