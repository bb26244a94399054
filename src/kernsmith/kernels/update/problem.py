"""A rank update as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from ...codegen import Step
from ...core.dtypes import HostArray
from ...core.integers import ceil_div
from ...core.layout import ALIGNMENT, Layout, coalesce_batch
from ...core.limits import Limits
from ..copy.config import SECTOR_BYTES
from ..family import FLAG, Arena, Judge, Key, Setting, Settings
from ..matrix import Form, MatrixRoutine, Piece
from ..routine import group_size, judge_sums
from ..scalars import Coefficient, host_value, widened
from ..tiles import TileConfig, Tiling
from ..views import View, vector_width
from .kernels import update_tile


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
    version = 2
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
        skew, runs, rows, target = False, 1, 1, self.target
        unit = ALIGNMENT if form.is_bounded else SECTOR_BYTES
        if limits.is_cpu:
            across, runs, rows = 64, 2, 4
        elif (
            form.storage == "dense" and target.alignment == ALIGNMENT and target.byte_strides[-2] % unit == 0
        ):
            across, rows = 32, 2 if (form.is_bounded or form.lines < 256) and dtype.itemsize > 2 else 1
        else:
            # Groups that share a sector write it in parts, which is slow. So each has whole lines, or a skew.
            span = group_size(limits) * min(8, ALIGNMENT // dtype.itemsize)
            skew = self._can_skew(limits) and form.length > (span // 2 if form.is_bounded else span)
            across = 32 if form.is_bounded else 128 if skew else 256
            if form.is_bounded and skew:
                runs = 4 if form.length >= 4096 and dtype.itemsize > 2 and limits.backend == "cuda" else 2
        tile = TileConfig.suiting(form, dtype, limits, across, runs, rows)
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
        if limits.is_cpu:
            yield Step(update_tile, arguments, tiling.groups, 1)
            return
        # A GPU starts only so many groups in a given time, so many small tiles share theirs.
        is_many = tiling.groups > 8 * limits.compute_units
        together = max(1, group_size(limits, 128) // config.threads) if is_many else 1
        yield Step(update_tile, arguments, ceil_div(tiling.groups, together), together * config.threads)

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        """A piece at a time, which the host's cache holds. What does not exist must be as it was."""
        form, (x, y) = self.form, (widened(read(each)) for each in (self.x, self.y or self.x))
        alpha, old = host_value(self.alpha, read, scalars[0], 2), read(self.target).copy("K")
        mirror = np.conj if form.structure == "hermitian" else np.asarray

        def error(piece: Piece, result: HostArray) -> float:
            exact, found = piece.read(old), piece.read(result)
            size = abs(exact)
            for scalar, left, right in [(alpha, x, y), (mirror(alpha), y, x)][: self._rank]:
                term = scalar * left[..., piece.lines, None] * mirror(right[..., None, piece.columns])
                exact += term
                size += abs(term)
            if form.structure == "hermitian":
                exact[piece.diagonal] = exact[piece.diagonal].real
            for line, start, stop in piece.ranges() if form.is_bounded else ():
                row, left = exact[..., line - piece.lines.start, :], piece.columns.start
                row[..., : start - left] = row[..., stop - left :] = 0
                outside = (np.s_[..., line, :start], np.s_[..., line, stop:]) * (form.storage == "dense")
                if not all(np.array_equal(result[key], old[key]) for key in outside):
                    return np.inf
            return judge_sums(exact, size, 0, self.target.dtype)(found)

        return lambda result: float(np.max([error(each, result) for each in form.pieces(prod(self.batch))]))
