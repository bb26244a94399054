"""Which butterfly touches which point.

A group's points form an array with one axis for its rows and one for each radix. Stage s transforms along
axis s, in place, so no work-item waits for another between reading its points and writing them back.
The first stage reads the radix axes in C order and the last writes them in Fortran order, which sorts
the result, as in Stockham's scheme.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from .config import FftConfig

_BANK_BYTES = 128


@dataclass(frozen=True)
class Stage:
    extents: tuple[int, ...]
    axis: int
    order: tuple[int, ...]
    """The other axes, slowest first, as they number the butterflies."""

    @property
    def radix(self) -> int:
        return self.extents[self.axis]

    @property
    def count(self) -> int:
        return prod(self.extents) // self.radix

    @property
    def span(self) -> int:
        """The length of the transforms that are left to do after this stage."""
        return prod(self.extents[self.axis + 1 :])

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

    def row(self, butterfly: Any) -> Any:
        return self.project(butterfly, [1] + [0] * (len(self.extents) - 1))

    def remainder(self, butterfly: Any) -> Any:
        """Its place in what is left to transform. In the first stage, that is where its first input is."""
        later = [prod(self.extents[axis + 1 :]) * (axis > self.axis) for axis in range(len(self.extents))]
        return self.project(butterfly, later)

    def frequency(self, butterfly: Any) -> Any:
        """Where the first output of a butterfly of the last stage belongs."""
        return self.project(
            butterfly, [0] + [prod(self.extents[1:axis]) for axis in range(1, len(self.extents))]
        )


def stages_of(config: FftConfig, columns_in: bool, columns_out: bool) -> list[Stage]:
    """Neighbouring work-items touch neighbouring memory: along a row, or for columns across the rows."""
    extents, last = (config.ROWS // config.LANES, *config.RADICES), len(config.RADICES)
    stages = []
    for axis in range(1, last + 1):
        others = [other for other in range(1, last + 1) if other != axis]
        if axis == last:
            others.reverse()
        columns = columns_out if axis == last else columns_in
        stages.append(Stage(extents, axis, (*others, 0) if columns else (0, *others)))
    return stages


def arrange(stages: Sequence[Stage], itemsize: int, room: int, banked: bool) -> tuple[list[int], int]:
    """Strides for the group's array in shared memory, and its size, padded against bank conflicts."""
    extents = stages[0].extents
    radix_axes = range(len(extents) - 1, 0, -1)
    nesting = [0, *radix_axes] if stages[0].order[-1] == 0 and extents[0] > 1 else [*radix_axes, 0]
    banks = min(32, _BANK_BYTES // itemsize)

    def strides_with(pads: dict[int, int]) -> tuple[list[int], int]:
        strides, size = [0] * len(extents), 1
        for axis in nesting:
            strides[axis] = size + pads.get(axis, 0)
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
    phases = -(-len(butterflies) // banks)
    return float(np.bincount(slots, minlength=phases * banks).reshape(phases, banks).max(axis=1).mean())
