"""filter and convolve."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from ..core.dtypes import is_complex
from ..core.layout import Layout
from ..kernels.fft import Convolution, Fft
from ..kernels.fft.ports import Axis, Stored
from ..plans import Call, operation
from .arguments import integers, lengths_and_axes, unique_axes
from .operands import Fusion, Planar, fused
from .posing import Posing


@operation
def filter(
    x: Any,
    response: Any,
    axes: Any = -1,
    *,
    out: Any = None,
    scale: Any = None,
    load: Any = None,
    store: Any = None,
    dtype: Any = None,
) -> Call:
    """ifftn(fftn(x, axes=axes) * response, axes=axes), fused. The response broadcasts."""
    axes = (axes,) if type(axes) is int else integers("axes", axes)
    if scale is load is store is dtype is None and Planar not in (type(x), type(response), type(out)):
        return _FILTER, (axes, None), (x, response) if out is None else (x, response, out), ()
    return fused(_FILTER, (axes,), (x, response), out, scale, load, store, dtype)


@operation
def convolve(
    a: Any, b: Any, mode: str = "full", axes: Any = None, *, out: Any = None, dtype: Any = None
) -> Call:
    """The linear convolution of two arrays, as scipy.signal.fftconvolve."""
    options = mode, integers("axes", axes)
    if dtype is None and Planar not in (type(a), type(b), type(out)):
        return _CONVOLVE, (*options, None), (a, b) if out is None else (a, b, out), ()
    return fused(_CONVOLVE, options, (a, b), out, None, None, None, dtype)


class _Filter(Posing):
    names = ("x", "response")
    is_real = False

    def __init__(
        self, layouts: Sequence[Layout], fusion: Fusion | None, axes: tuple[int, ...] | None
    ) -> None:
        super().__init__(layouts, fusion)
        own, other = (each[0].shape for each in self.inputs)
        self._lengths, found = lengths_and_axes(own, None, axes, halved=False)
        if not found:
            raise ValueError("at least 1 axis must be transformed")
        try:
            self.shape = np.broadcast_shapes(own, other)
        except ValueError:
            self.shape = ()
        self._axes = [axis + len(self.shape) - len(own) for axis in found]
        if not self.shape or tuple(self.shape[axis] for axis in self._axes) != self._lengths:
            raise ValueError(
                f"a response of shape {other} does not broadcast to the spectrum, of shape {own}"
            )

    def problem(self) -> Fft:
        own, source = self.inputs[0][0].shape, self.source(self.inputs[0][0].shape)
        if own != self.shape:
            olds = range(len(own) - len(self.shape), len(own))
            source = source.reindexed(
                [
                    Axis(max(0, old), extent, int(old >= 0 and own[old] > 1))
                    for old, extent in zip(olds, self.shape, strict=True)
                ]
            )
        response = Stored(tuple(plane.broadcast(self.shape) for plane in self.inputs[1]), constant=True)
        filtering = Fft(source, self.sink(), self.dtype, scale=1 / prod(self._lengths), response=response)
        return filtering.over(self.shape, self._axes)


class _Convolve(Posing):
    names = ("a", "b")

    def __init__(
        self, layouts: Sequence[Layout], fusion: Fusion | None, mode: Any, axes: tuple[int, ...] | None
    ) -> None:
        super().__init__(layouts, fusion)
        first, second = (each[0].shape for each in self.inputs)
        self.is_real = not any(len(each) > 1 or is_complex(each[0].dtype) for each in self.inputs)
        if mode not in ("full", "same", "valid"):
            raise ValueError(f"acceptable mode flags are 'valid', 'same', or 'full', not {mode!r}")
        if len(first) != len(second):
            raise ValueError(
                f"a and b should have the same dimensionality, not the shapes {first} and {second}"
            )
        if 0 in first + second:
            self.shape = (0,)
            return
        if axes == ():
            raise ValueError("when provided, axes cannot be empty")
        self._axes = [
            axis for axis in sorted(unique_axes(axes, len(first))) if 1 not in (first[axis], second[axis])
        ]
        pairs = list(zip(first, second, strict=True))
        if any(axis not in self._axes and m != n and 1 not in (m, n) for axis, (m, n) in enumerate(pairs)):
            raise ValueError(f"incompatible shapes for a and b: {first} and {second}")
        full = [m + n - 1 if axis in self._axes else max(m, n) for axis, (m, n) in enumerate(pairs)]
        self.shape = first if mode == "same" else tuple(full)
        if mode == "valid":
            if {1, -1} <= {np.sign(first[axis] - second[axis]) for axis in self._axes}:
                raise ValueError(
                    "for 'valid' mode, one must be at least as large as the other in every dimension"
                )
            self.shape = tuple(
                abs(m - n) + 1 if axis in self._axes else full[axis] for axis, (m, n) in enumerate(pairs)
            )
        self._starts = [(whole - kept) // 2 for whole, kept in zip(full, self.shape, strict=True)]

    def problem(self) -> Convolution:
        batch = [axis for axis in range(len(self.shape)) if axis not in self._axes]
        axes = sorted(self._axes, key=lambda axis: -abs(self.outputs[0].strides[axis]))

        def ordered(plane: Layout) -> Layout:
            for axis in batch:  # "same" keeps only the middle of an axis that a lacks
                if plane.shape[axis] > self.shape[axis]:
                    plane = replace(
                        plane, offset=plane.offset + self._starts[axis] * plane.byte_strides[axis]
                    )
            shape = [min(plane.shape[axis], self.shape[axis]) for axis in batch]
            plane = plane.permute([*batch, *axes]).cropped([*shape, *(plane.shape[axis] for axis in axes)])
            return plane if axes else plane.insert_axis(plane.ndim)

        a, b, sink = (Stored(tuple(map(ordered, planes))) for planes in (*self.inputs, self.sink().guides))
        taps, signal = sorted((b, a), key=lambda port: prod(port.planes[0].shape[len(batch) :]))
        starts = tuple(self._starts[axis] for axis in axes) or (0,)
        return Convolution(signal, taps, sink, starts, self.dtype, self.is_real)


_FILTER, _CONVOLVE = _Filter.operation("filter", 1), _Convolve.operation("convolve", 2)
