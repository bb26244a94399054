"""cuBLAS, CLBlast and SciPy's BLAS through their C interfaces, all from a routine's signature.

Each gets its own copy of the arrays, with the matrices by columns as the reference BLAS has them.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..arrays import asarray
from ..core.dtypes import DType, HostArray, is_complex, real_part
from .opencl_peers import check, load
from .routine_case import Entrant, RoutineCase

_PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
_LETTERS = {"trans": "NTC", "uplo": "UL", "diag": "NU", "side": "LR"}
_CBLAS_CODES = {"trans": 111, "uplo": 121, "diag": 131, "side": 141}
_CLBLAST_MODES = {"correlation": 151, "convolution": 152}
_BY_COLUMNS, _NOT_IMPLEMENTED = 102, -1024
_UNSTRIDED = ("ap", "out", "param", "im", "col", "weights", "result")
_LONGEST_BANDS = {"cuBLAS": 1 << 17, "CLBlast": 1 << 15}
"""One call on a much longer band takes them seconds, however narrow it is."""


def blas_peers(case: RoutineCase) -> Iterator[tuple[str, Entrant]]:
    spec, limits = case.spec, case.plan.device.limits
    if spec.batch > 1 or spec.dtype.name not in _PREFIXES or spec.options.get("layout") == "row":
        return
    makers = {"cuBLAS": _cublas} if limits.backend == "cuda" else {"CLBlast": _clblast}
    for name, make in (makers | ({"SciPy": _scipy} if limits.is_cpu else {})).items():
        is_long = spec.op[1] == "b" and max(spec.shape) > _LONGEST_BANDS.get(name, np.inf)
        if not is_long and (entrant := make(case)):
            yield name, entrant


def _name(case: RoutineCase, typed: Callable[[str], str] = str) -> str:
    """With the letters for its type, as in sgemv, isamax and scnrm2."""
    name, dtype = case.routine.name, case.spec.dtype
    prefix = _PREFIXES[dtype.name]
    if name[0] == "i" and name != "im2col":
        return f"i{typed(prefix)}{name[1:]}"
    if name in ("nrm2", "asum") and is_complex(dtype):
        prefix = _PREFIXES[real_part(dtype).name] + prefix
    return typed(prefix) + name


def _copies(case: RoutineCase, index: type[np.integer[Any]]) -> dict[str, HostArray]:
    return {
        name: np.array(
            values, index if values.dtype.kind == "i" else None, order="C" if name in _UNSTRIDED else "F"
        )
        for name, values in case.host.items()
    }


def _arguments(case: RoutineCase, words: list[str]) -> Iterator[tuple[str, Any]]:
    """Each with its kind: "array", "size", "scalar", or the option that a letter is for."""
    for word in words:
        if word in case.host:
            yield "array", word
            if word not in _UNSTRIDED:
                yield "size", len(case.host[word]) if case.host[word].ndim > 1 else 1
        elif (kind := word.rstrip("ab")) in _LETTERS or word == "mode":
            yield kind, getattr(case.values, word)
        elif word in (operation := case.plan._binding.operation).scalars:
            dtype = real_part(case.spec.dtype) if word in operation.reals else case.spec.dtype
            yield "scalar", np.array(getattr(case.values, word), dtype)
        else:
            pair = word in ("kernel", "padding", "stride", "dilation")
            yield from (("size", int(size)) for size in np.resize(getattr(case.values, word), 1 + pair))


def _pointer(array: HostArray) -> Any:
    """It keeps the array alive."""
    return array.ctypes.data_as(c_void_p)


@cache
def _cublas_handle(ordinal: int) -> tuple[Any, c_void_p] | None:
    """The library is the one that comes with CuPy or PyTorch."""
    with suppress(ImportError, RuntimeError):
        from cuda.pathfinder import load_nvidia_dynamic_lib

        loaded, handle = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path), c_void_p()
        check("cuBLAS", loaded.cublasCreate_v2(byref(handle)))
        return loaded, handle
    return None


def _cublas(case: RoutineCase) -> Entrant | None:
    device: Any = case.plan.device
    with device.queue.context.current():
        found = _cublas_handle(device.ordinal)
    if not found or not (function := getattr(found[0], f"cublas{_name(case).capitalize()}_v2", None)):
        return None
    (loaded, handle), host = found, _copies(case, np.int32)
    arrays = {name: asarray(values) for name, values in host.items()}
    arguments: list[Any] = [handle]
    for kind, value in _arguments(case, case.routine.signature.split()):
        if kind == "array":
            arguments.append(_pointer(host[value]) if value == "param" else c_void_p(arrays[value]._address))
        elif kind in _LETTERS:
            arguments.append(("LU" if kind == "uplo" else _LETTERS[kind]).index(value))
        else:
            arguments.append(_pointer(value) if kind == "scalar" else value)
    if case.routine.name == "trmm":  # its result goes to another array
        arguments += arguments[-2:]
        arrays["given"] = asarray(host["b"])
        arguments[-4] = c_void_p(arrays["given"]._address)
    loaded.cublasSetPointerMode_v2(handle, int("out" in arrays))  # a result stays on the device
    return Entrant(lambda: check("cuBLAS", function(*arguments)), arrays, first_index=1)


def _clblast(case: RoutineCase) -> Entrant | None:
    function = getattr(load("libclblast.so.1"), f"CLBlast{_name(case, str.capitalize)}", None)
    if function is None:
        return None
    arrays = {name: asarray(values) for name, values in _copies(case, np.uint32).items()}
    words = case.routine.signature.split()
    if "out" in words:
        words.insert(1, words.pop())
    arguments: list[Any] = [_BY_COLUMNS] * ("a" in arrays or "ap" in arrays)
    for kind, value in _arguments(case, words):
        if kind == "array":
            arguments += c_void_p(arrays[value].to_pyopencl().data.int_ptr), c_size_t(0)
        elif kind == "scalar":
            arguments.append(_by_value(value.dtype).from_buffer_copy(value.tobytes()))
        elif kind == "size":
            arguments.append(c_size_t(value))
        else:
            arguments.append(_CLBLAST_MODES.get(value) or _CBLAS_CODES[kind] + _LETTERS[kind].index(value))
    arguments += byref(c_void_p(case.plan.device.queue.handle.int_ptr)), None
    if function(*arguments) == _NOT_IMPLEMENTED:
        return None
    return Entrant(lambda: check("CLBlast", function(*arguments)), arrays)


@cache
def _by_value(dtype: DType) -> Any:
    real = np.ctypeslib.as_ctypes_type(real_part(dtype))
    return (
        type("Complex", (ctypes.Structure,), {"_fields_": [("re", real), ("im", real)]})
        if is_complex(dtype)
        else real
    )


def _scipy(case: RoutineCase) -> Entrant | None:
    """The functions under scipy.linalg.blas, without the copies that its wrappers may make."""
    if not find_spec("scipy"):
        return None
    from scipy.linalg import cython_blas

    name = case.routine.name if "sdot" in case.routine.name else _name(case)
    if (capsule := cython_blas.__pyx_capi__.get(name)) is None:
        return None
    label = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    opener = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    arrays, arguments = _copies(case, np.int32), list[Any]()
    out = arrays.get("out")
    function = ctypes.CFUNCTYPE(None if out is None else _by_value(out.dtype))(opener(capsule, label))
    for kind, value in _arguments(case, [word for word in case.routine.signature.split() if word != "out"]):
        if kind in _LETTERS:
            arguments.append(c_char_p(value.encode()))
        else:
            arguments.append(
                byref(c_int(value))
                if kind == "size"
                else _pointer(arrays[value] if kind == "array" else value)
            )

    def call() -> None:
        result = function(*arguments)
        if out is not None:
            out[...] = complex(result.re, result.im) if is_complex(out.dtype) else result

    return Entrant(call, arrays, first_index=1)
