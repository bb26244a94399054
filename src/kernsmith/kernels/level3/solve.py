"""Triangular systems with many right-hand sides: substitution on the diagonal, and products for the rest.

No block is inverted, so the solution is backward stable however ill-conditioned the triangle is.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any, TypeAlias

from ...codegen import Size, Step
from ...core.dtypes import HALVES, arithmetic, at_precision, float32, float64, is_complex
from ...core.integers import ceil_div, round_up
from ...core.layout import Layout
from ...core.limits import Limits
from ..copy import Copy
from ..family import FLAG, VECTOR_WIDTHS, Arena, Problem, Settings
from ..gemm import Gemm
from ..gemm.product import Weight, as_stored, is_deep, without_repeats
from ..map import Map
from ..matrix import Form
from ..scalars import Coefficient
from ..solve.problem import MOST_ALONE, Solve
from ..views import Grid, View, vector_width
from .panels import (
    COMPLEX_TILES,
    REAL_TILES,
    PanelConfig,
    Sides,
    Tile,
    packing,
    substitute_panel,
)
from .products import InPlace
from .squares import Square
from .substitution import SubstitutionConfig, Triangle, substitute

AnyConfig: TypeAlias = SubstitutionConfig | PanelConfig


class TriangularSolve(InPlace[AnyConfig]):
    """square @ solution = alpha * target, and the solution replaces the target."""

    def propose(self, limits: Limits, given: Settings) -> AnyConfig:
        by_panels = limits.is_cpu and not given.keys() & {"BLOCKS", "COLUMNS"}
        config = self._panels(limits, given) if by_panels else self._blocks(limits, given)
        singly = self._has_few_sides(limits) or self._has_tiny_items(limits)
        return config.updated(given or {"SINGLY": int(singly)})

    def _panels(self, limits: Limits, given: Settings) -> PanelConfig:
        dtype, columns = arithmetic(self.target.dtype), self.target.shape[-1]
        lanes, items = limits.lanes(dtype), prod(self.target.shape[:-2])

        def duration(tile: Tile) -> float:
            groups = items * ceil_div(columns, tile.vectors * lanes)
            return ceil_div(groups, limits.compute_units) * tile.vectors / tile.speed

        rows, vectors, _ = min(COMPLEX_TILES if is_complex(dtype) else REAL_TILES, key=duration)
        config = PanelConfig(rows, vectors, lanes, 1024, 0).updated(given)
        while config.DEPTH > 1 and config.shared_bytes(dtype) > limits.shared_bytes:
            config = replace(config, DEPTH=config.DEPTH // 2)
        return replace(config, PACK=int(self._packs(config.width)))

    def _packs(self, width: int) -> bool:
        """A copy costs a pass and a launch, which a triangle earns back if enough panels read it."""
        a = self.square.layout
        reads_well = a.strides[-1] == 1 and a.dtype in (float32, float64)
        sides = self.target.size * self.square.size // max(1, without_repeats(a).size)
        return not reads_well and sides >= 6 * width and self.flops >= 1 << 25

    def _blocks(self, limits: Limits, given: Settings) -> SubstitutionConfig:
        dtype, columns = arithmetic(self.target.dtype), self.target.shape[-1]
        rows = 8 if limits.is_cpu or dtype.itemsize > 8 or self.square.size <= 8 else 16
        lanes = limits.lanes(dtype) if columns > 2 else 1
        # One group fills a compute unit, so a second round of them would double the time.
        each = round_up(ceil_div(self.target.size, self.square.size * limits.compute_units), 16)
        across = 1 if limits.is_cpu else min(limits.max_threads, 64, max(32, each) if columns > 8 else 8)
        config = SubstitutionConfig(rows, lanes, 1, across)
        while config.COLUMNS > 1 and config.shared_bytes(dtype) > limits.shared_bytes:
            config = replace(config, COLUMNS=config.COLUMNS // 2)
        config = config.updated(given)
        for blocks in (2, 4, 8, 16)[: 3 if limits.is_cpu else 4]:
            larger = replace(config, BLOCKS=blocks)
            fits = (
                larger.shared_bytes(dtype) <= limits.shared_bytes
                and blocks * larger.COLUMNS <= limits.max_threads
            )
            config = larger if fits and config.leaf < self.square.size else config
        return config

    def _has_few_sides(self, limits: Limits) -> bool:
        """So few that reading the triangle once for each costs less than a long chain of launches."""
        sides = self.target.size // self.square.size
        most, small = (1, 512) if limits.is_cpu else (limits.compute_units // 2, 64)
        return self.square.size > small and sides <= most and self.target.nbytes <= 1 << 20

    def _has_tiny_items(self, limits: Limits) -> bool:
        """Too small to occupy a group, and more than run at once."""
        *batch, size, columns = self.target.shape
        is_small = size <= MOST_ALONE and size * columns * arithmetic(self.target.dtype).itemsize <= 1024
        return is_small and not limits.is_cpu and prod(batch) > 32 * limits.compute_units

    def constrain(self, config: AnyConfig, limits: Limits) -> None:
        dtype = arithmetic(self.target.dtype)
        if isinstance(config, PanelConfig):
            config.require_within(range(1, 33), "ROWS")
            config.require_within(range(1, 5), "VECTORS")
            config.require_within(range(1, 8193), "DEPTH")
            config.require_within(FLAG, "PACK")
            threads = 1
        else:
            config.require_within((1, 2, 4, 8, 16, 32), "ROWS", "BLOCKS")
            config.require_within(range(1, 1025), "COLUMNS")
            threads = config.BLOCKS * config.COLUMNS
        config.require_within(FLAG, "SINGLY")
        config.require_within([each for each in VECTOR_WIDTHS if each <= limits.lanes(dtype)], "LANES")
        config.require_fit(threads, config.shared_bytes(dtype), limits)

    def lower(self, config: AnyConfig, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        x = target = self.target
        if widens := target.dtype in HALVES:
            x = target.arranged(arena.take(float32, target.shape), target.shape)
            yield Copy.of(target, x)
        if config.SINGLY:
            yield from self._singly(x)
        else:
            yield from self._solve(self.square, x, True, config, limits, arena)
        if widens:
            yield Copy.of(x, target)

    def _singly(self, x: Layout) -> Iterator[Problem[Any]]:
        square, sides, n = self.square, x.move_last(-2), self.square.size
        form = Form("dense", n, n, n * (not square.upper), n * square.upper, square.structure)
        yield Map.of("scal", [x], [self.alpha])
        yield Solve.of(form, square.layout.insert_axis(x.ndim - 2).broadcast((*sides.shape, n)), sides)
        yield Map.of("void", [x], [self.alpha])

    def _solve(
        self, square: Square, x: Layout, scales: bool, config: AnyConfig, limits: Limits, arena: Arena
    ) -> Iterator[Step | Problem[Any]]:
        """`scales` says that x has yet to be multiplied by alpha."""
        if (size := square.size) <= config.leaf:
            with arena.lending():
                yield from self._leaf(square, x, scales, config, limits, arena)
            return
        middle = round_up(size, 2 * config.leaf) // 2
        first, second = ((0, middle), (middle, size))[:: -1 if square.upper else 1]
        known, rest = x.stretch(-2, *first), x.stretch(-2, *second)
        yield from self._solve(square.block(*first), known, scales, config, limits, arena)
        with arena.lending():
            block = square.layout.stretch(-2, *second).stretch(-1, *first)
            yield Gemm.of(block, known, rest, weights=("-1", "alpha" if scales else "1"), alpha=self.alpha)
        yield from self._solve(square.block(*second), rest, False, config, limits, arena)

    def _leaf(
        self, square: Square, x: Layout, scales: bool, config: AnyConfig, limits: Limits, arena: Arena
    ) -> Iterator[Step]:
        a = square.layout.flip(-1).flip(-2) if square.upper else square.layout
        *batch, size, columns = x.shape
        view, unit = View.of("a", a, constant=True), square.structure == "unit"
        triangle = Triangle(view, is_deep(a), unit, Size("n", size))
        groups = Grid.of("groups", (*batch, ceil_div(columns, config.width)))
        alpha = Weight(Coefficient.of("alpha", self.alpha, x.dtype, 0))
        common = alpha, Size("scales", int(scales)), groups, Size("columns", columns), config
        if isinstance(config, SubstitutionConfig):
            arguments = triangle, View.of("x", x.flip(-2) if square.upper else x), *common
            yield Step(substitute, arguments, groups.count.value, config.BLOCKS * config.COLUMNS)
            return
        packed = None
        if config.PACK:
            step, packed = packing(triangle, at_precision(a.dtype, x.dtype), config.ROWS, arena)
            yield step
        stored = as_stored(x)
        sides = Sides(
            View.of("x", stored, vector_width(stored, config.LANES, limits)), is_deep(x), square.upper
        )
        yield Step(substitute_panel, (triangle, packed, sides, *common), groups.count.value, 1)
