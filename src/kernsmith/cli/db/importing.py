"""kernsmith db import."""

from pathlib import Path
from typing import Annotated

import typer

from ...database.formats import Reading, read_path
from ...database.intake import Tally, take_in
from ..options import Csv, Debug, Json, session
from ..output import Report, errors

_MOST_REFUSALS = 10


def import_(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Files, folders or zip archives.", show_default=False)],
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Add the results of CLBlast, Kernel Tuner or another kernsmith."""
    with session(context, debug):
        report = Report(as_json, as_csv)
        readings = [reading for path in files for reading in read_path(path)]
        if all(reading.skipped for reading in readings):
            raise ValueError(f"there is no tuning file in {', '.join(map(str, files))}")
        for reading in readings:
            _complain(reading)
        tallies = take_in([reading for reading in readings if not (reading.error or reading.skipped)])
        rows = [tally._asdict() for tally in tallies]
        summary = _summary(tallies, sum(reading.skipped for reading in readings))
        report.print(rows, rows, lambda console: console.print(summary, soft_wrap=True))
    raise typer.Exit(2 if any(reading.error for reading in readings) else 0)


def _complain(reading: Reading) -> None:
    if reading.error:
        errors.print(f"error: {reading.name}: {reading.error}")
    for refusal in reading.refused[:_MOST_REFUSALS]:
        errors.print(f"refused: {reading.name}: {refusal}")
    if len(reading.refused) > _MOST_REFUSALS:
        errors.print(f"refused: {reading.name}: {len(reading.refused) - _MOST_REFUSALS} more records")


def _summary(tallies: list[Tally], skipped: int) -> str:
    records, new, idle, refused = (
        sum(getattr(tally, name) for tally in tallies)
        for name in ("records", "new", "not_runnable", "refused")
    )
    lines = [f"Files: {len(tallies):,}. Records: {records:,}, of which {new:,} new. Refused: {refused:,}."]
    if idle:
        lines.append(f"Kept, though kernsmith cannot run them (other families, GEMMK=1, illegal): {idle:,}.")
    if skipped:
        lines.append(f"Other files skipped: {skipped:,}.")
    return "\n".join(lines)
