"""The portable matrix product, with CLBlast's Xgemm parameters."""

from .problem import Gemm
from .reference import judge_product

__all__ = ["Gemm", "judge_product"]
