"""A call's arrays, as views of blocks of bytes. All that lies around and between them reads as NaN."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from math import isqrt, prod
from typing import Any

import numpy as np

PATTERNS = "random", "unit", "sawtooth"
_TEETH = 13
_ROTATION = -1, 0.6, -0.8, 0.8, 0.6


def view(operand: Mapping[str, Any], blocks: Sequence[Any]) -> Any:
    """The elements as they are stored."""
    name = operand["dtype"]
    dtype = import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name
    place = blocks[operand["block"]], operand["offset"], operand["byte_strides"]
    return np.ndarray(operand["shape"], dtype, *place)


def signed(operand: Mapping[str, Any], stored: Any) -> Any:
    """The values that they stand for, in double precision unless they are integers."""
    kind = stored.dtype.kind
    values = stored.astype(stored.dtype if kind in "biu" else complex if kind == "c" else float)
    values = values.conj() if operand["conjugated"] else values
    return -values if operand["negated"] else values


def make_blocks(
    operation: str,
    options: Mapping[str, Any],
    operands: Sequence[Mapping[str, Any]],
    sizes: Sequence[int],
    pattern: str,
    seed: int,
) -> list[Any]:
    # The blocks' fillings differ, or a copy that overran both its arrays would change nothing.
    blocks = [
        np.full(size // 2, 0xFFFF - number, np.uint16).view(np.uint8) for number, size in enumerate(sizes)
    ]
    for slot, operand in enumerate(operands):
        if operand["read"]:
            stored = view(operand, blocks)
            stored[...] = _values(pattern, stored.shape, stored.dtype, np.random.default_rng([seed, slot]))
            _condition(operation, options, operand["name"], stored)
    return blocks


def _values(pattern: str, shape: tuple[int, ...], dtype: Any, generator: Any) -> Any:
    """Random parts lie between -1 and 1. A sawtooth rises in eighths, which every type holds exactly."""
    if pattern == "unit":
        return 1
    if pattern == "sawtooth":
        teeth = np.resize(np.arange(1, _TEETH + 1, dtype=np.int8), prod(shape)).reshape(shape)
        return (
            teeth
            if dtype.kind in "biu"
            else (teeth + 1j * (_TEETH - teeth) if dtype.kind == "c" else teeth) / 8
        )
    if dtype.kind in "biu":
        return generator.integers(0, 2 if dtype.kind == "b" else 10, shape, np.int8)
    real = np.dtype("f8" if dtype.name in ("float64", "complex128") else "f4")
    parts = generator.random((*shape, 1 + (dtype.kind == "c")), real)
    parts -= 0.5
    parts *= 2
    return parts.view(dtype if dtype.kind == "c" else real)[..., 0]


def _condition(operation: str, options: Mapping[str, Any], name: str, stored: Any) -> None:
    """Make an operand one that poses a sensible problem."""
    if (operation, name) == ("rotm", "param"):
        stored[...] = _ROTATION
    elif operation == "rotmg" and name in ("d1", "d2"):
        stored[...] = abs(stored.astype(float)) + 0.5
    elif operation in ("trsm", "trsv", "tbsv", "tpsv") and name in ("a", "ap") and stored.size:
        # A dominant diagonal. In a band or a packed triangle, it comes first in each line or last.
        by_rows = options.get("layout") == "row"
        leads = (options["uplo"] == "U") == by_rows
        if operation == "tbsv":
            breadth, diagonal = stored.shape[-1 if by_rows else -2], (slice(None), 0 if leads else -1)
            places: Any = diagonal if by_rows else diagonal[::-1]
        elif operation == "tpsv":
            line = np.arange(breadth := isqrt(2 * stored.shape[-1]))
            places = [line * (2 * breadth - line + 1) // 2 if leads else line * (line + 3) // 2]
        else:
            places = [np.arange(breadth := stored.shape[-1])] * 2
        stored[...] = stored * 2.0 ** -(breadth.bit_length() + 1)
        stored[..., *places] = 2
