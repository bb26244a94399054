"""A rank update as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd

import numpy as np

from ...codegen import Step
from ...core.dtypes import HostArray
from ...core.layout import ALIGNMENT, Layout, coalesce_batch
from ...core.limits import Limits
from ..copy.config import SECTOR_BYTES
from ..family import FLAG, Arena, Judge, Key, Setting, Settings
from ..matrix import Form, MatrixRoutine
from ..routine import judge_sums
from ..scalars import Coefficient, host_value, widened
from ..tiles import TileConfig, Tiling
from ..views import View, vector_width
from .kernels import update_tile

_SHORTEST_SKEWED = 1024
"""A skew adds tiles with guards at both ends of a line, which shorter ones do not earn back."""


@dataclass(frozen=True)
class UpdateConfig(TileConfig):
    SKEW: int
    """Whether each line is cut where memory's sectors start, for lines that do not start on one."""


@dataclass(frozen=True)
class Update(MatrixRoutine[UpdateConfig]):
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

    def propose(self, limits: Limits, given: Settings) -> UpdateConfig:
        form, dtype = self.form, self.target.dtype
        off_sector = (
            form.storage == "packed" or gcd(self.target.alignment, self.target.byte_strides[-2]) < ALIGNMENT
        )
        skew = off_sector and self._can_skew(limits) and form.length >= _SHORTEST_SKEWED
        if limits.is_cpu:
            tile = TileConfig.suiting(form, dtype, limits, 64, 2, 4)
        elif skew:
            tile = TileConfig.suiting(form, dtype, limits, 32, 2, 1)
        else:
            rows = (
                1
                if dtype.itemsize < 4
                else 2
                if form.is_bounded or off_sector
                else 4
                if form.length < 256
                else 1
            )
            tile = TileConfig.suiting(form, dtype, limits, 32, 1, rows)
        return UpdateConfig(**vars(tile), SKEW=int(skew)).updated(given)

    def _can_skew(self, limits: Limits) -> bool:
        target = self.target
        return not limits.is_cpu and target.strides[-1] == 1 and target.alignment >= target.dtype.itemsize

    def constrain(self, config: UpdateConfig, limits: Limits) -> None:
        config.constrain()
        config.require_within(FLAG, "SKEW")
        config.require(not config.SKEW or config.ROWS == config.STEPS == 1, "with SKEW, ROWS and STEPS are 1")
        config.require_fit(config.threads, 0, limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        return {**TileConfig.space(limits), "SKEW": FLAG if self._can_skew(limits) else (0,)}

    def _lengths(self, form: Form) -> dict[str, int]:
        return {"x": form.lines, "y": form.length}

    def lower(self, config: UpdateConfig, limits: Limits, arena: Arena) -> Iterator[Step]:
        def view(name: str, layout: Layout) -> View:
            return View.of(name, layout, vector_width(layout, config.VW, limits), constant=True)

        halo = (
            max(config.VW, SECTOR_BYTES // self.target.dtype.itemsize) * config.SKEW * self._can_skew(limits)
        )
        tiling, x = Tiling.of(self.form, self.target, config, limits, halo), view("x", self.x)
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
