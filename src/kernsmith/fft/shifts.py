"""fftshift and ifftshift."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from ..core.dtypes import DType
from ..core.layout import Layout
from ..kernels.composite import Chain
from ..kernels.copy import Copy
from ..plans import Call, Operation, operation
from .arguments import integers
from .operands import Fusion, Planar, fused
from .posing import Posing, apart


@operation
def fftshift(x: Any, axes: Any = None, *, out: Any = None) -> Call:
    """Move the zero frequency to the middle of these axes, or of all."""
    return _shift(_FFTSHIFT, x, integers("axes", axes), out)


@operation
def ifftshift(x: Any, axes: Any = None, *, out: Any = None) -> Call:
    """The inverse of `fftshift`."""
    return _shift(_IFFTSHIFT, x, integers("axes", axes), out)


def _shift(operations: tuple[Operation, Operation], x: Any, axes: tuple[int, ...] | None, out: Any) -> Call:
    plain, planar = operations
    if Planar in (type(x), type(out)):
        return fused(planar, (axes,), (x,), out, None, None, None, None)
    return plain, (axes,), (x,) if out is None else (x, out), ()


class _PlanarShift(Posing):
    names = ("x",)

    def __init__(
        self, layouts: Sequence[Layout], fusion: Fusion, sign: int, axes: tuple[int, ...] | None
    ) -> None:
        super().__init__(layouts, fusion)
        self.is_real, self._sign, self._axes = not self.has_complex_points, sign, axes
        _, self.shape = _shifted(self.inputs[0][0], axes)

    def problem(self) -> Chain:
        pairs = zip(apart(self.inputs[0]), apart(self.sink().guides), strict=True)
        return Chain(tuple(part for pair in pairs for part in _roll(self._sign, *pair, self._axes).parts))


def _shift_axes(x: Layout, axes: tuple[int, ...] | None) -> Counter[int]:
    return Counter(
        range(x.ndim) if axes is None else normalize_axis_tuple(axes, x.ndim, "axes", allow_duplicate=True)
    )


def _shifted(x: Layout, axes: tuple[int, ...] | None) -> tuple[DType, tuple[int, ...]]:
    _shift_axes(x, axes)
    return x.dtype, x.shape


def _roll(sign: int, x: Layout, out: Layout, axes: tuple[int, ...] | None) -> Chain:
    """Two copies for each odd axis. An even one's halves are an axis that is read backwards."""
    counts, choices = _shift_axes(x, axes), []
    for axis, extent in enumerate(x.shape):
        shift = sign * (extent // 2) * counts[axis] % extent
        if 2 * shift == extent:
            choices.append([((shift, [(2, -shift), (shift, 1)]), (0, [(2, shift), (shift, 1)]))])
        else:
            blocks = (0, shift, extent - shift), (extent - shift, 0, shift)
            choices.append([((old, [(size, 1)]), (new, [(size, 1)])) for old, new, size in blocks if size])

    def block(layout: Layout, cuts: list[tuple[int, list[tuple[int, int]]]]) -> Layout:
        strided = list(zip(cuts, layout.strides, strict=True))
        offset = layout.offset + layout.dtype.itemsize * sum(start * stride for (start, _), stride in strided)
        parts = [(size, step * stride) for (_, each), stride in strided for size, step in each]
        return replace(layout.with_axes(parts), offset=offset)

    return Chain(
        tuple(
            Copy.of(block(x, [old for old, _ in each]), block(out, [new for _, new in each]))
            for each in product(*choices)
        )
    )


_FFTSHIFT, _IFFTSHIFT = (
    (Operation(name, ("x", "out"), _shifted, partial(_roll, sign)), _PlanarShift.operation(name, 1, sign))
    for name, sign in (("fftshift", 1), ("ifftshift", -1))
)
