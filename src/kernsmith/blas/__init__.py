"""BLAS routines, without type prefixes. Sizes, leading dimensions and increments come from the arrays."""

from .level3 import gemm

__all__ = ["gemm"]
