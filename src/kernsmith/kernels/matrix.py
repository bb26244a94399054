"""Matrices of any storage and structure, as lines that each hold a range of columns.

A line is a row or a column, whichever the storage keeps together. Triangles and bands are limits on the
distance from the diagonal, so one kernel serves them all, and never touches what they leave out.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import gcd, prod, sqrt
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from ..codegen import Index, Memory, Size, Truth, both
from ..core.dtypes import HostArray, is_complex
from ..core.layout import ALIGNMENT, Layout
from .family import C, Key
from .routine import HOST_ELEMENTS, Routine, shrinkers
from .scalars import widened
from .views import View

_HOST_BAND_LINES = 1 << 13


@dataclass(frozen=True)
class Form:
    """How an array holds a matrix M, whose element (line, column) exists if -below <= column - line <= above.

    A dense array's last axes are (line, column), and a band's (line, column - line + below). A packed one's
    last axis has the lines one after another.
    """

    storage: Literal["dense", "band", "packed"]
    lines: int
    length: int
    below: int
    above: int
    structure: Literal["general", "triangular", "unit", "symmetric", "hermitian"] = "general"
    """A "unit" triangle has ones for its diagonal. The last two stand for M and its mirror image."""
    transposed: bool = False
    """The operand is the transpose of M."""

    @property
    def is_mirrored(self) -> bool:
        return self.structure in ("symmetric", "hermitian")

    @property
    def is_strict(self) -> bool:
        """Whether a product takes the diagonal apart from the other elements."""
        return self.is_mirrored or self.structure == "unit"

    @property
    def sides(self) -> list[bool]:
        """For each kind of sum in a product, whether it runs along the lines rather than down them."""
        return [True, False] if self.is_mirrored else [not self.transposed]

    @property
    def is_bounded(self) -> bool:
        return self.storage != "dense" or self.structure != "general"

    @property
    def shape(self) -> tuple[int, int]:
        """The operand's."""
        return (self.length, self.lines) if self.transposed else (self.lines, self.length)

    @property
    def axes(self) -> int:
        """Of the array, for one matrix."""
        return 1 if self.storage == "packed" else 2

    @property
    def breadth(self) -> int:
        """The most elements in a line."""
        return min(self.length, self.below + self.above + 1)

    @property
    def count(self) -> int:
        """Of the elements that exist."""

        def beyond(depth: int, across: int) -> int:
            whole, cut = max(0, depth), max(0, depth - across)
            return (whole * (whole + 1) - cut * (cut + 1)) // 2

        below, above = (
            beyond(self.lines - 1 - self.below, self.length),
            beyond(self.length - 1 - self.above, self.lines),
        )
        return self.lines * self.length - below - above

    def normal(self, layout: Layout) -> tuple["Form", Layout]:
        """The same operand, with a dense array's faster axis last, and a mirrored one not transposed."""
        form = self
        if self.storage == "dense" and self.lines > 1:
            line, column = (abs(stride) or np.inf for stride in layout.strides[-2:])
            if self.length == 1 or line < column:
                layout = layout.move_last(-2)
                form = Form(
                    "dense",
                    self.length,
                    self.lines,
                    self.above,
                    self.below,
                    self.structure,
                    not self.transposed,
                )
        if form.is_mirrored and form.transposed:
            form, layout = replace(form, transposed=False), layout.conjugated(form.structure == "hermitian")
        return form, layout

    def shrunk(self, shrink: Callable[[int], int], layout: Layout) -> tuple["Form", Layout]:
        """A smaller matrix, in a smaller batch, at the start of the same array."""
        form = replace(self, lines=shrink(self.lines), length=shrink(self.length))
        item = {
            "dense": [form.lines, form.length],
            "band": [form.lines, layout.shape[-1]],
            "packed": [form.count],
        }
        return form, layout.cropped([*map(shrink, layout.shape[: -self.axes]), *item[self.storage]])

    def position(self, line: Any, column: Any, length: Any, below: Any) -> list[Any]:
        """On the array's last axes, from the host's integers or the device's."""
        if self.storage == "packed":
            return [line * (2 * length - line - 1 if self.above else line + 1) // 2 + column]
        return [line, column - line + below if self.storage == "band" else column]

    def pieces(self, items: int) -> Iterator["Piece"]:
        """Each fits the host's cache, for a batch of so many items."""
        step = max(1, HOST_ELEMENTS // max(1, self.breadth * items))
        for top in range(0, self.lines, step):
            bottom = min(self.lines, top + step)
            columns = slice(max(0, top - self.below), min(self.length, bottom + self.above))
            yield Piece(self, slice(top, bottom), columns)

    def product(
        self, stored: HostArray, x: HostArray, each: Callable[[HostArray], HostArray] = np.asarray
    ) -> HostArray:
        """The operand times x, on the host. `each` is first applied to the elements of both."""
        x = each(widened(x))
        result = np.zeros((*x.shape[:-1], self.shape[0]), complex if is_complex(stored.dtype) else x.dtype)
        if self.storage == "band":
            self._add_diagonals(stored, x, each, result)
            return result
        for piece in self.pieces(prod(x.shape[:-1])):
            block = piece.read(stored)
            if self.structure in ("unit", "hermitian"):
                block[piece.diagonal] = 1 if self.structure == "unit" else block[piece.diagonal].real
            block = each(block)
            if not self.transposed:
                result[..., piece.lines] += (block @ x[..., piece.columns, None])[..., 0]
            if self.is_mirrored:
                block[piece.diagonal] = 0
            if self.is_mirrored or self.transposed:
                result[..., piece.columns] += (x[..., None, piece.lines] @ self._mirror(block))[..., 0, :]
        return result

    def _add_diagonals(
        self, stored: HostArray, x: HostArray, each: Callable[[HostArray], HostArray], result: HostArray
    ) -> None:
        """A band's product. As dense blocks, a narrow band would be nearly all zeros."""
        for top in range(0, self.lines, _HOST_BAND_LINES):
            block = np.ascontiguousarray(stored[..., top : top + _HOST_BAND_LINES, :].mT)
            for distance in range(-self.below, self.above + 1):
                start, stop = max(top, -distance), min(top + block.shape[-1], self.length - distance)
                if start >= stop:
                    continue
                values = widened(block[..., distance + self.below, start - top : stop - top])
                if not distance and self.structure in ("unit", "hermitian"):
                    values = np.ones_like(values) if self.structure == "unit" else values.real
                values, lines, columns = (
                    each(values),
                    slice(start, stop),
                    slice(start + distance, stop + distance),
                )
                if not self.transposed:
                    result[..., lines] += values * x[..., columns]
                if distance if self.is_mirrored else self.transposed:
                    result[..., columns] += self._mirror(values) * x[..., lines]

    def _mirror(self, values: HostArray) -> HostArray:
        return values.conj() if self.structure == "hermitian" else values


class Piece(NamedTuple):
    """Some lines of M on the host, as a dense block."""

    form: Form
    lines: slice
    columns: slice

    @property
    def diagonal(self) -> Any:
        """The key of a square matrix's diagonal in the block."""
        lines = np.arange(self.lines.start, self.lines.stop)
        return ..., lines - self.lines.start, lines - self.columns.start

    def read(self, stored: HostArray) -> HostArray:
        """With zeros for what does not exist."""
        form, top, left = self.form, self.lines.start, self.columns.start
        if not form.is_bounded:
            return widened(stored[..., self.lines, self.columns])
        shape = *stored.shape[: -form.axes], self.lines.stop - top, self.columns.stop - left
        block = np.zeros(shape, widened(stored[..., :0]).dtype)
        for line, start, stop in self.ranges():
            *row, first = form.position(line, start, form.length, form.below)
            block[..., line - top, start - left : stop - left] = stored[
                (..., *row, slice(first, first + stop - start))
            ]
        return block

    def ranges(self) -> Iterator[tuple[int, int, int]]:
        """Each line, with the start and the end of the columns that exist in it."""
        for line in range(self.lines.start, self.lines.stop):
            yield line, max(0, line - self.form.below), min(self.form.length, line + self.form.above + 1)


@dataclass(frozen=True)
class Matrix:
    """M on the device."""

    view: View
    kind: Form
    """Without its sizes, so that the source does not depend on them."""
    lines: Size
    length: Size
    limits: tuple[Size, Size] | None
    """How far below and above the diagonal the kernel may reach. None if there is no limit."""
    shift: Size | None

    @staticmethod
    def of(
        form: Form, layout: Layout, width: int = 1, *, strict: bool = False, constant: bool = False
    ) -> "Matrix":
        """The limits of a `strict` triangle leave out its diagonal."""
        below, above = min(form.below, form.lines), min(form.above, form.length)
        if strict:
            below, above = (-1, above) if form.above else (below, -1)
        return Matrix(
            View.of("a", layout, width, constant=constant),
            replace(form, lines=0, length=0, below=0, above=int(form.storage == "packed" and form.above > 0)),
            Size("lines", form.lines),
            Size("length", form.length),
            (Size("below", below), Size("above", above)) if form.is_bounded else None,
            Size("shift", form.below) if form.storage == "band" else None,
        )

    def item(self, item: Sequence[Index]) -> Memory:
        return self.view.at(item)

    def offset(self, line: Index, column: Index) -> Index:
        """Of an element from its item's start."""
        position = self.kind.position(line, column, self.length, self.shift)
        return sum(
            i * stride for i, stride in zip(position, self.view.strides[-self.kind.axes :], strict=True)
        )

    def holds(
        self, top: Index, left: Index, bottom: Index | None = None, right: Index | None = None
    ) -> Truth:
        """Whether an element exists, or all from it to another. No index may be negative."""
        bottom, right = top if bottom is None else bottom, left if right is None else right
        near = (bottom - left <= self.limits[0], right - top <= self.limits[1]) if self.limits else ()
        return both(bottom < self.lines, right < self.length, *near)


class MatrixRoutine(Routine[C]):
    """A problem with one matrix in each item of its batch."""

    form: Form
    matrix: ClassVar[str]
    """The name of its field."""

    @property
    def batch(self) -> tuple[int, ...]:
        return self.layouts[self.matrix].shape[: -self.form.axes]

    @property
    def flops(self) -> float:
        return 2.0 * self.form.count * prod(self.batch) * (4 if is_complex(self.precision) else 1)

    @property
    def traffic(self) -> int:
        """Only the elements that exist count."""
        layout = self.layouts[self.matrix].distinct()
        needed = self.form.count * prod(layout.shape[: -self.form.axes]) * layout.dtype.itemsize
        return super().traffic - max(0, layout.nbytes - needed) * (2 if self.matrix == "target" else 1)

    def relatives(self) -> Iterator[Self]:
        for shrink in shrinkers():
            form, matrix = self.form.shrunk(shrink, self.layouts[self.matrix])
            batch, lengths = matrix.shape[: -form.axes], self._lengths(form)
            layouts = {
                name: matrix if name == self.matrix else each.cropped([*batch, lengths.get(name, 0)])
                for name, each in self.layouts.items()
            }
            yield replace(self, form=form, **layouts)  # type: ignore[type-var]

    def condition(self, stored: Callable[[Layout], HostArray]) -> None:
        """A random triangle's powers and inverse overflow, so this one is near the identity."""
        form, layout = self.form, self.layouts[self.matrix]
        if form.structure in ("triangular", "unit") and all(layout.strides[-form.axes :]):
            a, diagonal = stored(layout.distinct()), np.arange(form.lines)
            a *= a.dtype.type(0.25 / sqrt(form.breadth))
            a[(..., *form.position(diagonal, diagonal, form.length, form.below))] += a.dtype.type(1)

    @abstractmethod
    def _lengths(self, form: Form) -> dict[str, int]:
        """Of its vectors, by the names of their fields."""

    def _matrix_key(self, *words: str) -> Key:
        form, layout = self.form, self.layouts[self.matrix]
        uneven = form.storage == "dense" and gcd(layout.alignment, layout.byte_strides[-2]) < ALIGNMENT
        structure = {"unit": "triangular", "hermitian": "symmetric"}.get(form.structure, form.structure)
        order = "strided" if layout.strides[-1] != 1 else "unaligned" * uneven
        described = *words, form.storage, structure, "transposed" * form.transposed, order
        return self._key((layout, self.target), described, (form.lines, form.breadth, prod(self.batch)))
