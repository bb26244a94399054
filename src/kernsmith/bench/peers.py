"""Other libraries doing the same problem, each in its best form: planned ahead, with the output allocated."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from ..core.dtypes import HALVES, is_complex
from .case import Case

Peers: TypeAlias = Iterator[tuple[str, Callable[[], Any]]]


def peers_of(case: Case) -> Peers:
    """Those that are installed and can do the case as it is spelled."""
    spec, limits = case.spec, case.plan.device.limits
    if spec.options.keys() - {"transa", "transb", "axes", "precision", "taps", "mode", "type"}:
        return
    if spec.family == "fft" and (spec.dtype in HALVES or "axes" in spec.options):
        return
    plain = spec.op == ("fft" if is_complex(spec.dtype) else "rfft") and len(spec.shape) <= 3
    if limits.is_cpu:
        yield from _host(case)
    if limits.backend == "opencl":
        from .opencl_peers import clblast, clfft

        yield from clblast(case) if spec.family == "gemm" else clfft(case) if plain else ()
    elif find_spec("torch") and (spec.family != "fft" or spec.op == "filter" or not find_spec("cupy")):
        yield from _torch(case)
    elif find_spec("cupy") and spec.dtype.name != "bfloat16":
        yield from _cufft(case) if plain else _cupy(case)


def _like_scipy(case: Case, library: Any, signal: Any, inputs: list[Any]) -> Callable[[], Any]:
    """An FFT operation, in a library with SciPy's names."""
    spec, axes = case.spec, case.spec.axes
    if spec.op == "filter":
        return lambda: library.ifftn(
            library.fftn(inputs[0], axes=axes) * inputs[1], axes=axes, overwrite_x=True
        )
    function = signal.fftconvolve if spec.op == "convolve" else getattr(library, spec.function.__name__)
    return partial(function, *inputs, **spec.arguments)


def _permuted(case: Case, array: Any, permute: Callable[[Any, Any], Any]) -> Any:
    if case.spec.op == "copy":
        return array
    return permute(array, case.spec.arguments.get("axes", tuple(reversed(range(array.ndim)))))


def _copy_on_host(source: Any, out: Any) -> Any:
    np.copyto(out, source)
    return out


def _host(case: Case) -> Peers:
    spec, out = case.spec, np.zeros(case.out.shape, case.out.dtype)
    if spec.family == "gemm" and spec.dtype not in HALVES:  # NumPy has no fast half product
        yield "NumPy", partial(np.matmul, *case.factors(case.host), out=out)
    elif spec.family == "copy":
        source = _permuted(case, case.host[0], np.transpose)
        yield "NumPy", partial(_copy_on_host, source, out)
    elif spec.family == "fft" and find_spec("scipy"):
        import scipy.fft
        import scipy.signal

        def run(call: Callable[[], Any] = _like_scipy(case, scipy.fft, scipy.signal, case.host)) -> Any:  # noqa: B008
            with scipy.fft.set_workers(case.plan.device.limits.compute_units):
                return call()

        yield "scipy.fft", run
    elif spec.op.endswith("fft") and hasattr(np.fft, spec.function.__name__):
        yield "NumPy", _like_scipy(case, np.fft, None, case.host)


def _torch(case: Case) -> Peers:
    import torch

    if not torch.cuda.is_available():
        return
    *inputs, out = (torch.from_dlpack(array) for array in (*case.inputs, case.out))
    if case.spec.family == "gemm":
        torch.backends.cuda.matmul.allow_tf32 = case.spec.options.get("precision") == "tf32"
        yield "cuBLAS", partial(torch.matmul, *case.factors(inputs), out=out)
    elif case.spec.family == "copy":
        yield "PyTorch", partial(out.copy_, _permuted(case, inputs[0], torch.permute))
    elif case.spec.op == "filter":
        (x, response), axes = inputs, case.spec.axes
        yield "torch.fft", lambda: torch.fft.ifftn(torch.fft.fftn(x, dim=axes) * response, dim=axes, out=out)
    elif case.spec.op in ("fft", "ifft", "rfft"):
        function = getattr(torch.fft, case.spec.op + "n")
        yield "torch.fft", partial(function, inputs[0], dim=case.spec.axes, out=out)


def _cupy(case: Case) -> Peers:
    import cupy

    *inputs, out = (cupy.from_dlpack(array) for array in (*case.inputs, case.out))
    out.device.use()
    if case.spec.family == "gemm":
        yield "cuBLAS", partial(cupy.matmul, *case.factors(inputs), out=out)
    elif case.spec.family == "copy":
        yield "CuPy", partial(cupy.copyto, out, _permuted(case, inputs[0], cupy.transpose))
    else:
        import cupyx.scipy.fft

        signal = import_module("cupyx.scipy.signal") if case.spec.op == "convolve" else None
        yield "CuPy", _like_scipy(case, cupyx.scipy.fft, signal, inputs)


def _cufft(case: Case) -> Peers:
    """A raw plan, and VkFFT's beside it."""
    import cupy
    from cupy.cuda import cufft
    from cupyx.scipy.fft import get_fft_plan

    x, out = (cupy.from_dlpack(array) for array in (*case.inputs, case.out))
    out.device.use()
    real, ndim = case.spec.op == "rfft", len(case.spec.shape)
    plan = get_fft_plan(x, axes=tuple(range(x.ndim - ndim, x.ndim)), value_type="R2C" if real else "C2C")
    yield "cuFFT", partial(plan.fft, x, out, cufft.CUFFT_FORWARD)
    if find_spec("pyvkfft"):
        from pyvkfft.cuda import VkFFTApp

        app = cache(partial(VkFFTApp, x.shape, x.dtype, ndim, inplace=False, norm=0, r2c=real))
        yield "VkFFT", lambda: app().fft(x, out)
