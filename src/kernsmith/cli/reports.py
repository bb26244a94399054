"""What each command does, and how it shows the outcome."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import geometric_mean
from time import monotonic
from typing import Any

from rich.console import Console

from .. import runtime, tuning
from ..bench import Bench, Result, Spec
from ..bench.case import outline
from ..bench.spec import spell_settings
from ..core import cache
from .output import Report, errors, figure, progress, table


def devices(report: Report) -> None:
    default = runtime.current_queue().context.device
    rows: list[dict[str, Any]] = [
        _described(device) | {"default": device == default} for device in runtime.devices()
    ]

    def show(console: Console) -> None:
        lines = [
            [
                row["id"] + " *" * row["default"],
                *(row[name] for name in ("name", "type", "architecture", "defaults")),
                "yes" if row["fp64"] else "no",
                f"{row['memory_bytes'] / 2**30:.1f} GiB",
                str(row["compute_units"]),
                str(row["max_work_items"]),
                f"{row['local_memory_bytes'] / 1024:.0f} KiB",
            ]
            for row in rows
        ]
        left = "id", "name", "type", "architecture", "defaults for", "fp64"
        console.print(table(left, ("memory", "units", "work-items", "local memory"), lines))
        console.print("* is used unless KERNSMITH_DEVICE or ks.device() names another.")

    report.print(rows, rows, show)


def bench(report: Report, specs: Sequence[Spec]) -> bool:
    """Says whether every result was right."""
    session, results = Bench(), []
    with progress() as bar:
        task = bar.add_task("", total=len(specs))
        for spec in specs:
            bar.update(task, description=str(spec))
            results.append(session.measure(spec))
            bar.advance(task)
    for result in results:
        for peer, reason in result.failed_peers.items():
            errors.print(f"{peer} is left out of {result.problem}: {reason}")

    def show(console: Console) -> None:
        console.print(str(session.device))
        right = "kernsmith", "ceiling", "share", "peers", "ratio"
        console.print(table(("problem", "check", "unit"), right, [_line(result) for result in results]))
        rated = sorted((result.ratio, result.problem) for result in results if result.ratio)
        if len(rated) > 1:
            mean, (worst, problem) = geometric_mean(ratio for ratio, _ in rated), rated[0]
            console.print(
                f"Against the fastest peer: {mean:.2f}x in the geometric mean; worst {worst:.2f}x, {problem}"
            )

    document = {
        "device": _described(session.device),
        "results": [asdict(each) | {"ratio": each.ratio} for each in results],
    }
    plain = "problem", "correct", "error", "seconds", "unit", "speed", "ceiling", "ratio"
    report.print(
        document, [{name: getattr(each, name) for name in plain} | each.peers for each in results], show
    )
    return all(result.correct for result in results)


def tune(report: Report, specs: Sequence[Spec], budget: float) -> None:
    outcomes, start = [], monotonic()
    with progress() as bar:
        task = bar.add_task("", total=budget)
        for spec in specs:
            times = list[float]()

            def note(trial: tuning.Trial, spec: Spec = spec, times: list[float] = times) -> None:
                times.append(trial.seconds)
                text = f"{spec}: {times[0] / min(times):.2f}x after {len(times)} trials"
                bar.update(task, completed=monotonic() - start, description=text)

            *inputs, out = outline(spec)
            arguments: dict[str, Any] = spec.arguments | {spec.output_name: out, "config": spec.config}
            outcomes.append(
                tuning.tune(spec.function, *inputs, budget=budget / len(specs), progress=note, **arguments)
            )
    if not all(outcome.saved for outcome in outcomes):
        raise OSError(
            f"the winners cannot be written to {cache.folder()}; set KERNSMITH_CACHE to a writable folder"
        )
    rows: list[dict[str, Any]] = [
        {
            "problem": str(spec),
            "default_seconds": outcome.default_seconds,
            "seconds": outcome.seconds,
            "trials": len(outcome.trials),
            "failed": sum(trial.fault is not None for trial in outcome.trials),
            "config": outcome.config,
        }
        for spec, outcome in zip(specs, outcomes, strict=True)
    ]
    flat: list[dict[str, Any]] = [row | {"config": spell_settings(row["config"])} for row in rows]

    def show(console: Console) -> None:
        lines = [
            [
                row["problem"],
                row["config"],
                *(f"{figure(row[name] * 1e6)} us" for name in ("default_seconds", "seconds")),
                f"{row['default_seconds'] / row['seconds']:.2f}x",
                f"{row['trials']} ({row['failed']} failed)",
            ]
            for row in flat
        ]
        console.print(table(("problem", "config"), ("before", "after", "gain", "trials"), lines))

    report.print(rows, flat, show)


def _described(device: runtime.Device) -> dict[str, Any]:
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
        "defaults": "CPUs" if limits.is_cpu else "Hopper" if limits.is_hopper else "other GPUs",
    }


def _line(result: Result) -> list[str]:
    return [
        result.problem.replace("--dtype ", ""),
        "ok" if result.correct else "WRONG",
        result.unit,
        figure(result.speed),
        figure(result.ceiling),
        f"{result.speed / result.ceiling:.0%}",
        "\n".join(f"{name} {figure(speed)}" for name, speed in result.peers.items()),
        f"{result.ratio:.2f}x" if result.ratio else "",
    ]
