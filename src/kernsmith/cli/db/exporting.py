"""kernsmith db export."""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from ...database import Section, Store, Target
from ...database.formats import own
from ...database.formats.clblast_export import tuner_output
from ...runtime import devices
from ..options import Csv, Debug, Json, session
from ..output import errors
from .choices import Family, Name, refuse_database, runs_in

_WRITERS = {"json": own.write_json, "csv": own.write_csv}


def export(
    context: typer.Context,
    target: Annotated[
        Path | None, typer.Argument(help="A file, or for CLBlast a folder. Standard output unless given.")
    ] = None,
    form: Annotated[
        str | None, typer.Option("--format", help="json, csv or clblast. By default, as the suffix says.")
    ] = None,
    family: Family = None,
    name: Name = None,
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Write every stored trial."""
    with session(context, debug), Store() as store:
        form = _format({(form or "").lower(), "json" * as_json, "csv" * as_csv} - {""}, target)
        refuse_database(target)
        sections = map(store.loaded, runs_in(store, family, name))
        if form == "clblast":
            _export_for_clblast(sections, target)
        elif target:
            with target.open("w", encoding="utf-8", newline="") as file:
                _WRITERS[form](sections, file)
        else:
            _WRITERS[form](sections, sys.stdout)


def _format(asked: set[str], target: Path | None) -> str:
    if not asked:
        return "csv" if target and target.suffix.lower() == ".csv" else "json"
    if len(asked) > 1:
        raise ValueError(f"choose one format, not {' and '.join(sorted(asked))}")
    if (form := asked.pop()) not in (*_WRITERS, "clblast"):
        raise ValueError(f"unknown format {form!r}; choose json, csv or clblast")
    return form


def _export_for_clblast(sections: Iterable[Section], folder: Path | None) -> None:
    if folder is None:
        raise ValueError("name a folder for CLBlast's files")
    count, present = 0, [(Target.of(each), each.name) for each in devices()]
    for section in sections:
        # Two drivers may spell one device differently.
        spellings = {here.driver: name for here, name in present if here.identity.name == section.device.name}
        spelling = spellings.get(section.driver) or next(iter(spellings.values()), "")
        if document := tuner_output(section, spelling):
            count += 1
            place = folder / re.sub(r"[^a-z0-9]+", "_", f"{section.id} {section.device.name}")
            place.mkdir(parents=True, exist_ok=True)
            name = f"clblast_{document['kernel_family']}_{document['precision']}.json"
            (place / name).write_text(json.dumps(document, indent=1) + "\n")
    errors.print(f"Files written to {folder}: {count}.")
