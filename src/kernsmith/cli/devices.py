"""kernsmith devices."""

from typing import Any

import typer
from rich.console import Console

from .. import runtime
from ..bench.suites import for_tuning
from ..database import Target, look_up
from .options import Csv, Debug, Json, session
from .output import Report, table


def devices(context: typer.Context, as_json: Json = False, as_csv: Csv = False, debug: Debug = False) -> None:
    """List the devices, their limits, and the tuning entry that a large float32 product gets on each."""
    with session(context, debug):
        report, default = Report(as_json, as_csv), runtime.current_device()
        rows = [
            described(each) | {"tuning": _entry(each), "default": each == default}
            for each in runtime.devices()
        ]

        def show(console: Console) -> None:
            left = "id", "name", "type", "architecture", "tuning", "fp64"
            console.print(
                table(left, ("memory", "units", "work-items", "local memory"), list(map(_line, rows)))
            )
            console.print("* is used unless KERNSMITH_DEVICE or ks.device() names another.")

        report.print(rows, rows, show)


def described(device: runtime.Device) -> dict[str, Any]:
    limits = device.limits
    return {
        **{
            name: getattr(device, name) for name in ("id", "name", "vendor", "type", "architecture", "driver")
        },
        "memory_bytes": device.memory,
        "compute_units": limits.compute_units,
        "max_work_items": limits.max_threads,
        "local_memory_bytes": limits.shared_bytes,
        "fp64": limits.fp64,
    }


def _entry(device: runtime.Device) -> str:
    answer = look_up(for_tuning(device.limits)[0].posed()[0], Target.of(device))
    if answer.entry:
        return f"{answer.level} ({answer.entry.kind})"
    return "model for " + (
        "CPUs" if device.limits.is_cpu else "Hopper" if device.limits.is_hopper else "other GPUs"
    )


def _line(row: dict[str, Any]) -> list[str]:
    return [
        row["id"] + " *" * row["default"],
        *(row[name] for name in ("name", "type", "architecture", "tuning")),
        "yes" if row["fp64"] else "no",
        f"{row['memory_bytes'] / 2**30:.1f} GiB",
        str(row["compute_units"]),
        str(row["max_work_items"]),
        f"{row['local_memory_bytes'] / 1024:.0f} KiB",
    ]
