"""From a matrix argument and its options to the Form in which kernels see it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import isqrt
from typing import Any, Literal, NamedTuple

from ..core.layout import Layout
from ..kernels.matrix import Form
from .arguments import choice, is_unit, is_upper, item_shape, square_size, transposition, whole


class Operand(NamedTuple):
    form: Form
    layout: Layout

    def op(self, trans: Any) -> "Operand":
        transposes, conjugates = transposition("trans", trans)
        form = replace(self.form, transposed=self.form.transposed != transposes)
        return Operand(form, self.layout.conjugated(conjugates))


def general(a: Layout, trans: Any = "N") -> Operand:
    m, n = item_shape("a", a, 2)
    return Operand(Form("dense", m, n, m, n), a).op(trans)


def general_band(
    a: Layout, trans: Any, m: Any, n: Any, kl: Any, ku: Any, layout: Any, lengths: tuple[Any, Any]
) -> Operand:
    """The array gives one of m and n. The other is by default the length of x or y, or else the same."""
    by_rows, a = _lines(a, layout)
    (lines, diagonals), kl, ku = a.shape[-2:], whole("kl", kl), whole("ku", ku)
    if diagonals != kl + ku + 1:
        raise ValueError(f"a holds {diagonals} diagonals, but kl + ku + 1 is {kl + ku + 1}")
    (name, known), (other, length) = (("m", m), ("n", n))[:: 1 if by_rows else -1]
    if known is not None and whole(name, known) != lines:
        raise ValueError(f"{name} is {known}, but a holds {lines} {'rows' if by_rows else 'columns'}")
    if length is None:
        length = lengths[by_rows == transposition("trans", trans)[0]]
    below, above = (kl, ku) if by_rows else (ku, kl)
    form = Form(
        "band", lines, lines if length is None else whole(other, length), below, above, transposed=not by_rows
    )
    return Operand(form, a).op(trans)


def triangle(
    storage: Literal["dense", "band", "packed"],
    structure: Any,
    a: Layout,
    uplo: Any,
    trans: Any = "N",
    diag: Any = "N",
    layout: Any = "col",
    k: Any = None,
) -> Operand:
    """Of a matrix that is "triangular", "symmetric" or "hermitian"."""
    if storage == "dense":
        by_rows = True
        n = reach = square_size(a)
    elif storage == "band":
        by_rows, a = _lines(a, layout)
        n, reach = a.shape[-2], a.shape[-1] - 1
        if reach < 0 or (k is not None and whole("k", k) != reach):
            raise ValueError(f"a holds {reach + 1} diagonals, but k + 1 is {(k or 0) + 1}")
    else:
        by_rows, (count,) = _by_rows(layout), item_shape("ap", a, 1)
        n = reach = isqrt(2 * count)
        if n * (n + 1) // 2 != count:
            raise ValueError(f"ap has {count} elements, but a packed triangle has n * (n + 1) / 2")
    below, above = (0, reach) if is_upper(uplo) == by_rows else (reach, 0)
    structure = "unit" if is_unit(diag) else structure
    return Operand(Form(storage, n, n, below, above, structure, not by_rows), a).op(trans)


def reader(routine: str) -> Callable[..., Operand]:
    """`triangle` for a routine, whose name tells its structure and then its storage."""
    storage: Any = {"b": "band", "p": "packed"}.get(routine[1], "dense")
    return partial(triangle, storage, {"s": "symmetric", "h": "hermitian", "t": "triangular"}[routine[0]])


def matrix_name(routine: str) -> str:
    return "ap" if routine[1] == "p" else "a"


def _by_rows(layout: Any) -> bool:
    return choice("layout", layout, "col", "column", "row") == "row"


def _lines(band: Layout, layout: Any) -> tuple[bool, Layout]:
    """Whether they are rows, and the array with the axes (..., line, diagonal)."""
    item_shape("a", band, 2)
    return (True, band) if _by_rows(layout) else (False, band.move_last(-2))
