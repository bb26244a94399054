"""What a public function tells the plan layer about itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from ..core.dtypes import FLOATS, INTEGERS, DType, is_complex, promote
from ..core.layout import Layout
from ..core.overlap import overlaps_itself
from ..kernels.family import Problem


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    operands: tuple[str, ...]
    """Their names, with the output's last."""
    result: Callable[..., tuple[DType, tuple[int, ...]]]
    """The type and shape of the result, from the inputs' layouts and then the options. It checks both."""
    pose: Callable[..., Problem[Any]]
    """The problem, from the layouts of the inputs and of a non-empty output, and then the options."""
    scalars: tuple[str, ...] = ()
    keeps: str | None = None
    """The scalar by which the output's old values are multiplied."""
    outputs: int = 1
    """With more, they are planes of one result. They must be given, as `out`, which the call returns."""
    updates: bool = False
    """The outputs hold operands too, so they must be given. `result` takes their layouts as well, checks
    them all and answers for the last. A call returns several as a tuple."""
    array_scalars: bool = False
    """A scalar may be an array, whose layout `pose` then takes as a keyword under the scalar's name."""
    partial: bool = False
    """Some of the output is left as it is. A new output has zeros there."""
    reals: tuple[str, ...] = ()
    """The scalars that are real whatever the arrays are."""
    lifted: tuple[str, ...] = ()
    """The scalars that came as arrays, and so are among the operands."""

    @property
    def inputs(self) -> int:
        return len(self.operands) - self.outputs

    def has_output(self, arrays: Sequence[Any]) -> bool:
        return len(arrays) == len(self.operands)

    def reads_output(self, scalars: Sequence[Any]) -> bool:
        if self.keeps is None:
            return self.updates
        return is_array(kept := scalars[self.scalars.index(self.keeps)]) or bool(kept != 0)

    def outcome(self, layouts: Sequence[Layout], options: Sequence[Any]) -> tuple[DType, tuple[int, ...]]:
        """What `result` says of a call's layouts."""
        return self.result(*layouts[: None if self.updates else self.inputs], *options)

    def check_output(
        self, slot: int, target: Layout, writable: bool, dtype: DType, shape: tuple[int, ...]
    ) -> None:
        name = self.operands[slot].partition(".")[0]
        if self.updates and slot < len(self.operands) - 1:
            dtype, shape = target.dtype, target.shape
        if target.shape != shape:
            raise ValueError(f"{name} has the shape {target.shape}, but the result's is {shape}")
        if promote(dtype, target.dtype) != target.dtype:
            raise TypeError(f"{name} is {target.dtype}, which cannot hold the {dtype} result")
        if not writable:
            raise ValueError(f"{name} is read-only")
        if overlaps_itself(target):
            raise ValueError(f"{name} overlaps itself: with its strides, several elements share memory")

    def check_scalars(self, scalars: Sequence[Any], dtype: DType, has_output: bool) -> Sequence[complex]:
        """As Python numbers."""
        for scalar in scalars:
            if type(scalar) is not float and type(scalar) is not int:
                scalars = [
                    self._number(name, each, dtype) for name, each in zip(self.scalars, scalars, strict=True)
                ]
                break
        if not has_output and self.reads_output(scalars):
            raise ValueError(f"{self.operands[-1]} is needed, since {self.keeps} is not 0")
        return scalars

    def allow_complex(self, name: str, dtype: DType) -> None:
        """Raise unless this scalar may be complex for an output of this type."""
        if name in self.reals:
            raise TypeError(f"{name} is complex, but that of {self.name} must be real")
        if not is_complex(dtype):
            raise TypeError(f"{name} is complex, but the arrays are {dtype}")

    def _number(self, name: str, scalar: Any, dtype: DType) -> complex:
        is_numpy = isinstance(scalar, np.ndarray | np.generic) and scalar.shape == ()
        if not (isinstance(scalar, Number) or (is_numpy and scalar.dtype in FLOATS + INTEGERS)):
            wanted = "a number or an array" if self.array_scalars else "a number"
            raise TypeError(f"{name} must be {wanted}, not {type(scalar).__name__}")
        if (value := complex(scalar)).imag:
            self.allow_complex(name, dtype)
        return value


def is_array(scalar: Any) -> bool:
    """NumPy's 0-d arrays count as numbers."""
    if isinstance(scalar, float | int):
        return False
    if isinstance(scalar, np.ndarray | np.generic):
        return scalar.ndim > 0
    protocols = "__dlpack__", "__cuda_array_interface__", "shape"
    return isinstance(scalar, list | tuple) or any(hasattr(scalar, name) for name in protocols)


def frozen(option: Any) -> Any:
    """Lists and arrays as tuples and numbers, which cannot change after a call has been bound to them."""
    if type(option) is tuple or type(option) is list:
        return tuple(map(frozen, option))
    return frozen(option.tolist()) if hasattr(type(option), "tolist") else option


Call: TypeAlias = tuple[Operation, tuple[Any, ...], tuple[Any, ...], tuple[Any, ...]]
"""An operation with its options, its arrays (the output only if it is given) and its scalars."""


class Recall(tuple[Any, ...]):
    """The scalars of a call whose arguments are more than arrays and numbers. It holds no main operand."""

    again: Callable[[tuple[Any, ...], Any, dict[str, Any]], Call]
    """From the arguments of a plan's call: the positional ones, `out`, and the other keywords."""
