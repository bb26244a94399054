"""The BLAS routines that `bench` and `tune` can spell. One row says all that they and the peers need."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from types import SimpleNamespace
from typing import Any, TypeAlias

from .. import blas
from ..blas.arguments import whole
from ..blas.storage import matrix_name
from ..core.dtypes import DType
from ..core.layout import Layout
from ..kernels.family import Judge, Problem
from ..kernels.patches import Window
from ..plans.scalars import lifted
from . import level3

Shapes: TypeAlias = Callable[[Any], Mapping[str, tuple[int, ...]]]


@dataclass(frozen=True)
class Routine:
    name: str
    sizes: str
    """The names of the numbers in its shape."""
    shapes: Shapes
    """Of the arrays that a call needs, in their order, from its `values`."""
    signature: str
    """The reference BLAS's arguments, or else CLBlast's, without increments and leading dimensions."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """For options that the function requires, or with whose default a peer would do nothing."""
    computes: bool = False
    """Whether its speed is counted in operations rather than bytes."""
    judge: Callable[..., Judge] | None = None
    """From the sizes and options, and then all the arrays on the host. By default it is the problem's own."""

    @property
    def function(self) -> Any:
        return getattr(blas, self.name)

    @property
    def keywords(self) -> dict[str, Any]:
        """The function's options, with their defaults."""
        parameters = inspect.signature(self.function).parameters.values()
        return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}

    def arguments(self, shape: Sequence[int], options: Mapping[str, Any]) -> dict[str, Any]:
        given = {**self.defaults, **options, **dict(zip(self.sizes.split(), shape, strict=True))}
        return {name: value for name, value in given.items() if name in self.keywords}

    def values(self, shape: Sequence[int], options: Mapping[str, Any]) -> SimpleNamespace:
        """All its sizes and options."""
        sizes = dict(zip(self.sizes.split(), shape, strict=True))
        return SimpleNamespace(**self.keywords | self.arguments(shape, options) | sizes)

    def layouts(
        self, shape: Sequence[int], dtype: DType, batch: int, options: Mapping[str, Any]
    ) -> dict[str, Layout]:
        """Of the arrays in a call's order, its output included. With order=F, matrices lie by columns."""
        if (order := options.get("order", "C")) not in ("C", "F"):
            raise ValueError(f"order must be C or F, not {order!r}")
        lead = (batch,) * (batch > 1)

        def laid(dtype: DType, shape: tuple[int, ...]) -> Layout:
            if order == "C" or len(shape) != len(lead) + 2:
                return Layout.contiguous(dtype, shape)
            return Layout.contiguous(dtype, (*lead, shape[-1], shape[-2])).move_last(-2)

        shapes = self.shapes(self.values(shape, options))
        layouts = {name: laid(dtype, lead + each) for name, each in shapes.items()}
        operation, checked, arrays, _ = self.function.describe(
            *layouts.values(), **self.arguments(shape, options)
        )
        result = operation.outcome(arrays, checked)
        return layouts if operation.updates else layouts | {operation.operands[-1]: laid(*result)}

    def pose(self, layouts: Mapping[str, Layout], arguments: Mapping[str, Any]) -> Problem[Any]:
        """With each array in the slot of its place in the call."""
        placed = [replace(each, slot=slot) for slot, each in enumerate(layouts.values())]
        operation, options, arrays, scalars = lifted(*self.function.describe(*placed, **arguments))
        operation.check_scalars(scalars, arrays[-1].dtype, has_output=True)
        return operation.pose(*arrays, *options)


def _vectors(names: str) -> Shapes:
    return lambda p: dict.fromkeys(names, (p.n,))


def _band(p: Any, lines: int, *limits: str) -> tuple[int, ...]:
    diagonals = 1 + sum(whole(name, getattr(p, name)) for name in limits)
    return (lines, diagonals) if p.layout == "row" else (diagonals, p.n)


def _general(p: Any) -> dict[str, tuple[int, ...]]:
    a = _band(p, p.m, "kl", "ku") if hasattr(p, "kl") else (p.m, p.n)
    return {"a": a, "x": (p.n if p.trans == "N" else p.m,)}


def _square(name: str, order: str) -> Shapes:
    """A triangle, stored as the routine's name says, and vectors. In `order`, "a" stands for the triangle."""

    def shapes(p: Any) -> dict[str, tuple[int, ...]]:
        a = (
            _band(p, p.n, "k")
            if name[1] == "b"
            else (p.n * (p.n + 1) // 2,)
            if name[1] == "p"
            else (p.n, p.n)
        )
        return dict((matrix_name(name), a) if each == "a" else (each, (p.n,)) for each in order)

    return shapes


def _triangle(name: str, order: str, signature: str) -> Routine:
    signature = signature.format(a=matrix_name(name), n="n k" if name[1] == "b" else "n")
    return Routine(name, "n", _square(name, order), signature, {"k": 16})


def _patches(p: Any) -> dict[str, tuple[int, ...]]:
    window = Window.of(p.kernel, p.stride, p.padding, p.dilation)
    columns = p.channels * prod(window.kernel), prod(window.places((p.height, p.width)))
    return {"col": columns, "im": (p.channels, p.height, p.width)}


def _sided(name: str, signature: str) -> Routine:
    def shapes(p: Any) -> dict[str, tuple[int, ...]]:
        return {"a": (p.m if p.side == "L" else p.n,) * 2, "b": (p.m, p.n)}

    return Routine(name, "m n", shapes, signature, computes=True, judge=partial(level3.sided, name))


def _rank_update(name: str, factors: str) -> Routine:
    def shapes(p: Any) -> dict[str, tuple[int, ...]]:
        if name == "gemmt":
            return {
                "a": (p.n, p.k)[:: 1 if p.transa == "N" else -1],
                "b": (p.k, p.n)[:: 1 if p.transb == "N" else -1],
            }
        return dict.fromkeys(factors.split(), (p.n, p.k) if p.trans == "N" else (p.k, p.n))

    signature = f"uplo {'transa transb' if name == 'gemmt' else 'trans'} n k alpha {factors} beta c"
    return Routine(name, "n k", shapes, signature, computes=True, judge=partial(level3.rank_update, name))


def _convolved(p: Any) -> dict[str, tuple[int, ...]]:
    return {
        "im": (p.images, p.channels, p.height, p.width),
        "weights": (p.kernels, p.channels, p.kernel, p.kernel),
    }


_IMAGE = "channels height width"
_WINDOW = f"mode {_IMAGE} kernel padding stride dilation"

ROUTINES = {
    each.name: each
    for each in (
        Routine("swap", "n", _vectors("xy"), "n x y"),
        Routine("scal", "n", _vectors("x"), "n alpha x", {"alpha": -1}),
        Routine("axpy", "n", _vectors("xy"), "n alpha x y"),
        Routine("had", "n", _vectors("xy"), "n alpha x y beta z"),
        Routine("rot", "n", _vectors("xy"), "n x y c s", {"c": 0.6, "s": 0.8}),
        Routine("rotm", "n", lambda p: {"x": (p.n,), "y": (p.n,), "param": (5,)}, "n x y param"),
        *(Routine(name, "n", _vectors("xy"), "n x y out") for name in ("dot", "dotu", "dotc", "dsdot")),
        Routine("sdsdot", "n", _vectors("xy"), "n sb x y out"),
        *(
            Routine(name, "n", _vectors("x"), "n x out")
            for name in ("nrm2", "asum", "sum", "iamax", "iamin", "imax", "imin")
        ),
        Routine("gemv", "m n", _general, "trans m n alpha a x beta y"),
        Routine("gbmv", "m n", _general, "trans m n kl ku alpha a x beta y", {"kl": 16, "ku": 16}),
        *(
            _triangle(name, "ax", "uplo {n} alpha {a} x beta y")
            for name in ("symv", "sbmv", "spmv", "hemv", "hbmv", "hpmv")
        ),
        *(
            _triangle(name, "ax", "uplo trans diag {n} {a} x")
            for name in ("trmv", "tbmv", "tpmv", "trsv", "tbsv", "tpsv")
        ),
        *(
            Routine(name, "m n", lambda p: {"x": (p.m,), "y": (p.n,), "a": (p.m, p.n)}, "m n alpha x y a")
            for name in ("ger", "geru", "gerc")
        ),
        *(_triangle(name, "xa", "uplo n alpha x {a}") for name in ("syr", "spr", "her", "hpr")),
        *(_triangle(name, "xya", "uplo n alpha x y {a}") for name in ("syr2", "spr2", "her2", "hpr2")),
        *(_sided(name, "side uplo m n alpha a b beta c") for name in ("symm", "hemm")),
        *(_sided(name, "side uplo transa diag m n alpha a b") for name in ("trmm", "trsm")),
        *(_rank_update(name, "a") for name in ("syrk", "herk")),
        *(_rank_update(name, "a b") for name in ("syr2k", "her2k", "gemmt")),
        Routine(
            "convgemm",
            f"images {_IMAGE} kernels kernel",
            _convolved,
            f"{_WINDOW} kernels images im weights result",
            computes=True,
            judge=level3.convolution,
        ),
        Routine("omatcopy", "m n", lambda p: {"a": (p.m, p.n)}, "trans m n alpha a b", {"alpha": 2}),
        Routine("im2col", _IMAGE, lambda p: {"im": _patches(p)["im"]}, f"{_WINDOW} im col", {"kernel": 3}),
        Routine("col2im", _IMAGE, _patches, f"{_WINDOW} col im", {"kernel": 3}),
    )
}

COMPLEX_ROUTINES = {
    "dotu",
    "dotc",
    "geru",
    "gerc",
    *(name for name in ROUTINES if name[0] == "h" and name != "had"),
}
"""Those whose type is complex64 unless it is given."""
