"""The report of kernsmith bench --suite wide."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console

from ..bench import Survey
from ..bench.results import Way
from ..bench.summary import Spread, groups, worst_first
from ..core.text import duration
from ..runtime import Device
from .devices import described
from .output import Report, errors, table


def report_surveys(report: Report, device: Device, seed: int, surveys: Sequence[Survey]) -> None:
    pairs, summary = worst_first(surveys), groups(surveys)
    failures = [(each.problem, *failure) for each in surveys for failure in each.failures.items()]
    for problem, call, reason in failures:
        errors.print(f"{problem} FAILED in {call}: {reason}")

    def show(console: Console) -> None:
        console.print(f"{device}, seed {seed}. Each problem's worst call on the device, and from the host:")
        for on_host in (False, True):
            worst = {each.problem: (each, way) for each, way in reversed(pairs) if way.on_host == on_host}
            lines = [_line(*pair) for pair in pairs if worst.get(pair[0].problem) == pair]
            right = "time", "of the ceiling", "fastest peer", "ratio", "to the vendor"
            console.print(table(("problem", "call", "check"), right, lines))
        headings = (
            "calls",
            "to the fastest peer",
            "worst",
            "vendor's calls",
            "to the vendor",
            "vendor's worst",
        )
        lines = [[each.name, *_spread(each.peer), *_spread(each.vendor)] for each in summary if each.peer]
        console.print(table(("geometric means",), headings, lines))
        console.print(
            f"{sum(each.correct for each in surveys)} of {len(surveys)} problems are right in every call."
        )

    rows = [_row(*pair) for pair in pairs]
    document = {
        "device": described(device),
        "seed": seed,
        "calls": rows,
        "means": [asdict(each) for each in summary],
        "failures": [dict(zip(("problem", "call", "reason"), each, strict=True)) for each in failures],
        "results": [asdict(each.result) | {"ratio": each.result.ratio} for each in surveys if each.result],
    }
    report.print(document, rows, show)


def _share(survey: Survey, way: Way) -> float:
    assert survey.result
    return survey.result.speed / survey.result.ceiling * survey.result.seconds / way.seconds


def _row(survey: Survey, way: Way) -> dict[str, Any]:
    about = {"problem": survey.problem, "kind": survey.kind, "bytes": survey.nbytes, "correct": way.correct}
    return about | asdict(way) | {"share": _share(survey, way)}


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def _line(survey: Survey, way: Way) -> list[str]:
    return [
        survey.problem.replace("--dtype ", ""),
        f"{way.interface}, {way.form}",
        "ok" if way.correct else "WRONG",
        duration(way.seconds),
        f"{_share(survey, way):.0%}",
        way.peer or "",
        _times(way.ratio),
        _times(way.vendor_ratio),
    ]


def _spread(spread: Spread | None) -> list[str]:
    return [str(spread.count), _times(spread.mean), _times(spread.worst)] if spread else ["", "", ""]
