"""kernsmith bench."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated

import typer
from rich.console import Console

from ..bench import SUITES, Bench, Result, Spec
from ..bench.page import Page
from ..core.text import figure
from ..runtime import current_queue
from .devices import described
from .options import Batch, Csv, Debug, DeviceId, Dtype, Json, Words, problem_in, session, writable
from .output import Report, errors, progress, table


def bench(
    context: typer.Context,
    words: Words = None,
    dtype: Dtype = None,
    batch: Batch = 1,
    suite: Annotated[str | None, typer.Option(help=f"A set of problems: {', '.join(SUITES)}.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with charts too.")] = None,
    device: DeviceId = None,
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Check against NumPy, and time beside the installed peers and the device's ceiling."""
    with session(context, debug, device):
        report, spec = Report(as_json, as_csv), problem_in(words, dtype, batch)
        if spec and suite:
            raise ValueError("give either a problem or --suite")
        if (name := (suite or "quick").lower()) not in SUITES:
            raise ValueError(f"unknown suite {suite!r}; choose one of {', '.join(SUITES)}")
        page = Page(writable("--html", html)) if html else None
        correct = _run(report, [spec] if spec else SUITES[name](current_queue().context.device), page)
    raise typer.Exit(0 if correct else 1)


def _run(report: Report, specs: Sequence[Spec], page: Page | None) -> bool:
    """Says whether every result was right."""
    bench, results = Bench(), []
    with progress() as bar:
        task = bar.add_task("", total=len(specs))
        for spec in specs:
            bar.update(task, description=str(spec))
            results.append(bench.measure(spec))
            bar.advance(task)
    for result in results:
        for peer, reason in result.failed_peers.items():
            errors.print(f"{peer} is left out of {result.problem}: {reason}")

    def show(console: Console) -> None:
        console.print(str(bench.device))
        right = "kernsmith", "ceiling", "share", "peers", "ratio"
        console.print(table(("problem", "check", "unit"), right, [_line(result) for result in results]))
        rated = sorted((result.ratio, result.problem) for result in results if result.ratio)
        if len(rated) > 1:
            mean, (worst, problem) = geometric_mean(ratio for ratio, _ in rated), rated[0]
            console.print(
                f"Against the fastest peer: {mean:.2f}x in the geometric mean; worst {worst:.2f}x, {problem}"
            )

    document = {
        "device": described(bench.device),
        "results": [asdict(each) | {"ratio": each.ratio} for each in results],
    }
    plain = "problem", "correct", "error", "seconds", "unit", "speed", "ceiling", "ratio"
    report.print(
        document, [{name: getattr(each, name) for name in plain} | each.peers for each in results], show
    )
    if page:
        page.write(described(bench.device), results, bench)
    return all(result.correct for result in results)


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
