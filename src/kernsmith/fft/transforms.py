"""The transforms. Those of a signature are all made by one function."""

from collections.abc import Callable
from typing import Any

from ..plans import Call, operation
from .arguments import check_unused, integer, integers
from .operands import Planar, fused
from .posing import Transform

_DOC = """{summary}, as scipy.fft.{name}. `out=x` works in place.

`scale`, `load` and `store` fuse work into it, and `dtype` sets its precision. `overwrite_x` and `workers`
have no effect.
"""
_SUMMARIES = {
    "fft": "The discrete Fourier transform",
    "ifft": "The inverse Fourier transform",
    "rfft": "Half the spectrum of real points",
    "irfft": "The real points of half a spectrum",
    "hfft": "The real spectrum of half a Hermitian signal",
    "ihfft": "Half the Hermitian signal of a real spectrum",
    "dct": "The discrete cosine transform",
    "idct": "The inverse cosine transform",
    "dst": "The discrete sine transform",
    "idst": "The inverse sine transform",
}
_KINDS = {
    "fft": "complex",
    "ifft": "complex",
    "rfft": "real",
    "ihfft": "real",
    "irfft": "hermitian",
    "hfft": "hermitian",
}


def _maker(name: str) -> tuple[Callable[..., Call], Callable[[Callable[..., Call]], Any]]:
    """What describes a call from its checked arguments, and what makes a describing function public."""
    stem = name.rstrip("2n")
    inverse = stem.startswith("i")
    plain = Transform.operation(name, 4, _KINDS.get(stem, stem[-3:]), inverse)

    def call(
        x: Any, options: tuple[Any, ...], out: Any, scale: Any, load: Any, store: Any, dtype: Any
    ) -> Call:
        if scale is load is store is dtype is None and type(x) is not Planar and type(out) is not Planar:
            return plain, options, (x,) if out is None else (x, out), ()
        return fused(plain, options[:-1], (x,), out, scale, load, store, dtype)

    def publish(describe: Callable[..., Call]) -> Any:
        describe.__name__ = describe.__qualname__ = name
        along = {"2": " along two axes", "n": " along any axes"}.get(name[-1], " along one axis")
        describe.__doc__ = _DOC.format(summary=_SUMMARIES[stem] + along, name=name)
        return operation(describe)

    return call, publish


def _one_axis(name: str) -> Any:
    call, publish = _maker(name)

    def describe(
        x: Any,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
        out: Any = None,
        scale: Any = None,
        load: Any = None,
        store: Any = None,
        dtype: Any = None,
    ) -> Call:
        if not (n is workers is plan is None and type(axis) is int):
            check_unused(workers, plan)
            n, axis = None if n is None else integer("n", n), integer("axis", axis)
        return call(x, (n, axis, norm, None, None), out, scale, load, store, dtype)

    return publish(describe)


def _many_axes(name: str) -> Any:
    call, publish = _maker(name)
    usual = (-2, -1) if name.endswith("2") else None

    def describe(
        x: Any,
        s: Any = None,
        axes: Any = usual,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: None = None,
        out: Any = None,
        scale: Any = None,
        load: Any = None,
        store: Any = None,
        dtype: Any = None,
    ) -> Call:
        if not (s is workers is plan is None and axes is usual):
            check_unused(workers, plan)
            s, axes = integers("shape", s), integers("axes", axes)
        return call(x, (s, axes, norm, None, None), out, scale, load, store, dtype)

    return publish(describe)


def _cosine_one_axis(name: str) -> Any:
    call, publish = _maker(name)

    def describe(
        x: Any,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
        *,
        out: Any = None,
        scale: Any = None,
        load: Any = None,
        store: Any = None,
        dtype: Any = None,
    ) -> Call:
        n, axis = None if n is None else integer("n", n), integer("axis", axis)
        return call(
            x, (n, axis, norm, _variant(type, orthogonalize, workers), None), out, scale, load, store, dtype
        )

    return publish(describe)


def _cosine_many_axes(name: str) -> Any:
    call, publish = _maker(name)

    def describe(
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
        *,
        out: Any = None,
        scale: Any = None,
        load: Any = None,
        store: Any = None,
        dtype: Any = None,
    ) -> Call:
        s, axes = integers("shape", s), integers("axes", axes)
        return call(
            x, (s, axes, norm, _variant(type, orthogonalize, workers), None), out, scale, load, store, dtype
        )

    return publish(describe)


def _variant(number: Any, orthogonalize: Any, workers: Any) -> tuple[int, bool | None]:
    check_unused(workers, None)
    return integer("type", number), None if orthogonalize is None else bool(orthogonalize)


fft, ifft, rfft, irfft, hfft, ihfft = (
    _one_axis(name) for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
)
fft2, ifft2, rfft2, irfft2, hfft2, ihfft2 = (
    _many_axes(f"{each.__name__}2") for each in (fft, ifft, rfft, irfft, hfft, ihfft)
)
fftn, ifftn, rfftn, irfftn, hfftn, ihfftn = (
    _many_axes(f"{each.__name__}n") for each in (fft, ifft, rfft, irfft, hfft, ihfft)
)
dct, idct, dst, idst = (_cosine_one_axis(name) for name in ("dct", "idct", "dst", "idst"))
dctn, idctn, dstn, idstn = (_cosine_many_axes(f"{each.__name__}n") for each in (dct, idct, dst, idst))
