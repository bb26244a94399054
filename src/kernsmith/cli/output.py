"""Reports go to standard output, as a table, JSON or CSV. Everything else goes to standard error."""

import csv
import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from ..core.text import inert

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Report:
    def __init__(self, as_json: bool, as_csv: bool) -> None:
        if as_json and as_csv:
            raise ValueError("choose either --json or --csv")
        self.as_json, self._as_csv = as_json, as_csv
        self.for_people = not (as_json or as_csv)

    def print(
        self, document: Any, rows: Sequence[Mapping[str, Any]], show: Callable[[Console], object]
    ) -> None:
        if self.as_json:
            print(json.dumps(_finite(document), indent=2))
        elif self._as_csv:
            writer = csv.DictWriter(
                sys.stdout, list({name: None for row in rows for name in row}), lineterminator="\n"
            )
            writer.writeheader()
            writer.writerows({name: inert(value) for name, value in row.items()} for row in rows)
        else:
            show(
                Console(
                    markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160
                )
            )


def table(left: Sequence[str], right: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """With text columns, then number columns."""
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in (*left, *right):
        result.add_column(name, justify="right" if name in right else "left", overflow="fold")
    for row in rows:
        result.add_row(*row)
    return result


def progress(auto_refresh: bool = True) -> Progress:
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    return Progress(
        *columns,
        console=errors,
        transient=errors.is_terminal,
        redirect_stdout=False,
        auto_refresh=auto_refresh,
        refresh_per_second=2,
    )


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
