"""Checks that the routines share. Each error names its argument."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.dtypes import FLOATS, DType, promote
from ..core.layout import Layout

_ITEMS = {0: "a number", 1: "a vector", 2: "a matrix", 3: "an image with channels"}


def choice(name: str, given: Any, *allowed: str) -> str:
    """The allowed word that an option is, in either letter case."""
    for word in allowed if isinstance(given, str) else ():
        if word.lower() == given.lower():
            return word
    *others, last = (f'"{word}"' for word in allowed)
    raise ValueError(f"{name} must be {', '.join(others)} or {last}, not {given!r}")


def transposition(name: str, given: Any, letters: str = "NTC") -> tuple[bool, bool]:
    """Whether the option transposes, and whether it conjugates too."""
    letter = choice(name, given, *letters)
    return letter != "N", letter == "C"


def is_upper(uplo: Any) -> bool:
    return choice("uplo", uplo, "U", "L") == "U"


def is_unit(diag: Any) -> bool:
    return choice("diag", diag, "N", "U") == "U"


def flips(mode: Any) -> bool:
    """Whether the mode reverses a kernel's rows and columns."""
    return choice("mode", mode, "correlation", "convolution") == "convolution"


def whole(name: str, given: Any) -> int:
    try:
        number = operator.index(given)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {given!r}") from None
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number


def floating(**operands: Layout) -> DType:
    """The type of a result."""
    if (dtype := promote(*(each.dtype for each in operands.values()))) not in FLOATS:
        found = " and ".join(f"{name} is {each.dtype}" for name, each in operands.items())
        raise TypeError(f"a floating-point type is needed, but {found}")
    return dtype


def item_shape(name: str, operand: Layout, axes: int) -> tuple[int, ...]:
    """Its last so many axes. Those before them are the batch's."""
    if operand.ndim < axes:
        raise ValueError(f"{name} must be {_ITEMS[axes]} or a batch of them, not of shape {operand.shape}")
    return operand.shape[operand.ndim - axes :]


def square_size(a: Layout) -> int:
    rows, columns = item_shape("a", a, 2)
    if rows != columns:
        raise ValueError(f"a must be square, not {rows} x {columns}")
    return rows


def op(name: str, matrix: Layout, option: str, trans: Any, letters: str = "NTC") -> Layout:
    """The matrix as a transposition option has it."""
    transposes, conjugates = transposition(option, trans, letters)
    item_shape(name, matrix, 2)
    return matrix.move_last(-2).conjugated(conjugates) if transposes else matrix


def require_length(name: str, vector: Layout, length: int, reason: str) -> None:
    if item_shape(name, vector, 1) != (length,):
        raise ValueError(f"{name} has {vector.shape[-1]} elements, but {reason}")


def batch_of(**operands: tuple[Layout, int]) -> tuple[int, ...]:
    """The shape to which their batch axes broadcast. Each comes with the number of its item's axes."""
    batches = {name: each.shape[: each.ndim - axes] for name, (each, axes) in operands.items()}
    try:
        return np.broadcast_shapes(*batches.values())
    except ValueError:
        found = " and of ".join(f"{name}, {shape}," for name, shape in batches.items())
        raise ValueError(f"the batch axes of {found} do not broadcast") from None


def vectors(**operands: Layout) -> tuple[DType, tuple[int, ...]]:
    """The type and shape of an element-wise result of vectors that are equally long."""
    (first, vector), *others = operands.items()
    (length,) = item_shape(first, vector, 1)
    for name, other in others:
        require_length(name, other, length, f"{first} has {length}")
    batch = batch_of(**{name: (each, 1) for name, each in operands.items()})
    return floating(**operands), (*batch, length)


def over(batch: Sequence[int], operand: Layout, axes: int) -> Layout:
    """With its batch axes broadcast."""
    return operand.broadcast((*batch, *operand.shape[operand.ndim - axes :]))


def given(*arrays: Any) -> tuple[Any, ...]:
    """Without an output that is left out."""
    return arrays[:-1] if arrays[-1] is None else arrays
