"""A call as data for the reproducer: where its arrays lie, and each launch with its arguments."""

from collections.abc import Iterator, Mapping, Sequence
from math import sqrt
from typing import Any

from ..codegen import Step, Table
from ..core.dtypes import FLOATS, arithmetic, unit_roundoff
from ..core.layout import SCRATCH, Layout
from ..runtime.base import compiler_options
from .sites import Kernel, Site
from .subject import Subject

_GUARD_BYTES, _KEPT_ALIGNMENT = 4096, 256
_LONGEST_SUM = 8192
"""No kernel adds more terms than this in a row."""
_TF32_ROUNDOFF = 2.0**-11


def operands_of(subject: Subject) -> tuple[list[dict[str, Any]], list[int]]:
    """Each operand's place in some blocks of memory, and their sizes. Operands that overlap share a block."""
    layouts, addresses = subject.binding.layouts, subject.addresses
    places, sizes, origin, end = {}, list[int](), 0, 0
    for layout in sorted(layouts, key=lambda each: addresses[each.slot] + each.span.start):
        address = addresses[layout.slot]
        if not sizes or address + layout.span.start >= end:
            origin = (address + layout.span.start) // _KEPT_ALIGNMENT * _KEPT_ALIGNMENT - _GUARD_BYTES
            sizes.append(0)
        end = max(end, address + layout.span.stop)
        sizes[-1] = (end - origin + _GUARD_BYTES) // _KEPT_ALIGNMENT * _KEPT_ALIGNMENT
        places[layout.slot] = {"block": len(sizes) - 1, "offset": address - origin}
    operands = [
        {
            "name": subject.owner(each),
            "dtype": each.dtype.name,
            "shape": each.shape,
            "byte_strides": each.byte_strides,
            **places[each.slot],
            "conjugated": each.conj,
            "negated": each.neg,
            "read": each.slot < subject.operation.inputs or subject.reads_output,
            "written": each.slot >= subject.operation.inputs,
        }
        for each in layouts
    ]
    return operands, sizes


def manifest(
    subject: Subject, sites: Sequence[Site], kernels: Mapping[Kernel, str], tables: Mapping[Any, str]
) -> dict[str, Any]:
    """`kernels` and `tables` give the names of their files."""
    (operands, sizes), device = operands_of(subject), subject.device
    return {
        "backend": device.limits.backend,
        "device": device.name,
        "compiler_options": compiler_options(device.limits.backend, device.architecture),
        "operation": subject.operation.name,
        "options": dict(subject.options),
        "scalar_names": subject.operation.scalars,
        "scalars": [{"real": each.real, "imag": each.imag} for each in subject.scalars],
        "zeroes_output": subject.operation.partial and len(subject.given) < len(operands),
        **_tolerance(subject, sites),
        "operands": operands,
        "block_bytes": sizes,
        "scratch_bytes": subject.schedule.scratch_bytes,
        "kernels": {
            name: {"function": kernel.step.name, "shared_bytes": kernel.source.shared_bytes}
            for kernel, name in kernels.items()
        },
        "steps": [
            {
                "title": f"{site.generator}, {site.role}",
                "kernel": kernels[site.kernel],
                "groups": site.step.groups,
                "threads": site.step.threads,
                "arguments": list(_arguments(subject, site.step, tables)),
            }
            for site in sites
        ],
    }


def table_key(table: Table) -> Any:
    return table.compute, table.inputs


def _arguments(subject: Subject, step: Step, tables: Mapping[Any, str]) -> Iterator[dict[str, Any]]:
    """In the order of the kernel's parameters."""

    def place(layout: Layout) -> dict[str, Any]:
        return {"operand": None if layout.slot == SCRATCH else layout.slot, "offset": layout.offset}

    for buffer in step.buffers:
        yield {"name": buffer.name, **place(buffer.layout)}
    for scalar in step.scalars:
        yield {
            "name": scalar.code,
            "dtype": scalar.dtype.name,
            "scalar": scalar.position,
            "part": scalar.part,
        }
    for tensor_map in step.maps:
        from ..runtime.cuda.tensor_maps import Encoding

        yield {"name": tensor_map.name, **place(tensor_map.layout), "map": Encoding.of(tensor_map)._asdict()}
    for table in step.tables:
        yield {"name": table.name, "table": tables[table_key(table)]}
    for size in step.sizes:
        yield {"name": size.code, "dtype": "int64" if step.wide else "int32", "value": int(size.value)}


def _tolerance(subject: Subject, sites: Sequence[Site]) -> dict[str, float]:
    """The error allowed, as a share of the largest result, and the operations that go into each result."""
    target, problem = subject.binding.layouts[-1], subject.binding.problem
    terms = max(1, problem.flops / target.size) if problem else 1
    if target.dtype not in FLOATS or all(site.nodes[-1].problem.family == "copy" for site in sites):
        return {"tolerance": 0, "terms": terms}
    summing = 16 * (1 + sqrt(min(terms, _LONGEST_SUM))) * unit_roundoff(arithmetic(target.dtype))
    rounding = 4 * _TF32_ROUNDOFF * (subject.options.get("precision") == "tf32")
    return {"tolerance": summing + rounding + 2 * unit_roundoff(target.dtype), "terms": terms}
