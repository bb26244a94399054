"""CLBlast and clFFT, through their C interfaces, where the system has them."""

import atexit
import ctypes
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_double, c_float, c_size_t, c_void_p
from functools import cache, partial
from math import prod
from typing import Any

from ..core.dtypes import complex64, float32, float64
from ..core.errors import DeviceError
from .case import Case
from .peers import Peers

_ROW_MAJOR, _TRANSPOSES = 101, {"N": 111, "T": 112, "C": 113}
_SINGLE, _DOUBLE, _OUT_OF_PLACE, _FORWARD, _HERMITIAN, _REAL = 1, 2, 2, -1, 3, 5


@cache
def load(name: str) -> Any:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def _handles(case: Case) -> tuple[Any, list[c_void_p]]:
    """The queue, and the buffers. The benchmark's arrays start where their buffers do."""
    arrays = [array.to_pyopencl() for array in (*case.inputs, case.out)]
    return arrays[0].queue, [c_void_p(array.data.int_ptr) for array in arrays]


def check(peer: str, status: int) -> None:
    if status:
        raise DeviceError(f"{peer} failed with status {status}")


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


def clblast(case: Case) -> Peers:
    spec, library = case.spec, load("libclblast.so.1")
    if library is None or spec.dtype not in (float32, float64) or spec.batch > 1:
        return
    function, scalar = (
        (library.CLBlastSgemm, c_float) if spec.dtype == float32 else (library.CLBlastDgemm, c_double)
    )
    queue, buffers = _handles(case)
    a, b, c = (
        (buffer, c_size_t(0), c_size_t(array.shape[-1]))
        for buffer, array in zip(buffers, (*case.inputs, case.out), strict=True)
    )
    shape = _ROW_MAJOR, *(_TRANSPOSES[spec.transposed(name)] for name in "ab"), *map(c_size_t, spec.shape)
    handle = c_void_p(queue.int_ptr)
    yield (
        "CLBlast",
        lambda: check("CLBlast", function(*shape, scalar(1), *a, *b, scalar(0), *c, byref(handle), None)),
    )


@cache
def _clfft_library() -> Any:
    if library := load("libclFFT.so.2"):
        check("clFFT", library.clfftSetup(None))
        atexit.register(library.clfftTeardown)
    return library


def clfft(case: Case) -> Peers:
    if (library := _clfft_library()) is None:
        return
    queue, (source, target) = _handles(case)
    shapes = [array.shape[-len(case.spec.shape) :] for array in (*case.inputs, case.out)]
    handle, plan, ndim = c_void_p(queue.int_ptr), c_size_t(), len(case.spec.shape)

    def sizes(values: Iterable[int]) -> Any:
        """clFFT lists the fastest axis first."""
        return (c_size_t * ndim)(*reversed(list(values)))

    context = c_void_p(queue.context.int_ptr)
    if status := library.clfftCreateDefaultPlan(byref(plan), context, ndim, sizes(shapes[0])):
        yield "clFFT", partial(check, "clFFT", status)
        return
    weakref.finalize(case, library.clfftDestroyPlan, byref(plan))
    library.clfftSetPlanPrecision(plan, _SINGLE if case.out.dtype == complex64 else _DOUBLE)
    library.clfftSetResultLocation(plan, _OUT_OF_PLACE)
    if case.spec.op == "rfft":
        library.clfftSetLayout(plan, _REAL, _HERMITIAN)
    for setter, shape in zip(
        (library.clfftSetPlanInStride, library.clfftSetPlanOutStride), shapes, strict=True
    ):
        setter(plan, ndim, sizes(prod(shape[axis + 1 :]) for axis in range(ndim)))
    library.clfftSetPlanBatchSize(plan, c_size_t(case.spec.batch))
    library.clfftSetPlanDistance(plan, *(c_size_t(prod(shape)) for shape in shapes))
    with _quiet():  # a failed build, as on Intel's runtime, prints its whole log
        status = library.clfftBakePlan(plan, 1, byref(handle), None, None)
    arguments = plan, _FORWARD, 1, byref(handle), 0, None, None, byref(source), byref(target), None
    yield "clFFT", lambda: check("clFFT", status or library.clfftEnqueueTransform(*arguments))
