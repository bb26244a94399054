"""What a case's results are judged by, and which parts of them."""

from collections.abc import Callable, Iterator, Mapping
from math import prod
from typing import Any, TypeAlias

import numpy as np

from ..core.dtypes import HostArray
from ..core.layout import Layout, raw_bytes
from ..kernels.family import Judge, Problem
from ..kernels.fft import judge_convolution, judge_transform
from ..kernels.gemm import judge_product
from ..kernels.map import Map
from ..plans import Plan
from ..plans.operation import is_array
from .routines import ROUTINES
from .spec import FROM_HALF, Spec
from .stock import PERIOD

Key: TypeAlias = tuple[slice, ...]
Check: TypeAlias = tuple[Key, Callable[..., float]]
"""A part of the result, and a judge that takes that part of each output."""
Stored: TypeAlias = Callable[[Layout], HostArray]

_CHECKED = 1 << 19
"""Elements of a product, transform or copy that are checked, about. A routine's judge sees them all."""
_BLOCK = 160
"""Rows and columns of a product that are checked together: more than most tiles hold."""
_ROTATION = -1, 0.6, -0.8, 0.8, 0.6
"""As rotm's param. Under it the vectors keep their size, however often they are timed."""


def conditioning(spec: Spec, stored: Stored) -> None:
    """Make random arrays, in place, into ones that pose a sensible problem."""
    if spec.family == "routine":
        if "param" in spec.operands:
            stored(spec.operands["param"][0])[...] = _ROTATION
        _posed(spec).condition(stored)
    elif spec.op in FROM_HALF and len(spec.operands["x"]) == 1 and not {"n", "s"} & spec.options.keys():
        # cuFFT is undefined unless the terms that are their own mirror image are symmetric.
        *others, last = spec.axes
        x = stored(spec.operands["x"][0])
        for index in (0, -1)[: 2 - spec.shape[last] % 2]:
            plane = x.swapaxes(last, 0)[index, None].swapaxes(0, last)
            mirror = np.roll(np.flip(plane, tuple(others)), 1, others) if others else plane
            plane[...] = (plane + mirror.conj()) / 2


def checks_of(spec: Spec, plan: Plan, host: Mapping[str, HostArray], stored: Stored) -> list[Check]:
    *inputs, old = host.values()
    if spec.family == "routine":
        return [((), _routine(spec, plan, host, stored))]
    if spec.family == "gemm":
        return [(key, _product(spec, inputs, old, key)) for key in _diagonal(spec, old.shape)]
    if spec.family == "copy":
        source = spec.copied(inputs[0])
        return [(key, _equality(source[key])) for key in ends_and_middle(old.shape, _CHECKED)]
    keys = ends_and_middle(old.shape, _CHECKED // 8, spec.axes)
    if spec.op == "convolve":
        return [(key, _convolution(spec, inputs, old, key)) for key in keys]
    return [(key, _transform(spec, plan, inputs, old, key)) for key in keys]


def ends_and_middle(shape: tuple[int, ...], most: int = 1 << 16, whole: tuple[int, ...] = ()) -> list[Key]:
    """Three blocks, of about `most` elements in all, along the longest axis that need not be `whole`."""
    free = [axis for axis in range(len(shape)) if axis - len(shape) not in whole]
    if not free or prod(shape) <= most:
        return [()]
    axis = max(free, key=shape.__getitem__)
    each = prod(shape) // shape[axis]
    count = max(1, min(shape[axis], most // each // 3))
    last = shape[axis] - count
    starts = {0, last // 2, last} if each <= _CHECKED else {last}
    return [(*[slice(None)] * axis, slice(start, start + count)) for start in starts]


def _diagonal(spec: Spec, shape: tuple[int, ...]) -> Iterator[Key]:
    batch = max(1, _CHECKED // (max(spec.shape) * _BLOCK))
    counts = (*[batch] * (len(shape) - 2), _BLOCK, _BLOCK)
    spare = [max(0, size - count) for size, count in zip(shape, counts, strict=True)]
    for starts in {tuple(each * end // 2 for each in spare) for end in (0, 1, 2)}:
        yield tuple(slice(start, start + count) for start, count in zip(starts, counts, strict=True))


def _equality(expected: HostArray) -> Judge:
    return lambda result: 0.0 if np.array_equal(result, expected) else np.inf


def _product(spec: Spec, inputs: list[HostArray], old: HostArray, key: Key) -> Judge:
    a, b = (each[key[:-2]] for each in inputs)
    a = a[..., key[-2], :] if spec.transposed("a") == "N" else a[..., key[-2]]
    b = b[..., key[-1]] if spec.transposed("b") == "N" else b[..., key[-1], :]
    left, right = spec.factors([a, b])
    accuracy = spec.options.get("precision", "highest")
    return judge_product(left, right, old.dtype, *spec.scalars, old[key], accuracy)


def _convolution(spec: Spec, inputs: list[HostArray], old: HostArray, key: Key) -> Judge:
    x, taps = inputs
    batch = [1 if axis - x.ndim in spec.axes else n for axis, n in enumerate(x.shape)]
    taps = np.broadcast_to(taps, np.maximum(taps.shape, batch))
    return judge_convolution(x[key], taps[key], spec.axes, old.dtype)


def _transform(spec: Spec, plan: Plan, inputs: list[HostArray], old: HostArray, key: Key) -> Judge:
    problem: Any = plan._binding.problem
    problem, axes, last = getattr(problem, "parts", [problem])[0], spec.axes, range(-len(spec.axes), 0)
    points, *response = (np.moveaxis(np.broadcast_to(x, inputs[0].shape)[key], axes, last) for x in inputs)
    lengths = [old.shape[axis] for axis in axes]
    lengths[-1] = problem.lengths[-1] if problem.kind == "real" else lengths[-1]
    kind = problem.dtype, problem.kind, problem.inverse, problem.scale
    judge = judge_transform(points, tuple(lengths), *kind, next(iter(response), None), problem.orthogonal)
    return lambda result: judge(np.moveaxis(result, axes, last))


def _posed(spec: Spec) -> Problem[Any]:
    """A routine's problem, whose layouts point into the case's blocks."""
    return ROUTINES[spec.op].pose({name: each for name, (each,) in spec.operands.items()}, spec.arguments)


def _routine(spec: Spec, plan: Plan, host: Mapping[str, HostArray], stored: Stored) -> Callable[..., float]:
    routine = ROUTINES[spec.op]
    if routine.judge:
        return routine.judge(routine.values(spec.shape, spec.options), *host.values())
    problem, scalars = _posed(spec), [1 if is_array(each) else each for each in plan._scalars]
    targets = list(problem.layouts.values())[-problem.outputs :]

    def read(layout: Layout) -> HostArray:
        return layout.signed(stored(layout))

    def judge_all(*results: HostArray) -> float:
        given = [spec.operands[name][0] for name in spec.outputs]
        posed = list(map(_as_posed, results, given, targets))
        if isinstance(problem, Map):
            return _by_periods(problem, read, scalars, posed)
        return judge(np.stack(posed) if len(posed) > 1 else posed[0])

    if not isinstance(problem, Map):
        judge = problem.judge(read, scalars)
    return judge_all


def _as_posed(result: HostArray, layout: Layout, target: Layout) -> HostArray:
    """An output with the axes that the problem gave it."""
    if not layout.offset and (result.dtype, result.strides) == (layout.dtype, layout.byte_strides):
        memory = raw_bytes(result.ctypes.data, layout.span.stop, result)
    else:
        layout.view(memory := np.empty(layout.span.stop, np.uint8))[...] = result
    return target.signed(target.view(memory))


def _by_periods(problem: Map, read: Stored, scalars: list[Any], results: list[HostArray]) -> float:
    """A map in parts along its longest axis. A part that is the first one over again is not judged again."""
    shape = problem.target.shape
    axis = int(np.argmax(shape))
    step = PERIOD if shape[axis] > PERIOD else max(1, (1 << 16) * shape[axis] // prod(shape))
    errors, first = [], list[HostArray]()
    for start in range(0, shape[axis], step):
        key = (*[slice(None)] * axis, slice(start, start + step))

        def part(layout: Layout, key: Key = key) -> HostArray:
            return np.broadcast_to(read(layout), shape)[key]

        found = [each[key] for each in results]
        seen = [*found, *map(part, problem.layouts.values())]
        if not (first and all(map(np.array_equal, seen, first))):
            errors.append(problem.judge(part, scalars)(np.stack(found)))
        first = first or seen
    return float(np.max(errors))
