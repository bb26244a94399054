"""Scalars that are arrays: one value that is already on the device, or one for each item of a batch.

They join the call's inputs, and so are staged, ordered and checked for overlap like any other array.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ..core.dtypes import is_complex
from ..core.layout import Layout
from ..kernels.family import Problem
from .operation import Call, Operation, is_array


def array_names(operation: Operation, scalars: Sequence[Any]) -> tuple[str, ...]:
    """Of the scalars that are arrays."""
    for scalar in scalars if operation.array_scalars else ():
        if type(scalar) is not float and type(scalar) is not int:
            return tuple(
                name for name, each in zip(operation.scalars, scalars, strict=True) if is_array(each)
            )
    return ()


def lifted(
    operation: Operation, options: tuple[Any, ...], arrays: tuple[Any, ...], scalars: Sequence[Any]
) -> Call:
    """The same call, with the scalars that are arrays after its inputs, and a 1 where each of them was."""
    if not (names := array_names(operation, scalars)):
        return operation, options, arrays, scalars  # type: ignore[return-value]
    named, count = dict(zip(operation.scalars, scalars, strict=True)), operation.inputs
    arrays = (*arrays[:count], *(named[name] for name in names), *arrays[count:])
    numbers = tuple(1 if name in names else each for name, each in named.items())
    return _variant(operation, names), (*options, names), arrays, numbers


def per_item(name: str, scalar: Layout | None, batch: tuple[int, ...]) -> Layout | None:
    """A scalar's array with the batch's shape. None, which stands for a number, stays so."""
    if scalar is None:
        return None
    if not batch and scalar.size == 1:
        return scalar.with_axes([])
    try:
        np.broadcast_to(scalar.ghost(), batch)
    except ValueError:
        wanted = f"broadcast to the batch's, {batch}" if batch else "hold one value, since there is no batch"
        raise ValueError(f"{name} has the shape {scalar.shape}, but must {wanted}") from None
    return scalar.broadcast(batch)


@cache
def _variant(plain: Operation, names: tuple[str, ...]) -> Operation:
    first, last = plain.inputs, plain.inputs + len(names)

    def without(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return *arguments[:first], *arguments[last:-1]

    def pose(*arguments: Any) -> Problem[Any]:
        scalars = dict(zip(names, arguments[first:last], strict=True))
        for name, scalar in scalars.items():
            if is_complex(scalar.dtype):
                plain.allow_complex(name, arguments[last + plain.outputs - 1].dtype)
        return plain.pose(*without(arguments), **scalars)

    operands = (*plain.operands[:first], *names, *plain.operands[first:])
    return replace(
        plain, operands=operands, result=lambda *each: plain.result(*without(each)), pose=pose, lifted=names
    )
