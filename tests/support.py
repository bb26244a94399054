"""Data, strided placements, array kinds and independent references."""

import os
import subprocess
import sys
from dataclasses import dataclass
from math import log2, prod, sqrt

import ml_dtypes
import numpy as np
import pytest
import scipy.fft
import scipy.signal
from hypothesis import strategies as st

import kernsmith as ks

THOROUGH = bool(os.getenv("KERNSMITH_THOROUGH"))
FLOATS = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
KINDS = ["numpy", "ks", "pyopencl", "cupy", "torch", "torch-cpu", "dlpack", "cuda-interface"]


def random(shape, dtype="float32", seed=0):
    generator, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = generator.standard_normal(shape)
    if dtype.kind == "c":
        values = values + 1j * generator.standard_normal(shape)
    return np.asarray(abs(values) * 20 if dtype.kind in "iu" else values).astype(dtype)


def usable(dtypes, device):
    return [dtype for dtype in dtypes if device.limits.fp64 or dtype not in ("float64", "complex128")]


def roundoff(dtype):
    return float(ml_dtypes.finfo(dtype).eps) / 2


def assert_product(result, a, b, alpha=1, beta=0, old=0, where=True):
    """Within the element-wise bound of a chain of FMAs, and of rounding to the result's type."""
    wide = np.clongdouble if result.dtype.kind == "c" else np.longdouble
    if result.dtype.name not in ("float64", "complex128"):
        wide = np.complex128 if result.dtype.kind == "c" else np.float64
    a, b, old = (np.asarray(each).astype(wide) for each in (a, b, old))
    exact, size = alpha * (a @ b), abs(alpha) * (abs(a) @ abs(b))
    if beta:
        exact, size = exact + beta * old, size + abs(beta * old)
    roundings = (a.shape[-1] + 3) * (3 if result.dtype.kind == "c" else 1)
    bound = roundings * min(roundoff(result.dtype), 2.0**-24) * size + roundoff(result.dtype) * abs(exact)
    assert result.shape == exact.shape
    assert (
        abs(result.astype(wide) - exact) <= bound + float(ml_dtypes.finfo(result.dtype).smallest_subnormal)
    ).all(where=where)


def precisely(x, like):
    """In a higher precision than a result's."""
    x, single = np.asarray(x), like.dtype.name in ("float32", "complex64")
    if x.dtype.kind == "c":
        return x.astype(np.complex128 if single else np.clongdouble)
    return x.astype(np.float64 if single else np.longdouble)


def is_smooth(length):
    return 30030 ** length.bit_length() % length == 0


def assert_close(result, exact, points, factor=1):
    """Within `factor` times the bound of a transform of so many points, in the relative 2-norm."""
    bound = factor * 1.5 * roundoff(result.dtype) * sqrt(max(1, log2(points)))
    assert result.shape == exact.shape
    assert np.linalg.norm((result - exact).ravel()) <= bound * np.linalg.norm(exact.ravel())


def assert_like_scipy(name, result, x, factor=None, **options):
    """The bound is three times as wide where a length may take Rader's or Bluestein's algorithm."""
    exact = getattr(scipy.fft, name)(precisely(x, result), **options)
    many, along = name[-1] in "2n", options.get("axes", (-2, -1) if name[-1] == "2" else None)
    axes = [options.get("axis", -1)] if not many else along or range(-len(options.get("s", exact.shape)), 0)
    lengths = [exact.shape[axis] for axis in axes]
    if name.startswith(("rfft", "ihfft")):
        lengths[-1] = np.ravel(options.get("s" if many else "n") or np.shape(x)[axes[-1]])[-1].item()
    if options.get("type") == 1:
        lengths = [2 * (length + (1 if "dst" in name else -1)) for length in lengths]
    assert (result.dtype.kind == "c") == (exact.dtype.kind == "c")
    assert_close(result, exact, prod(lengths), factor or (1 if all(map(is_smooth, lengths)) else 3))


def assert_convolution(result, a, b, mode="full", axes=None):
    """Within the bound of three transforms. Their error is spread over the full result, whatever is kept."""
    a, b = precisely(a, result), precisely(b, result)
    exact, full = (scipy.signal.fftconvolve(a, b, each, axes) for each in (mode, "full"))
    bound = 1.5 * roundoff(result.dtype) * sqrt(3 * log2(max(64, full.size)))
    assert result.shape == exact.shape
    assert np.linalg.norm((result - exact).ravel()) <= bound * np.linalg.norm(full.ravel())


def assert_transform(result, x, inverse=False, **options):
    assert_like_scipy("ifft" if inverse else "fft", result, x, **options)


@dataclass
class Placement:
    """How an array lies in a larger one: its axis order, and each axis's step and margins."""

    order: list
    steps: list
    margins: list

    def put(self, values):
        return Placed(values, self)


class Placed:
    """Values on the device, surrounded by bytes that are NaN in every type."""

    def __init__(self, values, placement):
        spec = list(zip(values.shape, placement.steps, placement.margins, strict=True))
        shape = [before + size * abs(step) + after for size, step, (before, after) in spec]
        self._inner = (*(slice(before, before + size * abs(step)) for size, step, (before, _) in spec), ...)
        self._steps = (*(slice(None, None, step) for step in placement.steps), ...)
        self._axes = tuple(np.argsort(placement.order).tolist())
        filler = np.full(prod(shape) * values.itemsize, 0xFF, np.uint8)
        self._host = filler.view(values.dtype).reshape([shape[axis] for axis in placement.order])
        self._view(self._host)[...] = values
        self._device = ks.asarray(self._host)
        self.array = self._view(self._device)

    def _view(self, base):
        return base.transpose(self._axes)[self._inner][self._steps]

    def result(self):
        """The values now, after checking that nothing around them has changed."""
        after = self._device.numpy()
        values = self._view(after).copy()
        self._view(after)[...] = self._view(self._host)
        assert after.tobytes() == self._host.tobytes()
        return values

    def assert_unchanged(self):
        assert self._device.numpy().tobytes() == self._host.tobytes()


def placements(ndim):
    steps = st.lists(st.sampled_from([1, 1, 1, 1, -1, 2, -3]), min_size=ndim, max_size=ndim)
    margins = st.lists(
        st.sampled_from([(0, 0), (0, 0), (0, 1), (1, 2), (4, 4)]), min_size=ndim, max_size=ndim
    )
    return st.builds(Placement, st.permutations(range(ndim)), steps, margins)


def mostly_dense(ndim):
    """Mostly with nothing between the elements, as the widest accesses need."""
    orders = st.sampled_from([list(range(ndim)), [*range(ndim - 2), ndim - 1, ndim - 2]])
    dense = orders.map(lambda order: Placement(order, [1] * ndim, [(0, 0)] * ndim))
    return st.sampled_from([dense, dense, placements(ndim)]).flatmap(lambda each: each)


def plain(ndim):
    return Placement(list(range(ndim)), [1] * ndim, [(2, 2)] + [(0, 0)] * (ndim - 1))


class DLPackOnly:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class InterfaceOnly:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@dataclass
class Kind:
    name: str
    put: object
    result_type: type

    def get(self, array):
        array = getattr(array, "array", array)
        return (
            array.get()
            if hasattr(array, "get")
            else np.asarray(array.cpu() if hasattr(array, "cpu") else array)
        )


def make_kind(name, device):
    backend = {"pyopencl": "opencl", "cupy": "cuda", "torch": "cuda", "cuda-interface": "cuda"}.get(name)
    if backend not in (None, device.limits.backend):
        pytest.skip(f"{name} arrays need a {backend} device")
    if name == "pyopencl":
        import pyopencl.array

        queue = ks.empty(1, "float32").to_pyopencl().queue
        return Kind(name, lambda x: pyopencl.array.to_device(queue, x), pyopencl.array.Array)
    if name == "cupy":
        cupy = pytest.importorskip("cupy")
        return Kind(name, cupy.array, cupy.ndarray)
    if name.startswith("torch"):
        torch = pytest.importorskip("torch")
        return Kind(
            name, lambda x: torch.tensor(x, device=device.id if name == "torch" else "cpu"), torch.Tensor
        )
    return {
        "numpy": Kind(name, np.array, np.ndarray),
        "ks": Kind(name, ks.asarray, ks.Array),
        "dlpack": Kind(name, lambda x: DLPackOnly(ks.asarray(x)), ks.Array),
        "cuda-interface": Kind(name, lambda x: InterfaceOnly(ks.asarray(x)), ks.Array),
    }[name]


def python(*arguments, wait=True, **environment):
    """Run a new interpreter, with more variables in its environment."""
    options = {"env": os.environ | {name: str(value) for name, value in environment.items()}, "text": True}
    if not wait:
        return subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, **options)
    return subprocess.run([sys.executable, *arguments], capture_output=True, timeout=300, **options)
