"""cuFFT, VkFFT and clFFT as plans made ahead, on the case's own strides."""

import atexit
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from itertools import pairwise
from math import prod
from typing import Any

from ..arrays import Array
from ..core.dtypes import complex128, float32, float64, is_complex, real_part
from ..core.integers import prime_factors
from ..core.layout import Layout, coalesce
from .case import Case, Entrant
from .interfaces import as_cupy
from .native import check, load, load_nvidia

_CUFFT_TYPES = {"C2C": 0x29, "R2C": 0x2A, "C2R": 0x2C, "Z2Z": 0x69, "D2Z": 0x6A, "Z2D": 0x6C}
_SINGLE, _DOUBLE, _OUT_OF_PLACE, _HERMITIAN, _REAL = 1, 2, 2, 3, 5
_CLFFT_PRIME = 13


@dataclass(frozen=True)
class Transform:
    """As these libraries describe one: up to three axes, and one more for the batch."""

    source: Array
    target: Array
    own: dict[str, Array]
    lengths: tuple[int, ...]
    layouts: list[Layout]
    """Of the source and the target, with the batch first."""
    sign: int
    scale: float

    @staticmethod
    def of(case: Case) -> "Transform | None":
        spec, (x, out) = case.spec, case.arrays.values()
        if spec.op not in ("fft", "ifft", "rfft", "irfft") or {"n", "s"} & spec.options.keys():
            return None
        axes, real = [axis % x.ndim for axis in spec.axes], spec.op in ("rfft", "irfft")
        if real_part(x.dtype) not in (float32, float64) or is_complex(x.dtype) == (spec.op == "rfft"):
            return None
        order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
        layouts = coalesce([each._layout.permute(order) for each in (x, out)], len(axes))
        if len(axes) > 3 or layouts[0].ndim > len(axes) + 1 or min(x.strides + out.strides) <= 0:
            return None
        if layouts[0].ndim == len(axes):
            layouts = [each.with_axes([(1, len(each.span)), *each.axes]) for each in layouts]
        lengths, inverse = tuple(spec.shape[axis] for axis in spec.axes), spec.op[0] == "i"
        power = {"ortho": 0.5, "forward": not inverse}.get(spec.options.get("norm", ""), inverse)
        own = {"x": case.like(spec.operands["x"][0])} if real else {}  # a real transform may spoil its input
        scale = prod(lengths) ** -float(power)
        return Transform(own.get("x", x), out, own, lengths, layouts, 1 if inverse else -1, scale)

    @property
    def is_double(self) -> bool:
        return complex128 in (self.source.dtype, self.target.dtype)


def cufft(case: Case, every: bool) -> Iterator[Entrant]:
    if not (library := load_nvidia("cufft")) or not (transform := Transform.of(case)):
        return
    ends, rank, described = (transform.source, transform.target), len(transform.lengths), list[Any]()
    for array, layout in zip(ends, transform.layouts, strict=True):
        distance, *strides = layout.strides
        if any(outer % inner or outer <= inner for outer, inner in pairwise(strides)):
            return
        if array._address % (2 * real_part(array.dtype).itemsize):
            return
        extents = layout.shape[1], *(outer // inner for outer, inner in pairwise(strides))
        described += (c_int * rank)(*extents), strides[-1], min(distance, 2**31 - 1)
    if all(each._layout.geometry == Layout.contiguous(each.dtype, each.shape).geometry for each in ends) and (
        case.spec.axes == tuple(range(-rank, 0))
    ):
        described = [None, 1, 0] * 2  # its basic layout
    letters = "DZ" if transform.is_double else "RC"
    kind, plan = "2".join(letters[is_complex(each.dtype)] for each in ends), c_int()
    device: Any = case.plan.device
    with device.queue.context.current():
        lengths, batch = (c_int * rank)(*transform.lengths), transform.layouts[0].shape[0]
        check(
            "cuFFT", library.cufftPlanMany(byref(plan), rank, lengths, *described, _CUFFT_TYPES[kind], batch)
        )
    weakref.finalize(case, library.cufftDestroy, plan).atexit = False
    arguments = plan, *(c_void_p(each._address) for each in ends), *[transform.sign] * (kind[0] == kind[2])
    execute = partial(getattr(library, f"cufftExec{kind}"), *arguments)
    yield Entrant(
        "cuFFT", lambda: check("cuFFT", execute()), transform.own, vendor=True, scale=transform.scale
    )


def vkfft(case: Case, every: bool) -> Iterator[Entrant]:
    spec = case.spec
    if spec.op not in ("fft", "rfft") or spec.placement or spec.axes != tuple(range(-len(spec.shape), 0)):
        return
    if find_spec("pyvkfft") and find_spec("cupy") and (transform := Transform.of(case)):
        from pyvkfft.cuda import VkFFTApp

        x, out = as_cupy(transform.source), as_cupy(transform.target)
        app = VkFFTApp(x.shape, x.dtype, len(spec.shape), inplace=False, norm=0, r2c=spec.op == "rfft")
        yield Entrant("VkFFT", partial(app.fft, x, out), transform.own, scale=transform.scale)


@contextmanager
def _quiet() -> Iterator[None]:
    """Drop what C code writes to standard error."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@cache
def _clfft_library() -> Any:
    if library := load("libclFFT.so.2"):
        check("clFFT", library.clfftSetup(None))
        atexit.register(library.clfftTeardown)
    return library


def clfft(case: Case, every: bool) -> Iterator[Entrant]:
    if (library := _clfft_library()) is None or not (transform := Transform.of(case)):
        return
    ends = [each.to_pyopencl() for each in (transform.source, transform.target)]
    if any(each.offset for each in ends) or max([1, *prime_factors(prod(transform.lengths))]) > _CLFFT_PRIME:
        return
    queue, plan, rank = c_void_p(ends[0].queue.int_ptr), c_size_t(), len(transform.lengths)

    def sizes(values: Sequence[int]) -> Any:
        """clFFT lists the fastest axis first."""
        return (c_size_t * rank)(*reversed(values))

    context = c_void_p(ends[0].context.int_ptr)
    check("clFFT", library.clfftCreateDefaultPlan(byref(plan), context, rank, sizes(transform.lengths)))
    weakref.finalize(case, library.clfftDestroyPlan, byref(plan))
    library.clfftSetPlanPrecision(plan, _DOUBLE if transform.is_double else _SINGLE)
    library.clfftSetResultLocation(plan, _OUT_OF_PLACE)
    if transform.own:
        library.clfftSetLayout(plan, *(_HERMITIAN if is_complex(each.dtype) else _REAL for each in ends))
    source, target = transform.layouts
    library.clfftSetPlanInStride(plan, rank, sizes(source.strides[1:]))
    library.clfftSetPlanOutStride(plan, rank, sizes(target.strides[1:]))
    library.clfftSetPlanBatchSize(plan, c_size_t(source.shape[0]))
    library.clfftSetPlanDistance(plan, c_size_t(source.strides[0]), c_size_t(target.strides[0]))
    with _quiet():  # a failed build, as on Intel's runtime, prints its whole log
        check("clFFT", library.clfftBakePlan(plan, 1, byref(queue), None, None))
    buffers = (byref(c_void_p(each.base_data.int_ptr)) for each in ends)
    arguments = plan, transform.sign, 1, byref(queue), 0, None, None, *buffers, None
    yield Entrant(
        "clFFT",
        lambda: check("clFFT", library.clfftEnqueueTransform(*arguments)),
        transform.own,
        vendor=True,
        scale=transform.scale * prod(transform.lengths) ** (transform.sign > 0),
    )
