"""The transforms, in NumPy and double precision."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .callbacks import CALLBACKS

_TRANSFORM = re.compile(r"(i?)([rh]?fft|dct|dst)[2n]?")
_OTHERS = "filter", "convolve", "fftshift", "ifftshift"
_HALF_STEPS = {"dct": [(0, 0), (0, 1), (1, 0), (1, 1)], "dst": [(2, 2), (2, 1), (1, 2), (1, 1)]}
"""For each type, the a and b in the angle 2 pi (k + a / 2) (n + b / 2) / period."""


def knows(name: str) -> bool:
    return name in _OTHERS or bool(_TRANSFORM.fullmatch(name))


def compute(name: str, values: Mapping[str, Any], options: Mapping[str, Any], scalars: Sequence[Any]) -> Any:
    """Load, transform and store."""
    main = {
        key.removesuffix(".real"): each + 1j * values[key[:-4] + "imag"] if key.endswith(".real") else each
        for key, each in values.items()
        if not key.endswith(".imag") and not key.startswith("array ")
    }
    x, *others, out = main.values()

    def through(callback: str, points: Any) -> Any:
        if callback not in CALLBACKS:
            return points
        extras = [key for key in values if key.startswith("array ")]
        arrays = [values[key] for key in extras if key.endswith("load") == (callback == "load")]
        result = CALLBACKS[callback](points * 1.0, np.indices(points.shape, sparse=True), scalars, arrays)
        return np.broadcast_to(result * 1.0, points.shape)

    x = through("load", x)
    if found := _TRANSFORM.fullmatch(name):
        result = _transform(found[2], bool(found[1]), x, out.shape, options)
    elif name == "filter":
        axes = [axis % x.ndim - x.ndim for axis in np.ravel(options["axes"] or range(x.ndim))]
        result = np.fft.ifftn(np.fft.fftn(x, axes=axes) * others[0], axes=axes)
    elif name == "convolve":
        result = _convolve(x, others[0], out.shape, options["axes"])
    else:
        result = getattr(np.fft, name)(x, options["axes"]) if x.ndim else x
    result = through("store", result)
    return (result.real, result.imag) if "out.real" in values else result


def _transform(kind: str, inverse: bool, x: Any, shape: Sequence[int], options: Mapping[str, Any]) -> Any:
    given, axes = options.get("s", options.get("n")), options.get("axes", options.get("axis"))
    if axes is None:
        axes = range(-(x.ndim if given is None else np.size(given)), 0)
    axes = [int(axis) for axis in np.ravel(axes)]
    if not axes:
        return x
    lengths, norm = [shape[axis] for axis in axes], options["norm"] or "backward"
    if kind in ("dct", "dst"):
        orthogonal = norm == "ortho" if options["orthogonalize"] is None else options["orthogonalize"]
        number = 5 - options["type"] if inverse and options["type"] in (2, 3) else options["type"]
        power = 0.5 if norm == "ortho" else (norm == "backward") == inverse
        for axis, length in zip(axes, lengths, strict=True):
            x = _cosine(kind, number, x.swapaxes(axis, -1), length, power, orthogonal).swapaxes(axis, -1)
        return x
    if kind == "fft":
        return (np.fft.ifftn if inverse else np.fft.fftn)(x * 1.0, lengths, axes, norm)  # type: ignore[arg-type]
    mirror = np.conj if kind == "hfft" else np.asarray
    if kind == "hfft":
        norm = {"backward": "forward", "forward": "backward"}.get(norm, norm)
    if inverse == (kind == "rfft"):
        return np.fft.irfftn(mirror(x * 1.0), lengths, axes, norm)  # type: ignore[arg-type]
    last = -1 if given is None else int(np.ravel(given)[-1])
    lengths[-1] = x.shape[axes[-1]] if last == -1 else last
    return mirror(np.fft.rfftn(x * 1.0, lengths, axes, norm))  # type: ignore[arg-type]


def _cosine(kind: str, number: int, x: Any, length: int, power: float, orthogonal: bool) -> Any:
    """Along the last axis: twice the sum of x[n] times the cosine or sine of the angle."""
    if x.dtype.kind == "c":
        real, imag = (_cosine(kind, number, part, length, power, orthogonal) for part in (x.real, x.imag))
        return real + 1j * imag
    (a, b), n = _HALF_STEPS[kind][number - 1], np.arange(length)
    period = 2 * (length + (number == 1) * (1 if kind == "dst" else -1))
    end = [0] if kind == "dct" else [-1]
    both = [0, -1] if (kind, number) == ("dct", 1) else []
    weights = 2 * np.exp(-1j * np.pi * a * n / period)
    weights[end if number == 3 else both] /= np.sqrt(2) if orthogonal else 2
    sums = np.fft.fft(x[..., :length] * weights[: x.shape[-1]], period)[..., :length]
    sums *= np.exp(-1j * np.pi * b * (n + a / 2) / period) / period**power
    sums[..., end if number == 2 else both] /= np.sqrt(2) if orthogonal else 1
    return sums.real if kind == "dct" else -sums.imag


def _convolve(a: Any, b: Any, shape: Sequence[int], axes: Any) -> Any:
    """The middle of the full result, which is what each mode keeps."""
    axes = list(range(a.ndim) if axes is None else np.ravel(axes))
    lengths = [a.shape[axis] + b.shape[axis] - 1 for axis in axes]
    full: Any = np.fft.ifftn(
        np.fft.fftn(a * 1.0, lengths, axes) * np.fft.fftn(b * 1.0, lengths, axes), axes=axes
    )
    full = full if "c" in (a.dtype.kind, b.dtype.kind) else full.real
    return full[tuple(slice((n - m) // 2, (n - m) // 2 + m) for n, m in zip(full.shape, shape, strict=True))]
