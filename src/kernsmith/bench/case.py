"""A problem with data on the device, and the check of its result against NumPy."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from ..arrays import Array, asarray, empty
from ..core.dtypes import DType, HostArray
from ..core.samples import random_values
from ..kernels.fft import judge_convolution, judge_transform
from ..kernels.gemm import judge_product
from ..linalg import copy
from ..plans import plan
from .spec import Spec

_CHECKED = 1 << 19
"""Elements of a result that are checked, about."""
_BLOCK = 160
"""Rows and columns of a product that are checked together: more than most tiles hold."""


class Stock:
    """Random inputs that many cases share, since drawing and uploading them takes longer than any case."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[HostArray, Array]] = {}

    def take(self, slot: int, shape: tuple[int, ...], dtype: DType) -> tuple[HostArray, Array]:
        size, held = prod(shape), self._held.get(slot)
        if held is None or held[0].dtype != dtype or held[0].size < size:
            self._held.pop(slot, None)
            host = random_values([size + size // 128], dtype, slot)
            held = self._held[slot] = host, asarray(host)
        return held[0][:size].reshape(shape), held[1][:size].reshape(shape)


def outline(spec: Spec) -> list[Array]:
    """Uninitialised inputs and an output: all that a plan needs."""
    _, result = spec.posed()
    return [*(empty(shape, spec.dtype) for shape in spec.input_shapes), empty(result.shape, result.dtype)]


class Case:
    def __init__(self, spec: Spec, stock: Stock) -> None:
        self.spec, self.out = spec, outline(spec)[-1]
        taken = [stock.take(slot, shape, spec.dtype) for slot, shape in enumerate(spec.input_shapes)]
        self.host, self.inputs = [host for host, _ in taken], [array for _, array in taken]
        output = {spec.output_name: self.out}
        self.plan = plan(spec.function, *self.inputs, **output, **spec.arguments, config=spec.config)
        self._old = 1.0 if spec.options.get("beta") else np.nan
        self._checks = list(self._sample())

    def run(self) -> None:
        self.plan(*self.inputs, out=self.out)

    def error(self, run: Callable[[], Any]) -> float:
        """As a share of the error allowed, of a `run` that either writes `out` or returns a host array."""
        copy(np.broadcast_to(np.array(self._old, self.out.dtype), self.out.shape), self.out)
        result = run()
        result = self.out if result is None else result if isinstance(result, np.ndarray) else asarray(result)
        return float(np.max([judge(np.asarray(result[key])) for key, judge in self._checks]))

    def _sample(self) -> Iterator[tuple[tuple[slice, ...], Callable[[HostArray], float]]]:
        """Blocks at the start, middle and end of the result's longest free axis, and how to judge each."""
        spec, shape = self.spec, self.out.shape
        if spec.family == "gemm":
            for end in (0, 1, 2):
                batch = max(1, _CHECKED // (max(spec.shape) * _BLOCK))
                counts = (*[batch] * (len(shape) - 2), _BLOCK, _BLOCK)
                starts = (max(0, size - count) * end // 2 for size, count in zip(shape, counts, strict=True))
                key = tuple(slice(start, start + count) for start, count in zip(starts, counts, strict=True))
                yield key, self._judge(key)
            return
        fixed = {axis % len(shape) for axis in spec.axes} if spec.family == "fft" else set()
        axis = max(range(len(shape)), key=lambda axis: shape[axis] * (axis not in fixed))
        if axis in fixed:
            yield (), self._judge(())
            return
        each, most = self.out.size // shape[axis], _CHECKED // (8 if spec.family == "fft" else 1)
        count = max(1, min(shape[axis], most // each // 3))
        last = shape[axis] - count
        for start in {0, last // 2, last} if each <= _CHECKED else {last}:
            key = (*[slice(None)] * axis, slice(start, start + count))
            yield key, self._judge(key)

    def _judge(self, key: tuple[slice, ...]) -> Callable[[HostArray], float]:
        spec, options, (x, *_) = self.spec, self.spec.arguments, self.host
        if spec.family == "gemm":
            a, b = self.factors(self.host)
            a, b, accuracy = a[key[:-1]], b[key[:-2]][..., key[-1]], options.get("precision", "highest")
            scalars = options.get("alpha", 1), options.get("beta", 0), np.array(self._old)
            return judge_product(a, b, self.out.dtype, *scalars, accuracy)
        if spec.op == "convolve":
            taps = np.broadcast_to(
                self.host[1],
                np.maximum(
                    self.host[1].shape,
                    [1 if axis - x.ndim in spec.axes else n for axis, n in enumerate(x.shape)],
                ),
            )
            return judge_convolution(x[key], taps[key], spec.axes, self.out.dtype)
        if spec.family == "fft":
            problem: Any = self.plan._binding.problem
            problem, axes, last = (
                getattr(problem, "parts", [problem])[0],
                spec.axes,
                range(-len(spec.axes), 0),
            )
            points, *response = (
                np.moveaxis(np.broadcast_to(each, x.shape)[key], axes, last) for each in self.host
            )
            lengths = [self.out.shape[axis] for axis in axes]
            lengths[-1] = problem.lengths[-1] if problem.kind == "real" else lengths[-1]
            judge = judge_transform(
                points,
                tuple(lengths),
                problem.dtype,
                problem.kind,
                problem.inverse,
                problem.scale,
                next(iter(response), None),
                problem.orthogonal,
            )
            return lambda result: judge(np.moveaxis(result, axes, last))
        expected = (x.transpose(options.get("axes")) if spec.op == "transpose" else x)[key]
        return lambda result: 0.0 if np.array_equal(result, expected) else np.inf

    def factors(self, arrays: list[Any]) -> list[Any]:
        """A product's op(a) and op(b), in any library's arrays."""
        letters = [self.spec.transposed(name) for name in "ab"]
        flipped = [
            x if letter == "N" else x.swapaxes(-1, -2) for x, letter in zip(arrays, letters, strict=True)
        ]
        return [x.conj() if letter == "C" else x for x, letter in zip(flipped, letters, strict=True)]
