"""PyTorch's equivalents, on the case's own views."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch

from ..core.dtypes import HALVES, is_complex
from .case import Case, Entrant
from .level3 import operated
from .routines import ROUTINES
from .spec import Spec


def torch_entrants(case: Case, tensors: Mapping[str, Any], every: bool) -> Iterator[Entrant]:
    spec, (*inputs, out) = case.spec, tensors.values()
    torch.backends.cuda.matmul.allow_tf32 = spec.options.get("precision") == "tf32"
    if spec.family == "gemm":
        a, b = spec.factors(inputs)
        yield Entrant("cuBLAS", _product(a, b, out, *spec.scalars), plain=spec.op == "gemm", vendor=True)
        if every and spec.op == "matmul":
            yield Entrant("torch.matmul", partial(torch.matmul, a, b), returns=True, plain=True, vendor=True)
    elif spec.family == "copy":
        order = spec.arguments.get("axes", tuple(reversed(range(out.ndim))))
        source = inputs[0] if spec.op == "copy" else inputs[0].permute(order)
        yield Entrant("PyTorch", partial(out.copy_, source))
        if every:
            clone = partial(source.clone, memory_format=torch.contiguous_format)
            yield Entrant("torch.clone", clone, returns=True, plain=True)
    elif spec.family == "routine":
        if (every or spec.batch > 1 or spec.dtype in HALVES) and (entrant := _routine(spec, tensors)):
            yield entrant
    elif spec.dtype not in HALVES and (call := _transform(spec, inputs)):
        yield Entrant("torch.fft", call, returns=True, plain=True, vendor=True)


def _product(a: Any, b: Any, c: Any, alpha: complex, beta: complex) -> Callable[[], Any]:
    if (alpha, beta) == (1, 0):
        return partial(torch.matmul, a, b, out=c)
    return partial((c.addmv_, c.addmm_, c.baddbmm_)[c.ndim - 1], a, b, alpha=alpha, beta=beta)


def _transform(spec: Spec, inputs: list[Any]) -> Callable[[], Any] | None:
    if spec.op == "filter":
        (x, response), axes = inputs, spec.axes
        return lambda: torch.fft.ifftn(torch.fft.fftn(x, dim=axes).mul_(response), dim=axes)
    if not spec.op.endswith("fft"):
        return None
    options = {"dim" if name in ("axis", "axes") else name: value for name, value in spec.arguments.items()}
    return partial(getattr(torch.fft, spec.function.__name__), inputs[0], **options)


def _routine(spec: Spec, tensors: Mapping[str, Any]) -> Entrant | None:
    """Where one line does the same work."""
    op, p, (first, *rest) = spec.op, ROUTINES[spec.op].values(spec.shape, spec.options), tensors.values()
    out, alone, real = [first, *rest][-1], spec.batch == 1, not is_complex(spec.dtype)
    functional, vendor, returns = torch.nn.functional, False, False
    window = {name: getattr(p, name, None) for name in ("stride", "padding", "dilation")}
    call: Callable[[], Any]
    if op == "scal":
        call = partial(out.mul_, p.alpha)
    elif op == "axpy":
        call = partial(out.add_, first, alpha=p.alpha)
    elif op == "had" and (p.alpha, p.beta) == (1, 0):
        call = partial(torch.mul, first, rest[0], out=out)
    elif op in ("dot", "dotu", "dotc") and alone:
        call, vendor = partial(torch.vdot if op == "dotc" else torch.dot, first, rest[0], out=out), True
    elif op in ("dot", "dotu", "dotc"):
        call = partial(torch.linalg.vecdot, first if op == "dotc" else first.conj(), rest[0], out=out)
    elif op == "nrm2" or (op == "asum" and real):
        call = partial(torch.linalg.vector_norm, first, 2 if op == "nrm2" else 1, -1, out=out)
    elif op == "sum":
        call = partial(torch.sum, first, -1, out=out)
    elif op in ("imax", "imin", "iamax", "iamin") and real:
        find, key = getattr(torch, f"arg{op[-3:]}"), first.abs if op[1] == "a" else lambda: first
        call = lambda: find(key(), -1, out=out)  # noqa: E731
    elif op == "gemv":
        x, y = rest if alone else (each[..., None] for each in rest)
        call, vendor = _product(operated(first, p.trans), x, y, p.alpha, p.beta), True
    elif op in ("ger", "geru", "gerc"):
        y = rest[0].conj() if op == "gerc" else rest[0]
        call = partial(out.addcmul_, first[..., None], y[..., None, :], value=p.alpha)
    elif op == "omatcopy":
        call = partial(torch.mul, operated(first, p.trans), p.alpha, out=out)
    elif op in ("trsv", "trsm") and getattr(p, "alpha", 1) == 1 and spec.dtype not in HALVES:
        letter = p.trans if op == "trsv" else p.transa
        options = {"upper": (p.uplo == "U") == (letter == "N"), "unitriangular": p.diag == "U"}
        solve = partial(torch.linalg.solve_triangular, operated(first, letter), **options)
        call = (
            partial(solve, out, left=p.side == "L") if op == "trsm" else lambda: solve(out[..., None])[..., 0]
        )
        vendor = returns = True
    elif getattr(p, "mode", None) != "correlation":
        return None
    elif op == "im2col":
        call, returns = partial(functional.unfold, first, p.kernel, **window), True
    elif op == "col2im":
        call = lambda: out.add_(functional.fold(first, out.shape[-2:], p.kernel, **window))  # noqa: E731
    else:
        torch.backends.cudnn.allow_tf32 = False
        call, returns = partial(functional.conv2d, first, rest[0], **window), True
    return Entrant("PyTorch", call, returns=returns, plain=True, vendor=vendor)
