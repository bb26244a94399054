"""Sets of vector and matrix-vector problems. Each moves arrays of about so many bytes."""

from collections.abc import Iterable
from math import isqrt
from typing import Any

from ..core.dtypes import DType, complex64, float32
from .routines import COMPLEX_ROUTINES, ROUTINES
from .spec import Spec

_LEVEL1 = "swap", "scal", "axpy", "rot", "rotm", "dot", "nrm2", "asum", "iamax"
_THIN = 64
"""The short side of a tall or a wide matrix."""


def _side(count: int) -> int:
    return isqrt(count) // 256 * 256


def level1(nbytes: int, dtype: DType) -> list[Spec]:
    doubled = ("sdsdot", "dsdot") * (dtype == float32)
    return [Spec(op, (nbytes // dtype.itemsize,), dtype) for op in ("copy", *_LEVEL1, *doubled)]


def general(nbytes: int, dtype: DType) -> list[Spec]:
    """Square, tall and wide. A transpose in one order is the same work as a plain matrix in the other."""
    count = nbytes // dtype.itemsize
    shapes = (_side(count), _side(count)), (count // _THIN, _THIN), (_THIN, count // _THIN)
    return [
        Spec(op, shape, dtype, options={"order": order})
        for op in ("gemv", "ger")
        for shape in shapes
        for order in "CF"
    ]


def structured(nbytes: int, dtype: DType) -> list[Spec]:
    count = nbytes // dtype.itemsize
    triangles = "symv", "spmv", "trmv", "tpmv", "syr", "spr", "syr2", "spr2"
    specs = _each(triangles, (_side(2 * count),), dtype, {"uplo": "U"}, {"uplo": "L"})
    for k in (4, 32, 512):
        orders = [{"k": k, "order": order} for order in "CF"]
        specs += _each(("sbmv", "tbmv"), (count // (k + 1),), dtype, *orders)
        orders = [{"kl": k, "ku": k, "order": order} for order in "CF"]
        specs += _each(["gbmv"], (count // (2 * k + 1),) * 2, dtype, *orders)
    return specs


def solves(nbytes: int, dtype: DType) -> list[Spec]:
    options = ({"uplo": uplo, "trans": trans} for uplo in "LU" for trans in "NT")
    return _each(["trsv"], (_side(nbytes // 4),), dtype, *options)


def every_routine(nbytes: int) -> list[Spec]:
    """Once each, in single precision. The bands are short and wide."""
    specs = []
    for name, routine in ROUTINES.items():
        dtype = complex64 if name in COMPLEX_ROUTINES else float32
        side = _side(nbytes // dtype.itemsize)
        options: dict[str, Any] = {
            limit: side // 16 for limit in ("k", "kl", "ku") if limit in routine.keywords
        }
        shape = (side * side,) if {"a", "ap"}.isdisjoint(routine.signature.split()) else (side, side)
        if "kernel" in routine.keywords:
            specs.append(
                Spec(name, (max(1, side * side // (9 * 128**2)), 128, 128), dtype, options={"padding": 1})
            )
        elif not routine.computes:
            specs.append(Spec(name, shape[: len(routine.sizes.split())], dtype, options=options))
    return [*specs, Spec("omatcopy", (_side(nbytes // 4),) * 2, float32, options={"trans": "T"})]


def _each(ops: Iterable[str], shape: tuple[int, ...], dtype: DType, *options: dict[str, Any]) -> list[Spec]:
    return [Spec(op, shape, dtype, options=dict(each)) for op in ops for each in options]
