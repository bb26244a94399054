"""Which butterfly touches which point.

A group's points form an array with one axis for its rows and one for each radix. Stage s transforms along
axis s, in place, so no work-item waits for another between reading its points and writing them back.
Time runs through a dimension's radix axes in C order and frequency in Fortran order, which sorts the result,
as in Stockham's scheme. Going back from frequency to time, the same stages run in reverse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ...core.integers import ceil_div
from .config import FftConfig, Form

BANK_BYTES = 128
"""Of shared memory, after which its banks repeat."""


@dataclass(frozen=True)
class Stage:
    radices: tuple[int, ...]
    dimensions: tuple[int, ...]
    """Of each axis. The rows' axis has the radix 1 and the dimension -1."""
    extents: tuple[int, ...]
    """Less than the radices where symmetry or a cluster leaves a group only some of an axis."""
    axis: int
    order: tuple[int, ...]
    """The other axes, slowest first, as they number the butterflies."""
    real_axis: int
    """The one whose butterflies turn real points into half a spectrum, or 0."""

    @property
    def radix(self) -> int:
        return self.radices[self.axis]

    @property
    def kept(self) -> int:
        """A butterfly's results."""
        return self.radix // 2 + 1 if self.axis == self.real_axis else self.radix

    @property
    def count(self) -> int:
        return prod(self.extents) // self.extents[self.axis]

    @property
    def span(self) -> int:
        """The length of the transforms that are left to do in this dimension after this stage."""
        return self._weight(self.axis, range(self.axis + 1, len(self.radices)))

    def project(self, butterfly: Any, weights: Sequence[int]) -> Any:
        """Sum a butterfly's index on each other axis times that axis's weight. Takes NumPy arrays too."""
        runs: list[tuple[int, int]] = []
        for axis in reversed(self.order):
            if runs and weights[axis] == prod(runs[-1]):
                runs[-1] = runs[-1][0] * self.extents[axis], runs[-1][1]
            elif self.extents[axis] > 1:
                runs.append((self.extents[axis], weights[axis]))
        total, below = 0, 1
        for extent, weight in runs:
            digit = butterfly // below
            below *= extent
            total += (digit if below == self.count else digit % extent) * weight
        return total

    def digit(self, butterfly: Any, axis: int) -> Any:
        return self.project(butterfly, [int(other == axis) for other in range(len(self.extents))])

    def time(self, butterfly: Any, dimension: int) -> Any:
        """Its place in what is left to transform. In the first stage, that is where its first input is."""
        axes = range(len(self.radices))
        return self.project(
            butterfly,
            [
                self._weight(a, axes[a + 1 :]) * (a > self.axis and self.dimensions[a] == dimension)
                for a in axes
            ],
        )

    def frequency(self, butterfly: Any, dimension: int) -> Any:
        """Where the first output of a butterfly of the last stage belongs."""
        axes = range(len(self.radices))
        return self.project(
            butterfly, [self._weight(a, axes[:a]) * (self.dimensions[a] == dimension) for a in axes]
        )

    def _weight(self, axis: int, others: range) -> int:
        return prod(
            self.radices[other] for other in others if self.dimensions[other] == self.dimensions[axis]
        )


def stages_of(form: Form, config: FftConfig, columns: tuple[bool, bool]) -> list[Stage]:
    """Neighbouring work-items touch neighbouring memory: along a row, or for columns across the rows.

    `columns` is for the side of time, and for that of frequency.
    """
    dimensions, radices = zip((-1, 1), *form.sequence(config.RADICES), strict=True)
    real_axis, last = form.real_axis(config.RADICES), len(radices) - 1
    extents = (config.ROWS // config.LANES, *form.extents(config.RADICES, config.CLUSTER))
    stages = []
    for axis in range(1, last + 1):
        others = [other for other in range(1, last + 1) if other != axis]
        others.sort(key=lambda other: (dimensions[other], -other if axis == last else other))
        order = (*others, 0) if columns[axis == last] else (0, *others)
        own = (extents[0], *radices[1:]) if axis < real_axis else extents  # before the symmetry halves it
        stages.append(Stage(radices, dimensions, own, axis, order, real_axis))
    return stages


def arrange(
    stages: Sequence[Stage], itemsize: int, room: int, banked: bool, spare: int
) -> tuple[list[int], int]:
    """Strides for the group's array in shared memory, and its size, padded against bank conflicts.

    Each row is followed by at least `spare` more points.
    """
    stages = [stage for stage in stages if stage.axis >= stage.real_axis]
    extents, dimensions = stages[0].extents, stages[0].dimensions
    radix_axes = sorted(range(1, len(extents)), key=lambda axis: (dimensions[axis], axis), reverse=True)
    across = stages[0].order[-1] == 0 and extents[0] > 1 and len(stages[0].order) > 1
    nesting = [0, *radix_axes] if across else [*radix_axes, 0]
    banks = min(32, BANK_BYTES // itemsize)

    def strides_with(pads: dict[int, int]) -> tuple[list[int], int]:
        strides, size = [0] * len(extents), 1
        for axis in nesting:
            strides[axis] = size + pads.get(axis, 0) + spare * (axis == 0)
            size = strides[axis] * extents[axis]
        return strides, size

    def cost(pads: dict[int, int]) -> float:
        strides, size = strides_with(pads)
        if size * itemsize > room:
            return float("inf")
        passes = sum(
            (1 + (0 < i < len(stages) - 1)) * _passes(stage, strides, banks) for i, stage in enumerate(stages)
        )
        return passes + 4 * size / prod(extents) + 0.05 * sum(pad > 0 for pad in pads.values())

    pads: dict[int, int] = {}
    paddable = [axis for axis in nesting if extents[axis] > 1][1:]
    for axis in paddable[::-1] + paddable[1:] if banked else ():
        pads = min(({**pads, axis: pad} for pad in range(banks)), key=cost)
    return strides_with(pads)


def _passes(stage: Stage, strides: Sequence[int], banks: int) -> float:
    """How many turns one access takes on average, judged by the first few warps."""
    butterflies = np.arange(min(stage.count, 256))
    slots = butterflies // banks * banks + stage.project(butterflies, strides) % banks
    phases = ceil_div(len(butterflies), banks)
    return float(np.bincount(slots, minlength=phases * banks).reshape(phases, banks).max(axis=1).mean())
