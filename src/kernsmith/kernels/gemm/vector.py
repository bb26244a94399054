"""The engine for a product with one row or one column, which is a matrix times a vector."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...core.layout import Layout
from ..family import Arena, Config, Problem, Setting, Settings
from ..matrix import Form
from ..matvec import Matvec
from ..reduce import Reduce
from . import model
from .engine import Engine
from .product import PLAIN, SCALARS


@dataclass(frozen=True)
class VectorConfig(Config):
    ENGINE: int


class Vector(Engine[VectorConfig]):
    """It poses a smaller problem, which has the parameters."""

    number = 6

    @property
    def unmet(self) -> str:
        product, (m, n, k, _) = self.product, self.product.sizes
        if product.triangular or product.weights not in (PLAIN, SCALARS):
            return "a general product"
        return "" if min(m, n) == 1 < k else "m or n of 1, and k above 1"

    def propose(self, given: Settings) -> VectorConfig:
        return VectorConfig(self.number).updated(given)

    def constrain(self, config: VectorConfig) -> None:
        pass

    def duration(self, config: VectorConfig) -> float:
        return 3.5 + 1.1 * float(
            model.streaming(self.product.operand_bytes + self.product.target.nbytes, self.limits)
        )

    def space(self) -> Mapping[str, Sequence[Setting]]:
        return {}

    def lower(self, config: VectorConfig, arena: Arena) -> Iterator[Problem[Any]]:
        product = self.product if self.product.sizes.n == 1 else self.product.turned()
        (m, _, k, _), plain = product.sizes, product.weights == PLAIN
        x, y = _first(product.b), _first(product.target.move_last(-2))
        if m == 1 and plain:
            yield Reduce.of("dot", [_first(product.a), x], _first(y))
        else:
            form = Form("dense", k, m, k, m, transposed=True)
            yield Matvec.of(form, product.a, x, y, product.alpha, product.beta, plain)


def _first(layout: Layout) -> Layout:
    """Without its last axis."""
    return layout.with_axes(layout.axes[:-1])
