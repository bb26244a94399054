"""Outcomes as data, for JSON and CSV."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any

import numpy as np

from .results import Times
from .survey import Labels, Outcome, Table
from .transfers import Transfer

COUNTING = "Bytes count once per transfer, however many sources and destinations it has. A GB is 10^9 bytes."


@dataclass(frozen=True)
class Detail:
    """What is reported of each transfer's runs, beyond their mean."""

    iterations: bool = False
    percentiles: Sequence[int] = ()

    def of(self, times: Times) -> dict[str, float]:
        """In seconds, by name."""
        samples = times.samples or []
        ranked = {f"p{rank}": float(np.percentile(samples, rank)) for rank in self.percentiles}
        return ranked | {f"run {i}": seconds for i, seconds in enumerate(samples, 1) if self.iterations}


def described(transfer: Transfer) -> dict[str, Any]:
    ends = dict(zip(("source", "executor", "destination"), transfer.parts, strict=True))
    return {**ends, "sub_executors": transfer.workers, "bytes": transfer.nbytes}


def record(outcome: Outcome, detail: Detail, verifies: bool) -> dict[str, Any]:
    case, result, error = outcome
    place = {**case.row, "column": case.column} if case.column else {"test": case.number}
    kernel = {"kernel": asdict(case.config)} if any(x.executor.letter == "G" for x in case.transfers) else {}
    head = {**place, **kernel, "verified": verifies and not error, "error": error or None}
    if not result:
        return head | {"transfers": [described(each) for each in case.transfers]}
    return head | {
        **_figures(result.total),
        "iterations": result.total.count,
        "executors": [{"executor": str(name), **_figures(times)} for name, times in result.executors.items()],
        "transfers": [
            described(transfer) | _figures(times) | _details(times, detail)
            for transfer, times in zip(result.transfers, result.each, strict=True)
        ],
        **({"search": result.search} if result.search else {}),
    }


def transfer_rows(outcomes: Iterable[Outcome], detail: Detail) -> Iterator[dict[str, Any]]:
    """One for each transfer of each test."""
    for case, result, error in outcomes:
        for i, transfer in enumerate(result.transfers if result else case.transfers):
            row = {"test": case.number, "transfer": i, **described(transfer)}
            levels = (
                [result.each[i], result.executors[transfer.executor], result.total] if result else [None] * 3
            )
            for prefix, times in zip(("", "executor ", "test "), levels, strict=True):
                row[f"{prefix}GB/s"] = times and _plain(times.speed)
                row[f"{prefix}ms"] = times and _plain(1000 * times.mean)
            yield row | {"error": error} | (_details(result.each[i], detail) if result else {})


def grid(table: Table, outcomes: Iterable[Outcome]) -> list[tuple[Labels, dict[str, float | None]]]:
    """Each row's labels and figures. None is a failure, and a cell that did not run is missing."""
    rows: dict[tuple[object, ...], tuple[Labels, dict[str, float | None]]] = {}
    for outcome in outcomes:
        for labels, column, speed in table.cells(outcome):
            rows.setdefault(tuple(labels.values()), (labels, {}))[1][column] = speed
    return list(rows.values())


def grid_rows(table: Table, outcomes: Iterable[Outcome]) -> list[dict[str, Any]]:
    return [
        {**labels, **{column: _plain(figures.get(column)) for column in table.columns}}
        for labels, figures in grid(table, outcomes)
    ]


def _figures(times: Times) -> dict[str, Any]:
    return {"bytes": times.nbytes, "GB/s": times.speed, "ms": 1000 * times.mean}


def _details(times: Times, detail: Detail) -> dict[str, float | None]:
    return {f"{name} ms": _plain(1000 * seconds) for name, seconds in detail.of(times).items()}


def _plain(number: float | None) -> float | None:
    """Six digits, or nothing."""
    return float(f"{number:.6g}") if number is not None and isfinite(number) else None
