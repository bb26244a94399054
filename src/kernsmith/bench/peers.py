"""Other libraries doing the same problem: which to ask, and those with NumPy's and SciPy's names."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np

from ..core.dtypes import HALVES, bfloat16, is_complex
from .blas_peers import clblast, cublas, scipy_blas
from .case import Case, Entrant
from .fft_peers import clfft, cufft, vkfft
from .interfaces import as_cupy, as_tensor, suits_cupy, suits_torch
from .routines import ROUTINES
from .spec import Spec

Source: TypeAlias = Callable[[Case, bool], Iterator[Entrant]]
"""Gives a library's best form, or if asked for every form, its plain function too."""


def peers_of(case: Case, every: bool, without: Collection[str]) -> tuple[list[Entrant], dict[str, str]]:
    """Those that are installed and get the case right, and why each of the others was left out."""
    peers, failed = list[Entrant](), dict[str, str]()
    for name, source in _sources(case).items():
        has_vendor = any(each.vendor for each in peers)
        if name in without or (name in ("PyTorch", "CuPy") and has_vendor and not every):
            continue
        if name == "CuPy" and case.spec.family == "copy" and peers and not every:
            continue
        try:
            for peer in source(case, every):
                if (name := peer.name) in without or name in (each.name for each in peers):
                    continue
                if case.accepts(peer):
                    peers.append(peer)
                else:
                    failed[name] = "wrong result"
        except Exception as failure:  # another library may raise anything
            failed[name] = str(failure) or type(failure).__name__
    return peers, failed


def _sources(case: Case) -> dict[str, Source]:
    spec, limits = case.spec, case.plan.device.limits
    if spec.placement.get("inplace") or any(len(planes) > 1 for planes in spec.operands.values()):
        return {}
    on_cuda, sources = limits.backend == "cuda", dict[str, Source]()
    if spec.family in ("gemm", "routine"):
        sources |= {"cuBLAS": cublas} if on_cuda else {"CLBlast": clblast}
        sources |= {"SciPy": scipy_blas} if limits.is_cpu else {}
    elif spec.op.endswith("fft"):
        sources |= {"cuFFT": cufft, "VkFFT": vkfft} if on_cuda else {"clFFT": clfft}
    if on_cuda:
        return sources | {"PyTorch": _torch, "CuPy": _cupy}
    return sources | {"NumPy": _host} if limits.is_cpu else sources


def _torch(case: Case, every: bool) -> Iterator[Entrant]:
    if suits_torch(case):
        from .torch_peers import torch_entrants

        yield from torch_entrants(case, {name: as_tensor(each) for name, each in case.arrays.items()}, every)


def _like_numpy(spec: Spec, library: Any, arrays: Sequence[Any], every: bool) -> Iterator[Entrant]:
    """A product or a copy."""
    (*inputs, out), prefix = arrays, library.__name__
    label = {"numpy": "NumPy", "cupy": "cuBLAS" if spec.family == "gemm" else "CuPy"}[prefix]
    if spec.family == "copy":
        source = spec.copied(inputs[0])
        yield Entrant(label, partial(library.copyto, out, source))
        if every:
            yield Entrant(f"{prefix}.copy", partial(source.copy, "C"), returns=True, plain=True)
    elif spec.scalars == (1, 0):
        conjugates = is_complex(spec.dtype) and "C" in map(spec.transposed, "ab")  # which takes a copy
        multiply = (
            (lambda **output: library.matmul(*spec.factors(inputs), **output))
            if conjugates
            else partial(library.matmul, *spec.factors(inputs))
        )
        vendor = prefix == "cupy"
        yield Entrant(label, partial(multiply, out=out), plain=spec.op == "gemm", vendor=vendor)
        if every and spec.op == "matmul":
            yield Entrant(f"{prefix}.matmul", multiply, returns=True, plain=True, vendor=vendor)


def _like_scipy(spec: Spec, package: str, inputs: Sequence[Any]) -> Callable[[], Any]:
    """An operation of ks.fft."""
    library, axes = import_module(f"{package}.fft"), spec.axes
    if spec.op == "filter":
        x, response = inputs
        return lambda: library.ifftn(library.fftn(x, axes=axes) * response, axes=axes, overwrite_x=True)
    if spec.op == "convolve":
        return partial(import_module(f"{package}.signal").fftconvolve, *inputs, **spec.arguments)
    return partial(getattr(library, spec.function.__name__), *inputs, **spec.arguments)


def _host(case: Case, every: bool) -> Iterator[Entrant]:
    spec, (*inputs, _) = case.spec, case.host.values()
    if spec.family == "copy" or (
        spec.family == "gemm" and spec.dtype not in HALVES
    ):  # it has no fast half product
        for each in _like_numpy(spec, np, [*inputs, *case.host_outputs.values()], every):
            yield replace(each, own=case.host_outputs, on_host=True)
    elif spec.family != "fft" or spec.dtype == bfloat16:
        return
    elif find_spec("scipy"):
        call, workers = _like_scipy(spec, "scipy", inputs), import_module("scipy.fft").set_workers
        count = case.plan.device.limits.compute_units if inputs[0].size >= 1 << 14 else 1

        def threaded() -> Any:
            with workers(count):
                return call()

        yield Entrant("scipy.fft", threaded if count > 1 else call, returns=True, plain=True, on_host=True)
    elif spec.op.endswith("fft") and hasattr(np.fft, spec.function.__name__):
        yield Entrant("NumPy", _like_scipy(spec, "numpy", inputs), returns=True, plain=True, on_host=True)


def _cupy(case: Case, every: bool) -> Iterator[Entrant]:
    if not suits_cupy(case):
        return
    spec, arrays = case.spec, [as_cupy(each) for each in case.arrays.values()]
    if spec.family in ("gemm", "copy"):
        yield from _like_numpy(spec, import_module("cupy"), arrays, every)
    elif spec.family == "routine":
        if entrant := _cupy_blas(spec, arrays):
            yield entrant
    elif spec.options.get("type", 2) in (2, 3) and not (spec.op[-4:] == "hfft" and len(spec.axes) > 1):
        call = _like_scipy(spec, "cupyx.scipy", arrays[:-1])
        yield Entrant("CuPy", call, returns=True, plain=True, vendor=True)


def _cupy_blas(spec: Spec, arrays: list[Any]) -> Entrant | None:
    """cupy.cublas takes no batch, and ignores a vector's increment."""
    strided = any(each.ndim == 1 and not each.flags.c_contiguous for each in arrays)
    if strided or spec.batch > 1 or spec.dtype in HALVES:
        return None
    op, p, real = spec.op, ROUTINES[spec.op].values(spec.shape, spec.options), not is_complex(spec.dtype)
    if op in ("dot", "dotu", "dotc"):
        op = "dot" if real else "dotc" if op == "dotc" else "dotu"
    elif op in ("iamax", "iamin"):
        arrays = arrays[:1]
    elif op in ("scal", "axpy", "ger", "geru", "gerc"):
        op, arrays = "geru" if op == "ger" else op, [p.alpha, *arrays]
    elif op == "gemv":
        arrays = [p.trans.replace("C", "H"), p.alpha, *arrays[:2], p.beta, arrays[2]]
    elif op not in ("nrm2", "asum"):
        return None
    call = partial(getattr(import_module("cupy.cublas"), op), *arrays)
    return Entrant("cupy.cublas", call, returns=op[0] == "i", plain=True, vendor=True, first_index=1)
