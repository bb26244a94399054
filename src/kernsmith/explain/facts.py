"""An explanation as data: what JSON holds, and what the text is made from."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from math import ceil, prod
from typing import Any

import numpy as np

from ..codegen import Step
from ..core.dtypes import DType, arithmetic, real_part
from ..core.layout import SCRATCH, Layout
from ..kernels.fft.ports import Port
from ..kernels.matrix import Form
from ..plans.tree import Node
from ..runtime.base import compiler_options
from . import wording
from .accesses import Access
from .resources import Reports
from .sites import Site, busiest_kernels
from .subject import Subject
from .targets import present

_TRANSPOSED = {"transa": "a", "transb": "b", "trans": "a"}


def document(subject: Subject, sites: Sequence[Site], reports: Reports) -> dict[str, Any]:
    for kernel in busiest_kernels(sites):
        reports.ask(kernel)
    steps = [_step(site) for site in sites]  # while the compilers run
    found = reports.collect()
    for site, step in zip(sites, steps, strict=True):
        step["resources"] = dict(found[site.kernel])
        step["launch"]["warp_width"] = step["resources"].pop("warp_width")
    numbers, problem = iter(range(1, len(sites) + 1)), subject.binding.problem
    trees = subject.schedule.trees
    return heading(subject) | {
        "operands": {subject.owner(each): _layout(each) for each in subject.binding.layouts},
        "flops": problem.flops if problem else 0,
        "bytes": problem.traffic if problem else 0,
        "scratch_bytes": subject.schedule.scratch_bytes,
        "config": subject.binding.config.settings,
        "tree": [_node(subject, tree, numbers, tree is trees[-1]) for tree in trees],
        "steps": steps,
    }


def heading(subject: Subject) -> dict[str, Any]:
    device = subject.device
    return {
        "operation": subject.operation.name,
        "options": dict(subject.options),
        "scalars": {name: str(each) if each.imag else each for name, each in subject.numbers.items()},
        "device": {
            **{name: getattr(device, name) for name in ("id", "name", "architecture", "driver")},
            "backend": device.limits.backend,
            "compute_units": device.limits.compute_units,
            "present": present(device) is not None,
        },
    }


def title(node: Node) -> str:
    problem = node.problem
    if not problem.tunable:
        return re.sub("(?<=.)(?=[A-Z])", " ", type(problem).__name__).lower()
    (lengths, batch), name = (
        wording.extents(problem),
        getattr(problem, "formula", getattr(problem, "name", "")),
    )
    words = problem.family, name, problem.key.dtype, "x".join(map(str, lengths))
    return " ".join(filter(None, words)) + f", batch {prod(batch)}" * (prod(batch) > 1)


def element_type(site: Site) -> DType:
    """In which it computes."""
    problem: Any = site.nodes[-1].problem
    known = getattr(problem, "precision", getattr(problem, "dtype", None))
    return arithmetic(problem.target.dtype) if known is None else known


def _node(subject: Subject, node: Node, numbers: Iterator[int], numbered: bool) -> dict[str, Any]:
    """A step among its parts goes by its number. Copies that come before the call's own problem have none."""
    problem, answer = node.problem, node.answer
    looked_up = problem.tunable and not answer.given
    return {
        "number": node.number if numbered else None,
        "problem": title(node),
        "family": problem.family,
        "key": str(problem.key) if problem.tunable else None,
        "traits": dict(_traits(problem.fields)),
        **_geometry(subject, node),
        "flops": problem.flops,
        "bytes": problem.traffic,
        "config": answer.config.settings,
        "source": answer.source,
        "level": answer.level if looked_up else None,
        "why": answer.why if problem.tunable or answer.given else "only its parts are tuned",
        "passed_over": [{"entry": str(entry), "reason": reason} for entry, reason in answer.passed_over],
        "parts": [
            next(numbers) if isinstance(each, Step) else _node(subject, each, numbers, numbered)
            for each in node.parts
        ],
    }


def _traits(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A problem's fields other than its arrays."""
    for name, value in fields.items():
        if isinstance(value, str | int | float):
            yield name, value
        elif isinstance(value, np.dtype):
            yield name, value.name
        elif isinstance(value, Port):
            if wrappers := list(_wrappers(value)):
                yield f"fused into {name}", wrappers
        elif hasattr(value, "_asdict"):
            yield from _traits(value._asdict())
        elif isinstance(value, tuple):
            if value and all(type(each) is int for each in value) and name not in ("lengths", "batch"):
                yield name, list(value)
        elif is_dataclass(value) and not isinstance(value, Layout | type):
            yield from _traits(vars(value))


def _wrappers(port: Any) -> Iterator[str]:
    while hasattr(port, "inner"):
        yield type(port).__name__.strip("_").lower()
        port = port.inner


def _geometry(subject: Subject, node: Node) -> dict[str, Any]:
    lengths, batch = wording.extents(node.problem)
    arrays = {
        name: {"of": subject.owner(layout), **_layout(layout)}
        | {"strides": layout.strides[len(batch) :], "distances": layout.strides[: len(batch)]}
        for name, layout in wording.arrays_of(node.problem).items()
    }
    return {"lengths": lengths, "batch": batch, "arrays": arrays}


def _layout(layout: Layout) -> dict[str, Any]:
    """Strides are in elements, and the rest in bytes."""
    plain = {name: getattr(layout, name) for name in ("shape", "strides", "offset", "alignment")}
    return {"dtype": layout.dtype.name, **plain, "conjugated": layout.conj, "negated": layout.neg}


def _step(site: Site) -> dict[str, Any]:
    step, pattern, node, limits = site.step, site.kernel.pattern, site.nodes[-1], site.subject.device.limits
    (flops, nbytes), tensor, rare = site.work, wording.tensor_work(step), wording.fallbacks(step)
    layouts = [layout for layout, _ in site.operands.values()]
    operands = {
        name: {"of": site.subject.owner(layout), **_layout(layout), **_access(access, layout.dtype)}
        | {"fallback": name in rare}
        for name, (layout, access) in site.operands.items()
    }
    tables = {
        each.name: {
            "of": "table",
            "dtype": each.dtype.name,
            **_access(pattern.accesses[each.name], each.dtype),
        }
        for each in step.tables
    }
    results = sum(each.distinct().size for each in site.written) / step.groups
    levels = wording.decomposition(step) or {"group": {"results": ceil(results)}}
    if len(levels) == 1:
        levels["item"] = {"results": ceil(results / step.threads)}
    return {
        "number": site.number,
        "kernel": step.name,
        "problem": node.number,
        "first_with_kernel": site.kernel.number,
        "generator": site.generator,
        "role": site.role,
        "decomposition": levels,
        "launch": {
            "groups": step.groups,
            "threads": step.threads,
            "cluster": step.cluster,
            "simd_lanes": limits.lanes(element_type(site)) if limits.is_cpu else None,
        },
        "dtype": element_type(site).name,
        "tensor_cores": tensor and {"dtype": tensor[0].name, "products": tensor[1]},
        "flags": _flags(site),
        "operands": operands | tables,
        "local_arrays": [{"name": name, "bytes": size} for name, size in pattern.local_arrays],
        "barriers": pattern.barriers,
        "instructions": {name: count for name, count in pattern.instructions.items() if name},
        **_geometry(site.subject, node),
        "in_place": site.in_place,
        "scratch_bytes": sum(map(len, {each.span for each in layouts if each.slot == SCRATCH})),
        "sizes": {size.code: size.value for size in step.sizes},
        "flops": flops,
        "bytes": nbytes,
    }


def _access(access: Access, dtype: DType) -> dict[str, Any]:
    widest = access.copied_bytes or access.lanes * real_part(dtype).itemsize
    return {
        "reads": access.reads,
        "writes": access.writes,
        "vector_width": max(1, widest // dtype.itemsize) if widest else None,
        "path": access.path,
        "hints": list(access.hints),
    }


def _flags(site: Site) -> dict[str, Any]:
    """Operands go by the call's names for them. A flag that means nothing to the operation is None."""
    subject, step, limits = site.subject, site.step, site.subject.device.limits
    options = subject.options
    touched = [layout for layout, access in site.operands.values() if access.reads or access.writes]
    whole = {
        subject.owner(each): subject.binding.layouts[each.slot] for each in touched if each.slot != SCRATCH
    }
    turned = [name for option, name in _TRANSPOSED.items() if options.get(option, "N") != "N"]
    form: Form | None = getattr(site.nodes[-1].problem, "form", None)
    return {
        "transposed": turned or ["source"] * bool(getattr(site.nodes[-1].problem, "transposes", False)),
        "conjugated": list(dict.fromkeys(subject.owner(each) for each in touched if each.conj)),
        "order": {name: _order(each) for name, each in whole.items() if sum(n > 1 for n in each.shape) > 1},
        "triangle": {"U": "upper", "L": "lower"}.get(options.get("uplo", "")),
        "side": {"L": "left", "R": "right"}.get(options.get("side", "")),
        "unit_diagonal": {"U": True, "N": False}.get(options.get("diag", "")),
        "storage": form.storage if isinstance(form, Form) else None,
        "tails": wording.tails(step, site.nodes[-1].problem),
        "beta_zero": site.beta_zero if site.role in ("compute", "reduce") else None,
        "unit_strides": all(each.size <= 1 or _least_stride(each) <= 1 for each in touched),
        "fused_multiply_add": site.kernel.pattern.fused or wording.tensor_work(step) is not None,
        "wide_indices": step.wide,
        "compiler_options": compiler_options(limits.backend, limits.architecture),
    }


def _order(layout: Layout) -> str:
    *_, down, along = (abs(stride) for extent, stride in layout.axes if extent > 1)
    return "column" if 0 < down < along else "row"


def _least_stride(layout: Layout) -> int:
    return min((abs(stride) for extent, stride in layout.axes if extent > 1 and stride), default=0)
