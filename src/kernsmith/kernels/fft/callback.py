"""The port that passes each point through a user's traced function."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...codegen import Complex, Condition, Index, Int, Number, Scalar, Value, both, cast, select
from ...codegen.values import define, from_parts, parts
from ...core.dtypes import DType, complex128, float32, float64, is_complex, promote, real_part
from ...core.layout import Layout
from ..elementwise import INTEGER, Arithmetic, kinds_of
from ..tracing import Node, Program
from .ports import Late, Port, Run, Stored, Wrapper
from .viewed import Viewed

_HIGHEST_POWER = 64
"""Up to which a whole exponent is worked out by products."""


@dataclass(frozen=True)
class Called(Wrapper):
    program: Program
    kinds: tuple[tuple[str, str], ...]
    """For each node, that of its operands and its own."""
    doubles: tuple[bool, ...]
    """For each node, whether it is computed in double precision where the device has that."""
    arrays: tuple[Port, ...]
    shapes: tuple[tuple[Index, ...], ...]
    scalars: tuple[tuple[int, Scalar], ...]

    @staticmethod
    def of(inner: Port, program: Program, kind: str, arrays: Sequence[Layout], dtype: DType) -> "Called":
        """`kind` is that of the values that the function is given."""
        kinds, scalars = kinds_in(program, kind, arrays), []
        doubles = _doubles(program, arrays)
        for node, double in zip(program.nodes, doubles, strict=True):
            if node.name == "scalar":
                first, size = node.detail
                held = INTEGER if not size else float64 if double else real_part(dtype)
                scalars += [
                    (i, Scalar(f"scalar{i}", held, i, "real")) for i in range(first, first + max(1, size))
                ]
        ports = tuple(Stored.of(each, constant=True) for each in arrays)
        shapes = tuple(tuple(map(Late, each.shape)) for each in arrays)
        return Called(inner, program, kinds, doubles, ports, shapes, tuple(scalars))

    @property
    def own_reach(self) -> int:
        return max((-node.detail[0] for node in self.program.nodes if node.name == "index"), default=0)

    @property
    def storage(self) -> Stored | None:
        return self.inner.storage

    def read(self, run: Run) -> list[Number]:
        return [self._result(*pair) for pair in zip(run, self.inner.read(run), strict=True)]

    def write(self, run: Run, numbers: Sequence[Number]) -> None:
        self.inner.write(run, [self._result(*pair) for pair in zip(run, numbers, strict=True)])

    def _result(self, one: Run, number: Number) -> Number:
        own, values, nodes = real_part(one.dtype), list[Any](), self.program.nodes
        for node, (wide, kind), double in zip(nodes, self.kinds, self.doubles, strict=True):
            arithmetic = Arithmetic(float64 if double and one.k.limits.fp64 else own)
            operands: list[Any] = [
                cast(values[each], arithmetic.real)
                if self.kinds[each][1] in "fc" and wide in "fc"
                else values[each]
                for each in node.operands
            ]
            exponent = _exponent(node, nodes)
            if node.name == "value":
                given = parts(Complex.of(number))[: 1 + (kind == "c")]
                value: Any = from_parts(
                    [part if isinstance(part, Value) else arithmetic.constant(part) for part in given]
                )
            elif node.name == "element":
                value = self._element(one, node.detail[0], operands, kind, arithmetic)
            elif node.name == "scalar":
                value = from_parts([dict(self.scalars)[node.detail[0] + i] for i in range(1 + (kind == "c"))])
            elif not node.operands:
                value = define(str(self._whole(one, node)), INTEGER)
            elif exponent == 2 and nodes[node.operands[0]].name == "absolute":  # no square root
                base = parts(values[nodes[node.operands[0]].operands[0]])
                value = sum(arithmetic.apply("square", [part], wide) for part in base)
            elif _alternates(node, nodes) and self.kinds[node.operands[1]][1] == "i":
                value = define(
                    f"1 - 2 * (int)({operands[1]} & 1)", arithmetic.real if kind == "f" else INTEGER
                )
            else:
                value = arithmetic.apply(node.name, operands, wide, exponent)
            values.append(value)
        return cast(values[-1], own)

    def _whole(self, one: Run, node: Node) -> Index:
        if node.name == "index":
            return one.position[node.detail[0]]
        return self.shapes[node.detail[0]][node.detail[1]] if node.name == "extent" else node.detail[0]

    def _element(
        self, one: Run, array: int, indices: Sequence[Value], kind: str, arithmetic: Arithmetic
    ) -> Any:
        """Negative indices count from the end. What lies outside the array is NaN, or a whole 0."""
        port, shape = self.arrays[array], self.shapes[array]
        assert isinstance(port, Viewed)
        wrapped = [define(f"{i} < 0 ? {i} + {n} : {i}", INTEGER) for i, n in zip(indices, shape, strict=True)]
        inside = both(*(Condition(f"{i} >= 0 && {i} < {n}") for i, n in zip(wrapped, shape, strict=True)))
        position = [Int(f"(index){index}") for index in wrapped]
        (stored,) = one.k.only_if(
            inside, partial(port.planes[0].load, position) if shape else lambda: [port.planes[0].memory[0]]
        )
        if kind in "bi":
            return arithmetic.widened(stored, kind)
        nan = arithmetic.constant(np.nan)
        return select(
            inside,
            cast(stored, arithmetic.real),
            Complex(nan, nan) if kind == "c" else nan,
        )


def kinds_in(program: Program, value: str, arrays: Sequence[Layout]) -> tuple[tuple[str, str], ...]:
    """Of each node's operands and result. It raises where an operation does not suit them."""
    kinds: list[tuple[str, str]] = []
    for node in program.nodes:
        operands = [kinds[each][1] for each in node.operands]
        if node.name == "element":
            if set(operands) - {"i"}:
                raise IndexError("in a callback, an array's indices must be integers")
            dtype = arrays[node.detail[0]].dtype
            if dtype == np.uint64:
                raise TypeError("a callback's integers are signed; pass a uint64 array as int64 or float64")
            kind = "c" if is_complex(dtype) else {"b": "b", "i": "i", "u": "i"}.get(dtype.kind, "f")
            kinds.append(("i", kind))
        elif operands:
            kinds.append(kinds_of(node.name, operands, _exponent(node, program.nodes)))
        else:
            kind = value if node.name == "value" else "ifc"[node.detail[1]] if node.name == "scalar" else "i"
            kinds.append((kind, kind))
    return tuple(kinds)


def _doubles(program: Program, arrays: Sequence[Layout]) -> tuple[bool, ...]:
    """NumPy's promotion: Python's numbers give way to the points' precision, unlike indices and doubles."""
    python, own, double = range(3)
    ranks: list[int] = []
    for node in program.nodes:
        if node.name == "element":
            dtype = arrays[node.detail[0]].dtype
            ranks.append(double if promote(float32, dtype) in (float64, complex128) else own)
        elif _alternates(node, program.nodes):
            ranks.append(python)
        elif node.name in ("value", "index"):
            ranks.append(own if node.name == "value" else double)
        else:
            ranks.append(max((ranks[each] for each in node.operands[node.name == "where" :]), default=python))
    doubles = [
        rank != own and (bool(node.operands) or node.name == "element")
        for rank, node in zip(ranks, program.nodes, strict=True)
    ]
    doubles[-1] = False
    needed = {
        each for node, wide in zip(program.nodes, doubles, strict=True) if wide for each in node.operands
    }
    return tuple(
        wide or (i in needed and node.name == "scalar")
        for i, (node, wide) in enumerate(zip(program.nodes, doubles, strict=True))
    )


def check_indices(program: Program, shape: Sequence[int], arrays: Sequence[Layout], name: str) -> None:
    """Refuse an index that is linear in the position and leaves its array."""
    units, lines = np.eye(len(shape) + 1, dtype=object), list[Any]()
    for node in program.nodes:  # a line has a coefficient for each axis, and then a constant
        line, operands = None, [lines[each] for each in node.operands]
        if node.name == "index":
            line = units[node.detail[0] - 1]
        elif node.name == "integer":
            line = units[-1] * node.detail[0]
        elif node.name == "extent":
            line = units[-1] * arrays[node.detail[0]].shape[node.detail[1]]
        elif node.name == "element" and all(shape):
            for axis, (index, extent) in enumerate(zip(operands, arrays[node.detail[0]].shape, strict=True)):
                for end in () if index is None else _ends(index, shape):
                    if not -extent <= end < extent:
                        raise IndexError(f"{name} reaches index {end} on axis {axis}, of size {extent}")
        elif any(each is None for each in operands):
            pass
        elif node.name in ("add", "subtract", "negative"):
            line = getattr(np, node.name)(*operands)
        elif node.name == "multiply":
            line = next((a * b[-1] for a, b in (operands, operands[::-1]) if not b[:-1].any()), None)
        lines.append(line)


def _ends(line: Any, shape: Sequence[int]) -> list[int]:
    spans = line[:-1] * (np.array(shape, object) - 1)
    return [line[-1] + sum(spans[spans > 0]), line[-1] + sum(spans[spans < 0])]


def _alternates(node: Node, nodes: Sequence[Node]) -> bool:
    """Whether it is a power of -1."""
    return node.name == "power" and nodes[node.operands[0]] == Node("integer", (), (-1,))


def _exponent(node: Node, nodes: Sequence[Node]) -> int | None:
    """Of a power, if it is a small whole number."""
    if node.name != "power" or (exponent := nodes[node.operands[1]]).name != "integer":
        return None
    whole: int = exponent.detail[0]
    return whole if abs(whole) <= _HIGHEST_POWER else None
