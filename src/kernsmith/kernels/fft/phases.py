"""Ports that multiply their points by something."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...codegen import Complex, Index, Number, Table, fma, pack
from .ports import EVERY_AXIS, Axis, Late, Port, Reindexed, Run, Wrapper


@dataclass(frozen=True)
class Tabled(Port):
    """Constants along the last axis, the same for every row."""

    table: Table

    reach = 1

    def read(self, run: Run) -> list[Number]:
        first = self.table.at(run.start[-1])
        return [first[i * run.step[-1]] for i in run.picks]

    def reindexed(self, axes: Sequence[Axis], origin: Sequence[int] = ()) -> Port:
        """The last of `axes` comes from its own."""
        moves = tuple((0, axis.weight) if axis.old == axes[-1].old else (None, 0) for axis in axes)
        return self if moves == ((None, 0),) * (len(axes) - 1) + ((0, 1),) else _Spread(self, moves, (0,), ())


@dataclass(frozen=True)
class _Spread(Reindexed):
    """A table along several axes."""

    def reindexed(self, axes: Sequence[Axis], origin: Sequence[int] = ()) -> Port:
        olds = ((None, 0) if axis.old is None else self.moves[axis.old] for axis in axes)
        moves = tuple((old, weight * axis.weight) for (old, weight), axis in zip(olds, axes, strict=True))
        start = sum(index * weight for index, (_, weight) in zip(origin, self.moves, strict=False))
        return replace(self, moves=moves, origin=(Late(self.origin[0] + start) if start else self.origin[0],))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Weighted(Wrapper):
    factor: Port

    @property
    def own_reach(self) -> int:
        return 1 if isinstance(self.factor, Tabled) else EVERY_AXIS

    def read(self, run: Run) -> list[Number]:
        return self._times(run, self.inner.read(run))

    def write(self, run: Run, numbers: Sequence[Number]) -> None:
        self.inner.write(run, self._times(run, numbers))

    def _times(self, run: Run, numbers: Sequence[Number]) -> list[Number]:
        factors = self.factor.read(replace(run, dry=False))
        return [fma(number, factor, 0.0) for number, factor in zip(numbers, factors, strict=True)]


@dataclass(frozen=True)
class Rotated(Wrapper):
    """The twiddles between the passes of a split: point p of transform j is multiplied by w^(p j)."""

    coarse: Table
    fine: Table
    step: int
    weights: tuple[int, ...]
    """Of the axes before the last, which make up j."""

    @property
    def own_reach(self) -> int:
        return 1 + len(self.weights)

    def read(self, run: Run) -> list[Number]:
        return list(self.read_lanes([run]))

    def write(self, run: Run, numbers: Sequence[Number]) -> None:
        self.write_lanes([run], numbers)

    def read_lanes(self, runs: Sequence[Run]) -> list[Complex]:
        return self._times(runs, self.inner.read_lanes(runs))

    def write_lanes(self, runs: Sequence[Run], numbers: Sequence[Number]) -> None:
        self.inner.write_lanes(runs, self._times(runs, numbers))

    def _times(self, runs: Sequence[Run], numbers: Sequence[Number]) -> list[Complex]:
        def transform(run: Run) -> Index:
            indices = run.start[-self.own_reach : -1]
            return run.k.let(sum(i * weight for i, weight in zip(indices, self.weights, strict=True)), "j")

        def power(point: Index) -> Complex:
            return Complex.of(pack([self._power(j * point) for j in transforms]))

        transforms = list(map(transform, runs))
        start, step, picks = runs[0].start[-1], runs[0].step[-1], runs[0].picks
        factors = [power(start + picks[0] * step)] * (len(picks) if isinstance(step, int) and not step else 1)
        while len(factors) < len(picks):  # only the doublings come from the tables
            doubling = power(len(factors) * step)
            factors += [factor * doubling for factor in factors[: len(picks) - len(factors)]]
        return [Complex.of(number) * factor for number, factor in zip(numbers, factors, strict=True)]

    def _power(self, exponent: Index) -> Complex:
        return Complex.of(self.coarse[exponent // self.step]) * self.fine[exponent % self.step]
