"""Products with a symmetric or triangular factor, or with a triangular result."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...codegen import Step
from ...core.dtypes import HALVES, HostArray, is_complex, promote
from ...core.layout import Layout
from ...core.limits import Limits
from ..composite import Composite
from ..copy import Copy
from ..family import Arena, C, Config, Problem
from ..gemm import SCALARS, Gemm
from ..map import Map
from .direct import direct_product
from .squares import Square, mending


@dataclass(frozen=True)
class Structured(Composite[C]):
    """It does about half of a general product's work. Its last field is the target."""

    alpha: Layout | None

    def _flops(self, depth: int) -> float:
        return self.target.size * depth * (4.0 if is_complex(self.target.dtype) else 1.0)


@dataclass(frozen=True)
class SymmetricProduct(Structured[Config]):
    """target = alpha * square @ other + beta * target."""

    beta: Layout | None
    square: Square
    other: Layout
    target: Layout

    @property
    def flops(self) -> float:
        return 2 * self._flops(self.square.size)

    @property
    def traffic(self) -> int:
        return self.square.layout.distinct().nbytes // 2 + self.other.distinct().nbytes + self.target.nbytes

    def lower(self, config: Config, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        step, whole = self.square.filled(arena, limits)
        yield step
        yield Gemm.of(whole, self.other, self.target, weights=SCALARS, alpha=self.alpha, beta=self.beta)


@dataclass(frozen=True)
class InPlace(Structured[C]):
    """The target is an operand too, and `square` acts on it from the left."""

    square: Square
    target: Layout

    @property
    def updates(self) -> bool:
        return True

    def condition(self, stored: Callable[[Layout], HostArray]) -> None:
        """So near the identity that the target keeps its size, however often it is timed."""
        square, diagonal = stored(self.square.layout), range(self.square.size)
        square /= 4 * self.square.size
        square[..., diagonal, diagonal] = -1

    @property
    def flops(self) -> float:
        return self._flops(self.square.size)

    @property
    def traffic(self) -> int:
        return self.square.layout.distinct().nbytes // 2 + 2 * self.target.nbytes


class TriangularProduct(InPlace[Config]):
    """target = alpha * square @ target."""

    def lower(self, config: Config, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        square, target = self.square, self.target
        if direct := direct_product(square, target, self.alpha, limits):
            yield direct
            return
        step, whole = square.filled(arena, limits)
        yield step
        old = target.arranged(arena.take(target.dtype, target.shape), target.shape)
        yield Copy.of(target, old)
        structure: dict[str, Any] = {"triangular": "b", "sign": -1 if square.upper else 1}
        yield (gemm := Gemm.of(whole, old, target, weights=("alpha", "0"), alpha=self.alpha, **structure))
        yield mending(square, old, target, replace(gemm, alpha=self.alpha).scalars()[0], limits)


@dataclass(frozen=True)
class RankUpdate(Structured[Config]):
    """One triangle of target = alpha * left @ right + beta * target. `mirrored` adds its transpose."""

    beta: Layout | None
    left: Layout
    right: Layout
    upper: bool
    mirrored: bool
    hermitian: bool
    """The transpose is conjugated, and the diagonal is real."""
    target: Layout

    @property
    def flops(self) -> float:
        return self._flops(self.left.shape[-1]) * (1 + self.mirrored)

    @property
    def traffic(self) -> int:
        factors = {each.slot: each.distinct().nbytes for each in (self.left, self.right)}
        return sum(factors.values()) + self.target.nbytes // 2

    def lower(self, config: Config, limits: Limits, arena: Arena) -> Iterator[Problem[Any]]:
        target, pairs = self.target, [(self.left, self.right)]
        if self.mirrored:
            right, left = (each.move_last(-2).conjugated(self.hermitian) for each in pairs[0])
            pairs.append((left, right))
        if self.mirrored and target.dtype in HALVES and self.left.size:  # one product rounds once
            lefts, rights = zip(*pairs, strict=True)
            (left, copies), (right, more) = _joined(lefts, -1, arena), _joined(rights, -2, arena)
            yield from copies + more
            pairs = [(left, right)]
        shared: dict[str, Any] = {
            "alpha": self.alpha,
            "beta": self.beta,
            "triangular": "target",
            "sign": 1 if self.upper else -1,
        }
        for pair, weights in zip(pairs, (SCALARS, ("conj " * self.hermitian + "alpha", "1")), strict=False):
            with arena.lending():
                yield Gemm.of(*pair, target, weights=weights, **shared)
        if self.hermitian and is_complex(target.dtype):
            *batch, (size, down), (_, along) = target.axes
            diagonal = target.with_axes([*batch, (size, down + along), (1, 1)])
            formula = "real_if_updated" if self.left.size else "real_if_scaled"
            yield Map.of(formula, [diagonal], [self.alpha, self.beta])


def _joined(halves: tuple[Layout, ...], axis: int, arena: Arena) -> tuple[Layout, list[Copy]]:
    """Two factors end to end along K, and the copies that put them there."""
    shape, depth = list(halves[0].shape), halves[0].shape[axis]
    shape[axis] *= 2
    whole = halves[0].arranged(arena.take(promote(*(each.dtype for each in halves)), shape), shape)
    return whole, [
        Copy.of(each, whole.stretch(axis, i * depth, (i + 1) * depth)) for i, each in enumerate(halves)
    ]
