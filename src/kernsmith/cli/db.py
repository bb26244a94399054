"""kernsmith db."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from ..bench.spec import spell_settings
from ..core.limits import Limits
from ..database import Identity, Section, Store, Target, levels, look_up, shipped
from ..database.formats import clblast, own, read_path
from ..database.lookup import staleness
from ..database.records import DEFAULT_OF_IMPORTED, DEFAULT_OF_MEASURED, obstacle, unspell
from ..database.store import paths
from ..runtime import current_queue, devices
from .options import Batch, Csv, Debug, DeviceId, Dtype, Json, Words, new_app, problem_in, session
from .output import Report, errors, figure, table

app = new_app()

Family = Annotated[str | None, typer.Option(help="Only this family, such as gemm.")]
Name = Annotated[str | None, typer.Option(help="Only devices whose name holds this.")]
_COMPUTED = (DEFAULT_OF_MEASURED, DEFAULT_OF_IMPORTED)
_MOST_REFUSALS = 10


@app.command("import")
def import_(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="Files, folders or zip archives.", show_default=False)],
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Add the results of CLBlast, Kernel Tuner or another kernsmith."""
    with session(context, debug):
        report, rows, bad = Report(as_json, as_csv), list[dict[str, Any]](), 0
        readings = [reading for path in files for reading in read_path(path)]
        for reading in readings:
            if reading.error:
                bad += 1
                errors.print(f"error: {reading.name}: {reading.error}")
            for refusal in reading.refused[:_MOST_REFUSALS]:
                errors.print(f"refused: {reading.name}: {refusal}")
            if len(reading.refused) > _MOST_REFUSALS:
                errors.print(f"refused: {reading.name}: {len(reading.refused) - _MOST_REFUSALS} more records")
        good = [reading for reading in readings if not (reading.error or reading.skipped)]
        if not (good or bad):
            raise ValueError(f"there is no tuning file in {', '.join(map(str, files))}")
        if good:
            with Store(writable=True) as store, store.transaction():
                touched = set()
                for reading in good:
                    new = [store.merge(section) for section in reading.sections if section.trials]
                    touched |= {section.key for section in reading.sections} if any(new) else set()
                    counts = (
                        sum(len(each.trials) for each in reading.sections),
                        sum(new),
                        sum(map(_unrunnable, reading.sections)),
                    )
                    rows.append(
                        {
                            "file": reading.name,
                            **dict(zip(("records", "new", "not_runnable"), counts, strict=True)),
                            "refused": len(reading.refused),
                        }
                    )
                levels.refresh(store, touched)

        def show(console: Console) -> None:
            total = {
                name: sum(row[name] for row in rows) for name in ("records", "new", "not_runnable", "refused")
            }
            console.print(
                f"{len(rows)} files, {total['records']:,} records: "
                f"{total['new']:,} new, {total['refused']:,} refused. "
                f"{total['not_runnable']:,} are kept but cannot be run"
                " (other families, GEMMK=1). "
                f"{sum(reading.skipped for reading in readings)} other files were skipped.",
                soft_wrap=True,
            )

        report.print(rows, rows, show)
    raise typer.Exit(2 if bad else 0)


@app.command()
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
        Report(as_json, as_csv)
        form = (
            form
            or ("csv" if as_csv or (target and target.suffix.lower() == ".csv" and not as_json) else "json")
        ).lower()
        if target and target.exists() and any(path.exists() and target.samefile(path) for path in paths()):
            raise ValueError(f"{target} is the database itself")
        sections = (
            store.loaded(each) for each in _chosen(store, family, name) if each.origin not in _COMPUTED
        )
        if form == "clblast":
            _export_for_clblast(sections, target)
            return
        if form not in ("json", "csv"):
            raise ValueError(f"unknown format {form!r}; choose json, csv or clblast")
        with ExitStack() as stack:
            file = (
                stack.enter_context(target.open("w", encoding="utf-8", newline="")) if target else sys.stdout
            )
            (own.write_json if form == "json" else own.write_csv)(sections, file)


@app.command()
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
                for section in (
                    each for each in _chosen(store, family, name) if each.origin not in _COMPUTED
                ):
                    here = [each.driver for each in present if each.identity == section.device]
                    stale = staleness(
                        section, section.driver if section.driver in here else next(iter(here), "")
                    )
                    cannot = section.winner and obstacle(section.key.family, section.winner)
                    note = cannot or (stale and f"stale: {stale}") or ("" if section.winner else "unfinished")
                    trials, failed = counts.get(section.id, (0, 0))
                    seconds = None if cannot else section.seconds
                    rows.append(
                        _row(section)
                        | {
                            "trials": trials,
                            "failed": failed,
                            "seconds": seconds,
                            "note": note,
                            "file": str(path),
                        }
                    )
        _print(
            report,
            rows,
            {
                "trials": str,
                "seconds": lambda seconds: f"{figure(seconds * 1e3)} ms" if seconds else "",
                "note": str,
            },
        )


@app.command()
def lookup(
    context: typer.Context,
    words: Words = None,
    dtype: Dtype = None,
    batch: Batch = 1,
    device: DeviceId = None,
    name: Annotated[str | None, typer.Option(help="Look up for a GPU of this name that is not here,")] = None,
    vendor: Annotated[str, typer.Option(help="of this vendor,")] = "",
    architecture: Annotated[str, typer.Option(help="and of this architecture.")] = "",
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Show which config a problem gets, which level answered, and why."""
    with session(context, debug, device):
        if (spec := problem_in(words, dtype, batch)) is None:
            raise ValueError("name a problem, such as: gemm 1024x1024x1024")
        if name or vendor or architecture:
            identity = Identity.of(name or "unnamed", vendor, "gpu", architecture)
            target = Target(identity, Limits("opencl", identity.architecture, 32, 1024, 48 << 10))
        else:
            target = Target.of(current_queue().context.device)
        problem, _ = spec.posed()
        answer = look_up(problem, target)
        why = (
            f"the first entry that fits is {answer.entry}"
            if answer.entry
            else "no entry fits, so the family's own model chooses"
        )
        passed = [{"entry": str(entry), "reason": reason} for entry, reason in answer.passed_over]
        result = {
            "device": str(target.identity),
            "key": str(problem.key),
            "level": answer.level,
            "source": answer.entry.kind if answer.entry else "model",
            "why": why,
        }
        lines = [f"{label}: {text}" for label, text in result.items()] + [
            f"config: {spell_settings(answer.config.settings)}"
        ]
        lines += [f"passed over: {each['entry']}: {each['reason']}" for each in passed]
        document = result | {
            "stale": bool(answer.entry and answer.entry.stale),
            "config": answer.config.settings,
            "passed_over": passed,
        }
        Report(as_json, False).print(
            document, [], lambda console: console.print("\n".join(lines), soft_wrap=True)
        )


@app.command()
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
        report, found = (
            Report(as_json, as_csv),
            list(levels.defaults_from(store, _chosen(store, family, None))),
        )
        if output:
            output.write_text(shipped.as_text(found))
        rows = [
            _row(section) | {"level": section.device.level, "shares": section.details["shares"]}
            for section in found
        ]

        def shares(by_device: dict[str, float | None]) -> str:
            return "\n".join(
                f"{device}: {'not measured' if share is None else f'{share:.3f}'}"
                for device, share in by_device.items()
            )

        _print(report, rows, {"shares": shares})


def _chosen(store: Store, family: str | None, name: str | None) -> list[Section]:
    family = {"xgemm": "gemm", "matmul": "gemm"}.get((family or "").lower(), (family or "").lower())
    part = Identity.of(name or "").name
    return [
        each
        for each in store.sections()
        if family in ("", each.key.family.lower(), each.key.family.lower().split(":")[-1])
        and part in each.device.name
    ]


def _unrunnable(section: Section) -> int:
    foreign = ":" in section.key.family
    return sum(foreign or '"GEMMK":1' in config for config in section.trials)


def _row(section: Section) -> dict[str, Any]:
    key = section.key._asdict() | {"shape": "x".join(map(str, section.key.shape))}
    config = section.winner and unspell(section.winner)
    return {
        "device": str(section.device),
        **section.device._asdict(),
        "problem": str(section.key),
        **key,
        "origin": section.origin,
        "config": config,
    }


def _print(report: Report, rows: Sequence[dict[str, Any]], columns: dict[str, Any]) -> None:
    def cell(value: Any) -> Any:
        return json.dumps(value) if isinstance(value, dict) else value

    flat = [
        {name: cell(value) for name, value in (row | {"config": spell_settings(row["config"] or {})}).items()}
        for row in rows
    ]
    lines = [
        [
            row["device"],
            row["problem"],
            row["origin"],
            plain["config"],
            *(spell(row[name]) for name, spell in columns.items()),
        ]
        for row, plain in zip(rows, flat, strict=True)
    ]
    heads = "device", "problem", "origin", "config", *columns
    report.print(
        rows, flat, lambda console: console.print(table(heads, (), lines) if lines else "No results.")
    )


def _export_for_clblast(sections: Iterator[Section], folder: Path | None) -> None:
    if folder is None:
        raise ValueError("name a folder for CLBlast's files")
    count = 0
    for section in sections:
        if document := clblast.tuner_output(section):
            count += 1
            place = folder / re.sub(r"[^a-z0-9]+", "_", f"{section.id} {section.device.name}")
            place.mkdir(parents=True, exist_ok=True)
            name = f"clblast_{document['kernel_family']}_{document['precision']}.json"
            (place / name).write_text(json.dumps(document, indent=1) + "\n")
    errors.print(f"{count} files are written to {folder}.")
