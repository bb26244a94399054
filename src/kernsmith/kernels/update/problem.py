"""A rank update as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...codegen import Step
from ...core.dtypes import HostArray
from ...core.layout import Layout, coalesce_batch
from ...core.limits import Limits
from ..family import Arena, Judge, Key, Setting, Settings
from ..matrix import Form, MatrixRoutine
from ..routine import judge_sums
from ..scalars import Coefficient, host_value, widened
from ..tiles import TileConfig, Tiling
from ..views import View, vector_width
from .kernels import update_tile


@dataclass(frozen=True)
class Update(MatrixRoutine[TileConfig]):
    """M += alpha * outer(x, y). With two vectors, a symmetric or Hermitian M gets the mirror image too."""

    form: Form
    x: Layout
    y: Layout | None
    """None stands for x."""
    alpha: Layout | None
    target: Layout

    family = "update"
    matrix = "target"

    @staticmethod
    def of(form: Form, x: Layout, y: Layout | None, alpha: Layout | None, a: Layout) -> "Update":
        """The vectors have the batch axes of a."""
        form, a = form.normal(a)
        alpha, left, right, a = coalesce_batch([alpha, x, y, a], a.ndim - form.axes)
        if form.transposed:
            form, left, right = replace(form, transposed=False), right, left
        return Update(form, left, right, alpha, a)

    @property
    def _rank(self) -> int:
        return 2 if self.form.is_mirrored and self.y else 1

    @cached_property
    def key(self) -> Key:
        return self._matrix_key(f"rank {self._rank}")

    @property
    def updates(self) -> bool:
        return True

    @property
    def scalar_count(self) -> int:
        return 1

    @property
    def flops(self) -> float:
        return super().flops * self._rank

    def propose(self, limits: Limits, given: Settings) -> TileConfig:
        across = 64 if limits.is_cpu else 32 if self.form.is_bounded else 256
        config = TileConfig.suiting(
            self.form, self.target.dtype, limits, across, 2 if limits.is_cpu else 1, 4
        )
        return config.updated(given)

    def constrain(self, config: TileConfig, limits: Limits) -> None:
        config.constrain()
        config.require_fit(config.threads, 0, limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        return TileConfig.space(limits)

    def _lengths(self, form: Form) -> dict[str, int]:
        return {"x": form.lines, "y": form.length}

    def lower(self, config: TileConfig, limits: Limits, arena: Arena) -> Iterator[Step]:
        def view(name: str, layout: Layout) -> View:
            return View.of(name, layout, vector_width(layout, config.VW, limits), constant=True)

        tiling, x = Tiling.of(self.form, self.target, config, limits), view("x", self.x)
        y = view("y", self.y) if self.y else x
        alpha = Coefficient.of("alpha", self.alpha, self.precision, 0)
        arguments = tiling, ((x, y), (y, x))[: self._rank], alpha, self.precision
        yield Step(update_tile, arguments, tiling.groups, config.threads)

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        x, y, exact = (widened(read(each)) for each in (self.x, self.y or self.x, self.target))
        alpha, size = host_value(self.alpha, read, scalars[0], 2), abs(exact)
        hermitian = self.form.structure == "hermitian"
        mirror = np.conj if hermitian else np.asarray
        for piece in self.form.pieces():
            terms = [
                scalar * left[..., piece.lines, None] * mirror(right[..., None, piece.columns])
                for scalar, left, right in [(alpha, x, y), (mirror(alpha), y, x)][: self._rank]
            ]
            terms.append(piece.read(exact))
            block = np.sum(terms, 0)
            piece.write(exact, np.where(piece.distances, block, np.real(block)) if hermitian else block)
            piece.write(size, np.sum(np.abs(terms), 0))
        return judge_sums(exact, size, 0, self.target.dtype)
