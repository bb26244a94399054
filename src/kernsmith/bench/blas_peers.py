"""cuBLAS, CLBlast and SciPy's BLAS through their C interfaces, all from a routine's signature.

They get the case's increments and leading dimensions. A matrix that lies by rows is copied to lie by columns,
as the reference BLAS has it, except in a product, whose factors change places instead.
"""

import ctypes
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_int, c_longlong, c_size_t, c_void_p
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..arrays import empty
from ..core.dtypes import DType, HostArray, is_complex, real_part
from ..linalg import copy
from .case import Case, Entrant
from .native import check, load, load_nvidia
from .routines import ROUTINES

_PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
_LETTERS = {"trans": "NTC", "uplo": "UL", "diag": "NU", "side": "LR"}
_CBLAS_CODES = {"trans": 111, "uplo": 121, "diag": 131, "side": 141}
_CLBLAST_MODES = {"correlation": 151, "convolution": 152}
_BY_COLUMNS, _NOT_IMPLEMENTED = 102, -1024
_UNSTRIDED = ("ap", "out", "param", "im", "col", "weights", "result")
_LONGEST_BANDS = {"cuBLAS": 1 << 17, "CLBlast": 1 << 15}
"""One call on a much longer band takes them seconds, however narrow it is."""


class Calling:
    """A case as one library's arguments."""

    def __init__(self, case: Case, library: str) -> None:
        self._case, self._on_host, spec = case, library == "SciPy", case.spec
        self._index = np.uint32 if library == "CLBlast" else np.int32
        self.arrays: dict[str, Any] = case.host | case.host_outputs if self._on_host else dict(case.arrays)
        self.own = dict(case.host_outputs) if self._on_host else {}
        self.name = spec.op if spec.family == "routine" else "gemm" + "StridedBatched" * (spec.batch > 1)
        steps = [each.strides[-1] for each in self.arrays.values() if each.ndim == 1]
        self.is_possible = (
            spec.dtype.name in _PREFIXES
            and spec.options.get("layout") != "row"
            and not (spec.op[1] == "b" and max(spec.shape) > _LONGEST_BANDS.get(library, np.inf))
            and (min(steps, default=1) > 0 or (library != "CLBlast" and self._takes_reversed))
        )
        if spec.family == "gemm":
            self.is_possible &= self._pose_product()
            return
        routine = ROUTINES[spec.op]
        self.words, self.values = routine.signature.split(), routine.values(spec.shape, spec.options)
        self.is_possible &= spec.batch == 1 and all(
            each.strides == tuple(each.itemsize * np.cumprod([1, *each.shape[:0:-1]])[::-1])
            for name, each in case.host.items()
            if name in _UNSTRIDED and each.ndim
        )

    @property
    def _takes_reversed(self) -> bool:
        """The reference BLAS does nothing with one vector of negative increment."""
        return len(self.arrays.keys() - {"out"}) > 1

    def _pose_product(self) -> bool:
        spec = self._case.spec
        (a, b, c), (m, n, k) = self.arrays.values(), spec.shape
        letters, size = [spec.transposed(name) for name in "ab"], spec.dtype.itemsize
        if all(each.strides[-1] == size for each in (a, b, c)):
            b, a, c = (each.transpose(*range(each.ndim - 2), -1, -2) for each in (a, b, c))
            m, n, letters = n, m, letters[::-1]
        self.arrays = {"a": a, "b": b, "c": c}
        alpha, beta = spec.scalars
        self.values = SimpleNamespace(
            transa=letters[0], transb=letters[1], m=m, n=n, k=k, batch=spec.batch, alpha=alpha, beta=beta
        )
        self.words = f"transa transb m n k alpha a b beta c {'batch' * (spec.batch > 1)}".split()
        return all(map(_lies_by_columns, (a, b, c)))

    def typed(self, letter: Callable[[str], str] = str) -> str:
        """The name with the letters for its type, as in sgemv, isamax and scnrm2."""
        name, dtype = self.name, self._case.spec.dtype
        prefix = _PREFIXES[dtype.name]
        if name[0] == "i" and name != "im2col":
            return f"i{letter(prefix)}{name[1:]}"
        if name in ("nrm2", "asum") and is_complex(dtype):
            prefix = _PREFIXES[real_part(dtype).name] + prefix
        if is_complex(dtype):
            name = {"dot": "dotu", "ger": "geru"}.get(name, name)
        return letter(prefix) + name

    def array(self, name: str) -> Any:
        """As the library needs it."""
        array: Any = self.arrays[name]
        case = self._case
        if array.dtype.kind == "i":
            array = self.own[name] = (np.empty if self._on_host else empty)((), self._index)
        elif array.ndim == 2 and name not in _UNSTRIDED and not _lies_by_columns(array):
            layout = case.spec.operands[name][0]
            rows, columns = layout.shape
            padding = max(0, layout.strides[0] - columns)
            layout = replace(layout, strides=(1, rows + padding), offset=layout.span.start)
            array = layout.view(np.empty(layout.span.stop, np.uint8)) if self._on_host else case.like(layout)
            copy(case.arrays[name], array)
            if name in case.outputs:
                self.own[name] = array
        self.arrays[name] = array
        return array

    def arguments(self) -> Iterator[tuple[str, Any]]:
        """Each with its kind: "array", "size", "distance", "scalar", or the option that a letter is for."""
        operation, dtype = self._case.plan._binding.operation, self._case.spec.dtype
        for word in self.words:
            if word in self.arrays:
                array = self.array(word)
                steps = [stride // array.dtype.itemsize for stride in array.strides]
                yield "array", array[::-1] if array.ndim == 1 and steps[0] < 0 else array
                if word not in _UNSTRIDED:
                    yield "size", steps[0] if array.ndim == 1 else max(steps[-1], array.shape[-2])
                    yield from [("distance", steps[0])] * (array.ndim == 3)
            elif (kind := word.rstrip("ab")) in _LETTERS or word == "mode":
                yield kind, getattr(self.values, word)
            elif word in (*operation.scalars, "alpha", "beta"):
                value = getattr(self.values, word)
                yield "scalar", np.array(value, real_part(dtype) if word in operation.reals else dtype)
            else:
                pair = word in ("kernel", "padding", "stride", "dilation")
                yield from (("size", int(size)) for size in np.resize(getattr(self.values, word), 1 + pair))


def _lies_by_columns(matrix: Any) -> bool:
    (rows, columns), (down, across), size = matrix.shape[-2:], matrix.strides[-2:], matrix.dtype.itemsize
    return bool((down == size or rows == 1) and (across >= rows * size or columns == 1))


def _pointer(array: HostArray) -> Any:
    """It keeps the array alive."""
    return array.ctypes.data_as(c_void_p)


@cache
def _cublas_handle(ordinal: int) -> c_void_p:
    check("cuBLAS", load_nvidia("cublas").cublasCreate_v2(byref(handle := c_void_p())))
    return handle


def cublas(case: Case, every: bool) -> Iterator[Entrant]:
    if case.spec.family == "gemm" and (not every or case.spec.options.get("precision") == "tf32"):
        return
    if not (library := load_nvidia("cublas")) or not (calling := Calling(case, "cuBLAS")).is_possible:
        return
    name = calling.typed()
    name = f"cublas{name[0].upper()}{name[1:]}" + "_v2" * (case.spec.batch == 1)
    if not (function := getattr(library, name, None)):
        return
    device: Any = case.plan.device
    with device.queue.context.current():
        arguments: list[Any] = [handle := _cublas_handle(device.ordinal)]
    for kind, value in calling.arguments():
        if kind == "array":
            arguments.append(c_void_p(value._address))
        elif kind in _LETTERS:
            arguments.append(("LU" if kind == "uplo" else _LETTERS[kind]).index(value))
        else:
            arguments.append({"scalar": _pointer, "distance": c_longlong, "size": int}[kind](value))  # type: ignore[operator]
    if calling.name == "rotm":
        arguments[-1] = _pointer(case.host["param"])
    if calling.name == "trmm":  # its result goes to another array
        given = calling.arrays["given"] = copy(case.host["b"].T, empty(case.out.shape[::-1], case.out.dtype))
        arguments[-2:-2] = c_void_p(given._address), given.shape[1]
    library.cublasSetPointerMode_v2(handle, int("out" in calling.words))  # a result stays on the device

    def call(kept: object = calling) -> None:
        check("cuBLAS", function(*arguments))

    label = "cuBLAS" if case.spec.family == "routine" else "cuBLAS, from C"
    yield Entrant(label, call, calling.own, vendor=True, first_index=1)


def clblast(case: Case, every: bool) -> Iterator[Entrant]:
    if not (library := load("libclblast.so.1")) or not (calling := Calling(case, "CLBlast")).is_possible:
        return
    if (function := getattr(library, f"CLBlast{calling.typed(str.capitalize)}", None)) is None:
        return
    if "out" in calling.words:
        calling.words.insert(1, calling.words.pop())
    arguments: list[Any] = [_BY_COLUMNS] * ("a" in calling.arrays or "ap" in calling.arrays)
    for kind, value in calling.arguments():
        if kind == "array":
            array = value.to_pyopencl()
            arguments += c_void_p(array.base_data.int_ptr), c_size_t(array.offset // array.dtype.itemsize)
        elif kind == "scalar":
            arguments.append(_by_value(value.dtype).from_buffer_copy(value.tobytes()))
        elif kind in ("size", "distance"):
            arguments.append(c_size_t(value))
        else:
            arguments.append(_CLBLAST_MODES.get(value) or _CBLAS_CODES[kind] + _LETTERS[kind].index(value))
    arguments += byref(c_void_p(case.plan.device.queue.handle.int_ptr)), None

    def call(kept: object = calling) -> None:
        check("CLBlast", function(*arguments))

    if function(*arguments) != _NOT_IMPLEMENTED:
        yield Entrant("CLBlast", call, calling.own, vendor=True)


@cache
def _by_value(dtype: DType) -> Any:
    real = np.ctypeslib.as_ctypes_type(real_part(dtype))
    return (
        type("Complex", (ctypes.Structure,), {"_fields_": [("re", real), ("im", real)]})
        if is_complex(dtype)
        else real
    )


def scipy_blas(case: Case, every: bool) -> Iterator[Entrant]:
    """The functions under scipy.linalg.blas, without the copies that its wrappers may make."""
    if case.spec.op == "matmul" or (case.spec.op == "gemm" and not every) or not find_spec("scipy"):
        return
    from scipy.linalg import cython_blas

    if not (calling := Calling(case, "SciPy")).is_possible:
        return
    name = calling.name if "sdot" in calling.name else calling.typed()
    if (capsule := cython_blas.__pyx_capi__.get(name)) is None:
        return
    label = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    opener = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    out = calling.array(calling.words.pop()) if "out" in calling.words else None
    function = ctypes.CFUNCTYPE(None if out is None else _by_value(out.dtype))(opener(capsule, label))
    arguments = [
        c_char_p(value.encode())
        if kind in _LETTERS
        else byref(c_int(value))
        if kind == "size"
        else _pointer(value)
        for kind, value in calling.arguments()
    ]

    def call() -> None:
        result = function(*arguments)
        if out is not None:
            out[...] = complex(result.re, result.im) if is_complex(out.dtype) else result

    yield Entrant("SciPy", call, calling.own, on_host=True, first_index=1)
