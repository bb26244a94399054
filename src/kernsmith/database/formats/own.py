"""kernsmith's own exports: JSON with one section an object, and CSV with one trial a row."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO

from ...core.text import inert, uninert
from ...kernels.family import Key
from ..identity import Identity
from ..records import IMPORTED, MEASURED, STATUSES, Section, Trial, spell
from .common import Reading, UnknownFormatError, as_numbers, is_time, parts, text_of, whole

FORMAT, VERSION = "kernsmith tuning results", 1
_TYPES = ("gpu", "cpu", "accelerator", "")
_HEAD = (*Identity._fields, *Key._fields, "origin", "driver", "generator", "variant")
COLUMNS = (*_HEAD, "details", "config", "seconds", "status", "detail", "winner")


def write_json(sections: Iterable[Section], file: TextIO) -> None:
    """One trial a line, so that two exports can be compared."""
    file.write(f'{{"format": "{FORMAT}", "version": {VERSION}, "sections": [')
    for number, section in enumerate(sections):
        head = _head(section) | {"details": section.details, "winner": json.loads(section.winner or "null")}
        trials = (f"[{config}, {json.dumps(trial)[1:]}" for config, trial in section.trials.items())
        file.write(
            "," * (number > 0) + f'\n{json.dumps(head)[:-1]}, "trials": [\n' + ",\n".join(trials) + "]}"
        )
    file.write("]}\n")


def read_json(document: Mapping[str, Any], reading: Reading) -> None:
    if whole("the version", document["version"]) > VERSION:
        raise ValueError(
            f"it has format {document['version']}, from a newer kernsmith; this one reads {VERSION}"
        )
    for part in document["sections"]:
        reading.sections.append(section := _section(part, part["details"]))
        for trial in part["trials"]:
            config, seconds, status, detail = parts(trial, "config", "seconds", "status", "detail")
            _add(reading, section, config, seconds, status, detail, is_winner=config == part["winner"])


def write_csv(sections: Iterable[Section], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    for section in sections:
        head = [*map(inert, _head(section).values()), json.dumps(section.details)]
        for config, (seconds, status, detail) in section.trials.items():
            writer.writerow(
                [*head, config, seconds, status, inert(detail), "yes" * (config == section.winner)]
            )


def read_csv(text: str, reading: Reading) -> None:
    sections: dict[tuple[str, ...], Section] = {}
    for line, row in _csv_rows(text):
        try:
            head = tuple(row[name] for name in _HEAD)
            if head not in sections:
                reading.sections.append(
                    sections.setdefault(head, _section(row, json.loads(row["details"] or "{}")))
                )
            if row["winner"].lower() not in ("yes", "no", ""):
                raise ValueError(f"winner is yes or empty, not {row['winner']!r}")
            trial = _seconds(row["seconds"]), row["status"].lower(), row["detail"]
            _add(
                reading,
                sections[head],
                json.loads(row["config"]),
                *trial,
                is_winner=row["winner"].lower() == "yes",
            )
        except (ValueError, TypeError) as error:
            raise ValueError(f"line {line}: {error}") from None


def _seconds(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".")) if cell else None
    except ValueError:
        raise ValueError(f"seconds is {cell!r}, not a number") from None


def _csv_rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, wherever that is and whatever separates its columns."""
    lines = io.StringIO(text, newline="").readlines()
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            header = [
                name.strip().lower()
                for name in next(
                    csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != "\t"), []
                )
            ]
            if {"family", "config", "seconds"} <= set(header):
                if missing := [name for name in COLUMNS if name not in header]:
                    raise ValueError(f"it lacks the columns {', '.join(missing)}")
                reader = csv.reader(
                    lines[start + 1 :], delimiter=delimiter, skipinitialspace=delimiter != "\t"
                )
                for cells in reader:
                    cells = [uninert(cell.strip()) for cell in cells] + [""] * len(header)
                    if any(cells) and [cell.lower() for cell in cells[: len(header)]] != header:
                        yield start + 1 + reader.line_num, dict(zip(header, cells, strict=False))
                return
    raise UnknownFormatError


def _head(section: Section) -> dict[str, Any]:
    key = section.key._replace(shape="x".join(map(str, section.key.shape)))  # type: ignore[arg-type]
    how = section.origin, section.driver, section.generator, section.variant
    return dict(zip(_HEAD, (*section.device, *key, *how), strict=True))


def _section(head: Mapping[str, Any], details: Any) -> Section:
    head = {name: head[name] if name == "generator" else text_of(name, head[name]) for name in _HEAD}
    if not isinstance(details, dict):
        raise ValueError("the details must be a JSON object")
    text_of("the kernel", details.get("kernel", ""))
    origin = head["origin"].lower()
    if origin not in (MEASURED, *IMPORTED):
        raise ValueError(f"the origin {head['origin']!r} is unknown")
    family = head["family"] if ":" in head["family"] else head["family"].lower()
    shape = tuple(whole("a size", size) for size in head["shape"].lower().split("x") if size)
    key = Key(family, *(head[name].lower() for name in ("dtype", "precision", "layout")), shape)  # type: ignore[call-arg]
    device = Identity.of(*(head[name] for name in Identity._fields))
    if not device.name and origin != "clblast-table":  # it would pass for a default
        raise ValueError("a section needs the name of its device")
    if device.type not in _TYPES:
        raise ValueError(f"the type of a device is gpu, cpu or accelerator, not {head['type']!r}")
    generator = whole("generator", head["generator"])
    if not (family and min(shape, default=0) >= 0 and 0 <= generator < 1 << 31):
        raise ValueError("a section needs a family, and sizes and a generator that are not negative")
    return Section(device, key, origin, head["driver"].strip(), generator, head["variant"], details)


def _add(
    reading: Reading, section: Section, config: Any, seconds: Any, status: Any, detail: Any, is_winner: bool
) -> None:
    if status not in STATUSES:
        raise ValueError(f"the status {status!r} is unknown")
    if not isinstance(config, dict):
        raise ValueError("a config must be a JSON object")
    text = spell(config if ":" in section.key.family else as_numbers(config))
    is_sound = section.origin == "clblast-table" if seconds is None else is_time(seconds, section.key)
    if status == "ok" and not is_sound:
        reading.refused.append(f"the record {text} has the time {seconds}")
        return
    section.add(text, Trial(seconds if status == "ok" else None, status, str(detail)))
    if is_winner and status == "ok":
        section.winner, section.choice, section.seconds = text, text, seconds
