"""The matrix product. A config names one of several engines, which share tile order and output."""

from .problem import Gemm
from .product import ACCURACIES, SCALARS
from .reference import judge_product

__all__ = ["ACCURACIES", "SCALARS", "Gemm", "judge_product"]
