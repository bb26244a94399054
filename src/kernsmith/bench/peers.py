"""Other libraries doing the same problem, each in its best form: planned ahead, with the output allocated."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from ..core.dtypes import HALVES, complex64, is_complex
from .case import Case

Peers: TypeAlias = Iterator[tuple[str, Callable[[], Any]]]


def peers_of(case: Case) -> Peers:
    """Those that are installed and can do the case as it is spelled."""
    spec, limits = case.spec, case.plan.device.limits
    if spec.options.keys() - {"transa", "transb", "axes", "precision"} or spec.op == "ifft":
        return
    if spec.op == "fft" and not is_complex(spec.dtype):
        return
    if limits.is_cpu:
        yield from _host(case)
    if limits.backend == "opencl":
        from .opencl_peers import clblast, clfft

        yield from clblast(case) if spec.family == "gemm" else clfft(case) if spec.op == "fft" else ()
    elif find_spec("torch") and (spec.op != "fft" or not find_spec("cupy")):
        yield from _torch(case)
    elif find_spec("cupy") and spec.dtype.name != "bfloat16":
        yield from _cupy(case)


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
    elif spec.op == "fft" and find_spec("scipy"):
        import scipy.fft

        yield "scipy.fft", partial(scipy.fft.fft, case.host[0], workers=case.plan.device.limits.compute_units)
    elif spec.op == "fft":
        yield "NumPy", partial(np.fft.fft, case.host[0], out=out)


def _torch(case: Case) -> Peers:
    import torch

    if not torch.cuda.is_available():
        return
    *inputs, out = (torch.from_dlpack(array) for array in (*case.inputs, case.out))
    if case.spec.family == "gemm":
        torch.backends.cuda.matmul.allow_tf32 = False
        yield "cuBLAS", partial(torch.matmul, *case.factors(inputs), out=out)
    elif case.spec.family == "copy":
        yield "PyTorch", partial(out.copy_, _permuted(case, inputs[0], torch.permute))
    else:
        yield "torch.fft", partial(torch.fft.fft, inputs[0], out=out)


def _cupy(case: Case) -> Peers:
    import cupy
    from cupy.cuda import cufft

    *inputs, out = (cupy.from_dlpack(array) for array in (*case.inputs, case.out))
    out.device.use()
    if case.spec.family == "gemm":
        yield "cuBLAS", partial(cupy.matmul, *case.factors(inputs), out=out)
    elif case.spec.family == "copy":
        yield "CuPy", partial(cupy.copyto, out, _permuted(case, inputs[0], cupy.transpose))
    else:
        kind, length = cufft.CUFFT_C2C if out.dtype == complex64 else cufft.CUFFT_Z2Z, out.shape[-1]
        yield (
            "cuFFT",
            partial(cufft.Plan1d(length, kind, out.size // length).fft, inputs[0], out, cufft.CUFFT_FORWARD),
        )
