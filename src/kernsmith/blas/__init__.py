"""BLAS routines, without type prefixes. Sizes, leading dimensions and increments come from the arrays."""

from .level1 import axpy, copy, had, rot, rotm, scal, swap
from .level2 import gbmv, gemv, hbmv, hemv, hpmv, sbmv, spmv, symv, tbmv, tbsv, tpmv, tpsv, trmv, trsv
from .level3 import gemm
from .rearranging import col2im, im2col, omatcopy
from .reductions import asum, dot, dotc, dotu, dsdot, iamax, iamin, imax, imin, nrm2, sdsdot, sum
from .rotations import rotg, rotmg
from .updates import ger, gerc, geru, her, her2, hpr, hpr2, spr, spr2, syr, syr2

__all__ = [
    "asum",
    "axpy",
    "col2im",
    "copy",
    "dot",
    "dotc",
    "dotu",
    "dsdot",
    "gbmv",
    "gemm",
    "gemv",
    "ger",
    "gerc",
    "geru",
    "had",
    "hbmv",
    "hemv",
    "her",
    "her2",
    "hpmv",
    "hpr",
    "hpr2",
    "iamax",
    "iamin",
    "im2col",
    "imax",
    "imin",
    "nrm2",
    "omatcopy",
    "rot",
    "rotg",
    "rotm",
    "rotmg",
    "sbmv",
    "scal",
    "sdsdot",
    "spmv",
    "spr",
    "spr2",
    "sum",
    "swap",
    "symv",
    "syr",
    "syr2",
    "tbmv",
    "tbsv",
    "tpmv",
    "tpsv",
    "trmv",
    "trsv",
]
