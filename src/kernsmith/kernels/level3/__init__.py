"""Matrix-matrix routines with structure, as products and a few small kernels around them."""

from .convolution import Convolution
from .products import RankUpdate, SymmetricProduct, TriangularProduct
from .solve import TriangularSolve

__all__ = ["Convolution", "RankUpdate", "SymmetricProduct", "TriangularProduct", "TriangularSolve"]
