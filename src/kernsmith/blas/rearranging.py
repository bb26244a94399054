"""Routines that move a matrix's or an image's elements. Leading axes are batches."""

from math import prod
from typing import Any

from ..core.dtypes import DType
from ..core.layout import Layout
from ..kernels.map import Map
from ..kernels.patches import Patches, Window
from ..plans import Call, Operation, operation, per_item
from .arguments import flips, floating, given, item_shape, op


@operation
def omatcopy(a: Any, b: Any = None, *, alpha: Any = 1, trans: str = "N") -> Call:
    """b = alpha * op(a), where op is "N" (none), "T" (transpose) or "C" (conjugate too)."""
    return _OMATCOPY, (trans,), given(a, b), (alpha,)


@operation
def im2col(
    im: Any,
    col: Any = None,
    *,
    kernel: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    mode: str = "correlation",
) -> Call:
    """Copy each patch of a (channels, height, width) image into a column, with zeros for the padding.

    The rows of `col` are (channel, kernel row, kernel column), and its columns the window's places, both in C
    order. The mode "convolution" reverses the kernel's rows and columns.
    """
    return _IM2COL, (Window.of(kernel, stride, padding, dilation), mode), given(im, col), ()


@operation
def col2im(
    col: Any,
    im: Any,
    *,
    kernel: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    mode: str = "correlation",
) -> Call:
    """The adjoint of im2col: add each element of `col` to the pixel that im2col would take it from."""
    return _COL2IM, (Window.of(kernel, stride, padding, dilation), mode), (col, im), ()


def _omatcopy_problem(a: Layout, b: Layout, trans: Any, alpha: Layout | None = None) -> Map:
    return Map.of("omatcopy", (op("a", a, "trans", trans), b), [per_item("alpha", alpha, b.shape[:-2])])


def _columns(im: Layout, window: Window, mode: Any) -> tuple[DType, tuple[int, ...]]:
    flips(mode)
    channels, *size = item_shape("im", im, 3)
    if min(places := window.places(tuple(size))) < 1:
        raise ValueError(
            f"the kernel {window.kernel}, once dilated, is larger than im, {tuple(size)}, once padded"
        )
    return floating(im=im), (*im.shape[:-3], channels * prod(window.kernel), prod(places))


def _image(col: Layout, im: Layout, window: Window, mode: Any) -> tuple[DType, tuple[int, ...]]:
    if col.shape != (shape := _columns(im, window, mode)[1]):
        raise ValueError(f"col has the shape {col.shape}, but the patches of im have {shape}")
    return floating(col=col, im=im), im.shape


_OMATCOPY = Operation(
    "omatcopy",
    ("a", "b"),
    lambda a, trans: (floating(a=a), op("a", a, "trans", trans).shape),
    _omatcopy_problem,
    ("alpha",),
    array_scalars=True,
)
_IM2COL = Operation(
    "im2col",
    ("im", "col"),
    _columns,
    lambda im, col, window, mode: Patches.of(window, flips(mode), im, col, folds=False),
)
_COL2IM = Operation(
    "col2im",
    ("col", "im"),
    _image,
    lambda col, im, window, mode: Patches.of(window, flips(mode), im, col, folds=True),
    updates=True,
)
