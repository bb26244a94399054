"""kernsmith db show and kernsmith db defaults, which each list sections."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ...bench.spec import spell_settings
from ...core.text import figure
from ...database import Section, Store, Target, levels, shipped
from ...database.lookup import staleness
from ...database.records import obstacle, unspell
from ...database.store import paths
from ...runtime import devices
from ..options import Csv, Debug, Json, session
from ..output import Report, table
from .choices import Family, Name, refuse_database, runs_in


def show(
    context: typer.Context,
    family: Family = None,
    name: Name = None,
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """List each stored run with its winner."""
    with session(context, debug):
        report, rows, present = Report(as_json, as_csv), [], [Target.of(each) for each in devices()]
        for path in paths():
            with Store(path) as store:
                counts = store.counts()
                for section in runs_in(store, family, name):
                    trials, failed = counts.get(section.id, (0, 0))
                    facts = {
                        "driver": section.driver,
                        "trials": trials,
                        "failed": failed,
                        "seconds": section.seconds if section.winner == section.choice else None,
                        "note": _note(section, present),
                        "file": str(path),
                    }
                    rows.append(_row(section) | facts)
        _print(report, rows, {"trials": str, "seconds": _milliseconds, "note": str})


def defaults(
    context: typer.Context,
    family: Family = None,
    output: Annotated[
        Path | None, typer.Option(help="Write those from kernsmith's own timings, as they are shipped.")
    ] = None,
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Compute each level's default, and show what share of its own best speed each device gets from it."""
    with session(context, debug), Store() as store:
        report = Report(as_json, as_csv)
        refuse_database(output)
        found = list(levels.defaults_from(store, runs_in(store, family, None)))
        if output:
            output.write_text(shipped.as_text(found), newline="\n")
        rows = [_row(each) | {"level": each.device.level, "shares": each.details["shares"]} for each in found]
        _print(report, rows, {"shares": _shares})


def _note(section: Section, present: Sequence[Target]) -> str:
    if not section.winner:
        return "no trial succeeded" if section.is_imported else "unfinished"
    if cannot := obstacle(section.key.family, section.winner):
        return f"cannot be run: {cannot}"
    drivers = [each.driver for each in present if each.identity == section.device]
    stale = staleness(section, section.driver if section.driver in drivers else next(iter(drivers), ""))
    return stale and f"stale: {stale}"


def _milliseconds(seconds: float | None) -> str:
    return f"{figure(seconds * 1e3)} ms" if seconds else ""


def _shares(by_device: Mapping[str, float | None]) -> str:
    return "\n".join(
        f"{device}: {'not measured' if share is None else f'{share:.3f}'}"
        for device, share in by_device.items()
    )


def _row(section: Section) -> dict[str, Any]:
    return {
        "device": str(section.device),
        **section.device._asdict(),
        "problem": str(section.key),
        **section.key._asdict(),
        "shape": "x".join(map(str, section.key.shape)),
        "origin": section.origin,
        "config": section.winner and unspell(section.winner),
    }


def _print(
    report: Report, rows: Sequence[dict[str, Any]], columns: Mapping[str, Callable[[Any], str]]
) -> None:
    """The table has the given columns after the common ones, each spelled by its function."""
    common = "device", "problem", "origin", "config"
    spelled = [row | {"config": spell_settings(row["config"] or {})} for row in rows]
    flat = [
        {name: json.dumps(value) if isinstance(value, dict) else value for name, value in row.items()}
        for row in spelled
    ]
    lines = [
        [*(row[name] for name in common), *(spell(row[name]) for name, spell in columns.items())]
        for row in spelled
    ]
    report.print(
        rows,
        flat,
        lambda console: console.print(table([*common, *columns], (), lines) if lines else "No results."),
    )
