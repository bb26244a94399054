"""A problem as the command line spells it: OP SHAPE [--dtype T] [--batch N] [name=value ...]."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .. import blas, fft, linalg
from ..core.dtypes import FLOATS, DType, complex64, float32
from ..core.layout import Layout
from ..core.overlap import overlaps_itself
from ..kernels.family import Problem
from ..plans import Operation
from ..plans.scalars import lifted
from .level3 import operated
from .placement import ORDERS, Operands, in_slots, is_placing, place
from .routines import COMPLEX_ROUTINES, ROUTINES

TRANSFORMS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "dct", "idct", "dst", "idst")
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "gemm": blas.gemm,
    "matmul": linalg.matmul,
    **{name: getattr(fft, name) for name in (*TRANSFORMS, "filter", "convolve")},
    "copy": linalg.copy,
    "transpose": linalg.transpose,
    **{name: routine.function for name, routine in ROUTINES.items()},
}
_NOT_OPTIONS = {"a", "b", "c", "x", "src", "out", "response", "dtype", "load", "store", "scale", "plan"}
_SCALARS = {"alpha", "beta", "c", "s", "sb"}
FROM_HALF = ("irfft", "hfft")
_TYPE_LETTERS = {"s": "float32", "d": "float64", "c": "complex64", "z": "complex128"}
_LETTERS = {
    (option, word): word[0].upper()
    for option, words in (("side", "left right"), ("uplo", "upper lower"), ("diag", "unit nonunit"))
    for word in words.split()
}


@dataclass(frozen=True)
class Spec:
    op: str
    shape: tuple[int, ...]
    """For a product, m, n and k. For a transform, the whole signal's, along all of whose axes it runs."""
    dtype: DType
    batch: int = 1
    options: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    placement: dict[str, Any] = field(default_factory=dict)
    """Where the arrays lie, if they are not packed and apart."""

    @staticmethod
    def parse(words: Sequence[str], dtype: str | None = None, batch: int = 1) -> "Spec":
        """A name that the operation does not take is a tuning parameter."""
        op, *rest = (word.strip() for word in words)
        op, axes = op.lower(), ""
        if op[-1:] in ("2", "n") and op[:-1] in TRANSFORMS:
            op, axes = op[:-1], op[-1]
        if op not in _OPERATIONS and op[:1] in _TYPE_LETTERS and op[1:] in ("gemm", *ROUTINES):
            if (dtype or _TYPE_LETTERS[op[0]]).lower() != _TYPE_LETTERS[op[0]]:
                raise ValueError(f"{op} is for {_TYPE_LETTERS[op[0]]}, not {dtype}")
            op, dtype = op[1:], _TYPE_LETTERS[op[0]]
        if op not in _OPERATIONS:
            raise ValueError(f"unknown operation {op!r}; choose one of {', '.join(_OPERATIONS)}")
        if not rest or not isinstance(shape := _value(rest[0] + ","), tuple) or 0 in shape or min(shape) < 0:
            raise ValueError(f"after {op} comes a shape of positive sizes, such as 1024 or 512x512x64")
        if op in ("gemm", "matmul") and len(shape) != 3:
            raise ValueError(f"the shape of {op} is m x n x k, such as 512x512x64, not {rest[0]}")
        if (routine := ROUTINES.get(op)) and len(shape) != len(sizes := routine.sizes.split()):
            raise ValueError(f"the shape of {op} is {' x '.join(sizes)}, not {rest[0]}")
        if batch < 1:
            raise ValueError(f"the batch must be at least 1, not {batch}")
        types = {each.name: each for each in FLOATS}
        if dtype is not None and dtype.lower() not in types:
            raise ValueError(f"unknown type {dtype!r}; choose one of {', '.join(types)}")
        is_complex = op in ("fft", "ifft", "filter", *FROM_HALF, *COMPLEX_ROUTINES)
        spec = Spec(op, shape, types[dtype.lower()] if dtype else complex64 if is_complex else float32, batch)
        if axes == "2":
            spec.options["axes"] = (-2, -1)
        known = {*inspect.signature(_OPERATIONS[op]).parameters} - _NOT_OPTIONS
        known |= {"s", "axes"} if op in TRANSFORMS else {"taps"} if op == "convolve" else set()
        if routine:
            known = {"order", *routine.keywords} - {*sizes}
        for word in rest[1:]:
            name, equals, text = word.partition("=")
            if not (name and equals and text):
                raise ValueError(f"expected name=value, not {word!r}")
            value = _value(text)
            if name.lower() == "order":
                if value not in ORDERS:
                    raise ValueError(f"order must be C or F, or row or column, not {value!r}")
                value = ORDERS[value]
            if name.lower() in known & _SCALARS and op not in TRANSFORMS and isinstance(value, tuple | str):
                raise ValueError(f"{name} must be a number, such as 2 or 1+2j, not {text}")
            if name.lower() in known:
                spec.options[name.lower()] = _LETTERS.get((name.lower(), value), value)
            elif is_placing(name.lower()):
                spec.placement[name.lower()] = value
            else:
                spec.config[name] = value
        if routine and spec.placement.get("inplace"):
            raise ValueError(f"{op} takes no inplace: its definition says which array it overwrites")
        if op in TRANSFORMS and {"n", "axis"} & spec.options.keys() and {"s", "axes"} & spec.options.keys():
            raise ValueError("give either n and axis, or s and axes")
        if op in TRANSFORMS and isinstance(spec.options.get("axis"), tuple):
            raise ValueError("axis takes one number, and axes several")
        if op == "convolve" and (
            len(spec.taps) != len(shape) or not all(isinstance(n, int) and n > 0 for n in spec.taps)
        ):
            raise ValueError(
                "convolve needs the other shape too, with as many axes, as in: convolve 512x512 taps=9x9"
            )
        return spec

    @staticmethod
    def read(text: str) -> "Spec":
        """As `str` spells it."""
        flags = dict(re.findall(r"--(dtype|batch) (\S+)", text))
        return Spec.parse(
            re.sub(r"--\w+ \S+", "", text).split(), flags.get("dtype"), int(flags.get("batch", 1))
        )

    @property
    def function(self) -> Callable[..., Any]:
        many = self.op in TRANSFORMS and "axes" in self.arguments
        return getattr(fft, self.op + "n") if many else _OPERATIONS[self.op]

    @property
    def family(self) -> str:
        if self.op in ROUTINES:
            return "routine"
        return {"matmul": "gemm", "gemm": "gemm", "copy": "copy", "transpose": "copy"}.get(self.op, "fft")

    @property
    def taps(self) -> tuple[int, ...]:
        return _several(self.options.get("taps", ()))

    @property
    def axes(self) -> tuple[int, ...]:
        """Along which a transform runs, counted from the end."""
        along_one = bool({"n", "axis"} & self.options.keys())
        count = len(_several(self.options["s"])) if "s" in self.options else len(self.shape)
        given = (
            self.options.get("axis", -1) if along_one else self.options.get("axes", tuple(range(-count, 0)))
        )
        if not all(
            isinstance(axis, int) and -len(self.shape) <= axis < len(self.shape) for axis in _several(given)
        ):
            raise ValueError(f"the shape {_spelled(self.shape)} has no axis {_spelled(given)}")
        return tuple(axis % len(self.shape) - len(self.shape) for axis in _several(given))

    @property
    def output_name(self) -> str:
        return "c" if self.op == "gemm" else "out"

    @property
    def arguments(self) -> dict[str, Any]:
        """The options of the call. A batch of transpositions keeps its first axis."""
        if self.family == "routine":
            return ROUTINES[self.op].arguments(self.shape, self.options)
        if self.family == "fft":
            options, axes = {name: value for name, value in self.options.items() if name != "taps"}, self.axes
            many = len(axes) > 1 or self.op not in TRANSFORMS or bool({"s", "axes"} & options.keys())
            lengths = {"s": tuple(self.shape[axis] for axis in axes)} if many else {"n": self.shape[axes[0]]}
            return (
                (lengths if self.op in FROM_HALF else {})
                | options
                | ({"axes": axes} if many else {"axis": axes[0]})
            )
        if self.op != "transpose" or self.batch == 1:
            return self.options
        axes = self.options.get("axes", range(len(self.shape) - 1, -1, -1))
        return {"axes": (0, *(axis + (axis >= 0) for axis in axes))}

    def transposed(self, operand: str) -> str:
        """ "N", "T" or "C", for a product's "a" or "b"."""
        return str(self.options.get(f"trans{operand}", "N")).upper()

    @property
    def scalars(self) -> tuple[Any, Any]:
        """A product's alpha and beta."""
        return self.options.get("alpha", 1), self.options.get("beta", 0)

    def copied(self, source: Any) -> Any:
        """What a copy or a transpose writes, as a view of NumPy's or CuPy's array."""
        return source.transpose(self.arguments.get("axes")) if self.op == "transpose" else source

    def factors(self, arrays: Sequence[Any]) -> list[Any]:
        """A product's op(a) and op(b), in any library's arrays."""
        return [operated(x, self.transposed(name)) for x, name in zip(arrays, "ab", strict=True)]

    @property
    def input_shapes(self) -> list[tuple[int, ...]]:
        """A batch is one more leading axis."""
        batch = (self.batch,) * (self.batch > 1)
        if self.family != "gemm":
            shape = list(self.shape)
            if self.op in FROM_HALF:
                shape[self.axes[-1]] = shape[self.axes[-1]] // 2 + 1
            others = {"filter": [self.shape], "convolve": [(1,) * len(batch) + self.taps]}.get(self.op, [])
            return [(*batch, *shape), *others]
        m, n, k = self.shape
        return [
            batch + shape[:: 1 if self.transposed(name) == "N" else -1]
            for name, shape in (("a", (m, k)), ("b", (k, n)))
        ]

    @cached_property
    def operands(self) -> Operands:
        """The arrays of the call, with its output."""
        if routine := ROUTINES.get(self.op):
            packed = routine.layouts(self.shape, self.dtype, self.batch, self.options)
        else:
            inputs = [Layout.contiguous(self.dtype, shape) for shape in self.input_shapes]
            operation, options, _, _ = self.function.describe(*inputs, **self.arguments)  # type: ignore[attr-defined]
            result = Layout.contiguous(*operation.result(*inputs, *options))
            packed = dict(zip(operation.operands, (*inputs, result), strict=True))
        operands = place(packed, self.batch > 1, self.placement, self.family == "fft")
        if self.placement and overlaps_itself(operands[name := next(reversed(operands))][0]):
            raise ValueError(f"{name} overlaps itself: with its strides, several elements share memory")
        return operands

    @property
    def outputs(self) -> list[str]:
        """The names of the operands that are written."""
        if self.family != "routine":
            return [*self.operands][-1:]
        operation: Operation = self.function.describe(*in_slots(self.operands), **self.arguments)[0]  # type: ignore[attr-defined]
        return [*operation.operands[operation.inputs :]]

    def call(self, arrays: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """The function's positional and keyword arguments, given an array for each of the operands."""
        if self.family == "routine":
            return arrays, self.arguments
        return arrays[:-1], {self.output_name: arrays[-1], **self.arguments}

    def posed(self) -> tuple[Problem[Any], Layout]:
        """The problem, and the result's layout. This needs no device, and is where a bad spec is refused."""
        args, kwargs = self.call(in_slots(self.operands))
        if routine := ROUTINES.get(self.op):
            return routine.pose(dict(zip(self.operands, args, strict=True)), kwargs), args[-1]
        operation, options, arrays, scalars = lifted(*self.function.describe(*args, **kwargs))  # type: ignore[attr-defined]
        operation.check_scalars(scalars, arrays[-1].dtype, has_output=True)
        return operation.pose(*arrays, *options), arrays[-1]

    def __str__(self) -> str:
        batch = [f"--batch {self.batch}"] * (self.batch > 1)
        return " ".join(
            [
                self.op,
                _spelled(self.shape),
                f"--dtype {self.dtype}",
                *batch,
                spell_settings(self.options | self.placement | self.config),
            ]
        ).strip()


def spell_settings(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={_spelled(value)}" for name, value in settings.items() if value != ())


def _value(text: str) -> Any:
    for number in (int, float, complex):
        with suppress(ValueError):
            return number(text)
    with suppress(ValueError):
        return tuple(
            int(part) for part in re.split("[x,\N{MULTIPLICATION SIGN}]", text.lower().removesuffix(","))
        )
    return text.upper() if len(text) == 1 else text.lower()


def _several(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _spelled(value: Any) -> str:
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
