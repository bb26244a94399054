"""kernsmith bench."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from random import randrange
from statistics import geometric_mean
from typing import Annotated, TypeVar

import typer
from rich.console import Console

from ..bench import SUITES, Bench, Result, Spec, wide_suite
from ..bench.page import Page
from ..bench.wide import COUNT
from ..core.text import figure
from .bench_wide import report_surveys
from .devices import described
from .options import Batch, Csv, Debug, DeviceId, Dtype, Json, Words, problem_in, session, writable
from .output import Report, errors, progress, table

T = TypeVar("T")


def bench(
    context: typer.Context,
    words: Words = None,
    dtype: Dtype = None,
    batch: Batch = 1,
    suite: Annotated[str | None, typer.Option(help=f"A set of problems: {', '.join(SUITES)}.")] = None,
    seed: Annotated[int | None, typer.Option(help="Of the suite wide. By default it is a new one.")] = None,
    count: Annotated[
        int | None, typer.Option(help=f"Problems in the suite wide; {COUNT} has every operation.")
    ] = None,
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
        if name != "wide" and (seed is not None or count is not None):
            raise ValueError("--seed and --count are for --suite wide")
        if count is not None and count < 1:
            raise ValueError(f"--count must be at least 1, not {count}")
        bench = Bench()
        if name == "wide":
            seed = randrange(10**6) if seed is None else seed
            surveys = _each(bench.survey, wide_suite(bench.device, seed, count or COUNT))
            results = [each.result for each in surveys if each.result]
            correct = all(each.correct for each in surveys)
            _name_failed_peers(results)
            report_surveys(report, bench.device, seed, surveys)
        else:
            results = _each(bench.measure, [spec] if spec else SUITES[name](bench.device))
            correct = all(each.correct for each in results)
            _name_failed_peers(results)
            _report(report, bench, results)
        if page and results:
            page.write(described(bench.device), results, bench)
    raise typer.Exit(0 if correct else 1)


def _each(measure: Callable[[Spec], T], specs: Sequence[Spec]) -> list[T]:
    found = []
    with progress() as bar:
        task = bar.add_task("", total=len(specs))
        for spec in specs:
            bar.update(task, description=str(spec))
            found.append(measure(spec))
            bar.advance(task)
    return found


def _name_failed_peers(results: Sequence[Result]) -> None:
    for result in results:
        for peer, reason in result.failed_peers.items():
            errors.print(f"{peer} is left out of {result.problem}: {reason}")


def _report(report: Report, bench: Bench, results: Sequence[Result]) -> None:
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
