"""Triangular systems with many right-hand sides: substitution on the diagonal, and products for the rest.

No block is inverted, so the solution is backward stable however ill-conditioned the triangle is.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any, TypeAlias

from ...codegen import Size, Step
from ...core.dtypes import HALVES, arithmetic, at_precision, float32, is_complex, real_part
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
from ..solve import Solve
from ..views import Grid, View, vector_width
from .panels import (
    COMPLEX_TILES,
    REAL_TILES,
    Packed,
    PanelConfig,
    Sides,
    Tile,
    pack_triangle,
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
        return config.updated(given or {"SINGLY": int(self._has_few_sides(limits))})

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
        return replace(config, PACK=int(self.square.size > 64))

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
        most = 1 if limits.is_cpu else limits.compute_units // 2
        return self.square.size > 64 and sides <= most and self.target.nbytes <= 1 << 20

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
        yield from (
            self._singly(x) if config.SINGLY else self._solve(self.square, x, True, config, limits, arena)
        )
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
        a, (*batch, size, columns) = (
            square.layout.flip(-1).flip(-2) if square.upper else square.layout,
            x.shape,
        )
        triangle = Triangle(
            View.of("a", a, constant=True), is_deep(a), square.structure == "unit", Size("n", size)
        )
        alpha = Weight(Coefficient.of("alpha", self.alpha, x.dtype, 0)), Size("scales", int(scales))
        groups, count = Grid.of("groups", (*batch, ceil_div(columns, config.width))), Size("columns", columns)
        if isinstance(config, SubstitutionConfig):
            arguments = (
                triangle,
                View.of("x", x.flip(-2) if square.upper else x),
                *alpha,
                groups,
                count,
                config,
            )
            yield Step(substitute, arguments, groups.count.value, config.BLOCKS * config.COLUMNS)
            return
        packed = None
        if config.PACK:
            items, dtype = without_repeats(a).shape[:-2], at_precision(a.dtype, x.dtype)
            planes = 1 + is_complex(dtype), size * (size + 1) // 2
            copy = arena.take(real_part(dtype), (*items, *planes))
            strips = Grid.of("strips", (*items, ceil_div(size, config.ROWS)))
            yield Step(
                pack_triangle,
                (triangle, Packed(View.of("packed", copy), dtype), strips, config.ROWS),
                strips.count.value,
                1,
            )
            packed = Packed(View.of("packed", copy.broadcast((*batch, *planes)), constant=True), dtype)
        stored = as_stored(x)
        sides = Sides(
            View.of("x", stored, vector_width(stored, config.LANES, limits)), is_deep(x), square.upper, count
        )
        yield Step(substitute_panel, (triangle, packed, sides, *alpha, groups, config), groups.count.value, 1)
