"""Ports as a kernel has them: their arrays and late integers have become its parameters."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from itertools import count
from typing import Any

from ...codegen import Complex, Index, Number, Scalar, Size, Table, Truth, cast, pack, unpack
from ...codegen.values import from_parts, parts
from ...core.dtypes import at_precision, float32, float64
from ...core.layout import Layout
from ...core.limits import Limits
from ..views import View
from .ports import Late, Port, Run, Stored, Wrapper


@dataclass(frozen=True)
class Viewed(Port):
    """What a Stored becomes in a kernel."""

    planes: tuple[View, ...]

    def read(self, run: Run) -> list[Number]:
        planes = []
        for view in self.planes:
            first, stride = view.at(run.start), _dot(run.step, view.strides)
            for i in run.picks if run.dry else ():
                first.at(i * stride).prefetch(1)
            dtype = at_precision(view.memory.dtype, run.dtype)
            planes.append([cast(first[i * stride], dtype) for i in run.picks])
        return planes[0] if len(planes) == 1 else [from_parts(pair) for pair in zip(*planes, strict=True)]

    def write(self, run: Run, numbers: Sequence[Number]) -> None:
        for which, view in enumerate(self.planes):
            first, stride = view.at(run.start), _dot(run.step, view.strides)
            for i, number in zip(run.picks, numbers, strict=True):
                first[i * stride] = number if len(self.planes) == 1 else parts(Complex.of(number))[which]

    def read_lanes(self, runs: Sequence[Run]) -> list[Complex]:
        if (adjacent := self._adjacent(runs)) is False:
            return super().read_lanes(runs)
        run, view = runs[0], self.planes[0]
        points = [Complex.of(run.k.variable(run.dtype, "point", len(runs))) for _ in run.picks]
        for together in run.k.either(adjacent):
            if together:
                first, stride = view.at(run.start), _dot(run.step, view.strides)
                run.k.assign(points, [pack(first.load(i * stride, len(runs))) for i in run.picks])
            else:
                run.k.assign(points, super().read_lanes(runs))
        return points

    def write_lanes(self, runs: Sequence[Run], numbers: Sequence[Number]) -> None:
        run, view = runs[0], self.planes[0]
        for together in run.k.either(self._adjacent(runs)):
            if together:
                first, stride = view.at(run.start), _dot(run.step, view.strides)
                for i, number in zip(run.picks, numbers, strict=True):
                    first.store(i * stride, unpack(number, len(runs)))
            else:
                super().write_lanes(runs, numbers)

    def _adjacent(self, runs: Sequence[Run]) -> Truth:
        """Whether the runs are columns side by side, which one vector access serves."""
        (view, *others), first, last = self.planes, runs[0].start, runs[-1].start
        if others or len(runs) == 1 or view.memory.dtype != runs[0].dtype:
            return False
        axis = max(axis for axis in range(len(first)) if first[axis] is not last[axis])  # the batch's last
        stride = view.strides[axis]
        return isinstance(stride, int) and stride == 1 and last[axis] >= first[axis] + len(runs) - 1


def on_device(
    port: Port, name: str, limits: Limits, baked: Collection[int] = (), streaming: bool = False
) -> Port:
    """Strides that have a value in `baked` become constants."""
    names = (f"{name}{number or ''}" for number in count())

    def view(layout: Layout, constant: bool) -> View:
        made = View.of(next(names), layout, constant=constant, baked=() if constant else baked)
        return replace(made, memory=replace(made.memory, streaming=streaming))

    def bind(part: Any) -> Any:
        if isinstance(part, Stored):
            return Viewed(tuple(view(plane, part.constant) for plane in part.planes))
        if isinstance(part, Late):
            return Size(next(names), int(part))
        if isinstance(part, Scalar) and part.dtype == float64 and not limits.fp64:
            return Scalar(part.code, float32, part.position, part.part)
        if isinstance(part, Table):
            return replace(part, name=next(names))
        if isinstance(part, Port):
            return replace(part, **{each.name: bind(getattr(part, each.name)) for each in fields(part)})  # type: ignore[arg-type, type-var]
        return tuple(map(bind, part)) if type(part) is tuple else part

    bound: Port = bind(port)
    return bound


def base_of(port: Port) -> Viewed:
    """What has become of a port's base in a kernel."""
    return port if isinstance(port, Viewed) else base_of(port.inner)  # type: ignore[attr-defined]


def diverted(port: Port, base: Port) -> Port:
    """The same wrappers around another base."""
    return replace(port, inner=diverted(port.inner, base)) if isinstance(port, Wrapper) else base


def _dot(indices: Sequence[Index], strides: Sequence[Index]) -> Index:
    return sum(index * stride for index, stride in zip(indices, strides, strict=True))
