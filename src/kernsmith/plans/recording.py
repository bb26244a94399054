"""Noting which problems a program poses, for `kernsmith tune --program`. KERNSMITH_RECORD names a folder."""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from ..core.dtypes import as_dtype
from ..core.layout import Layout
from ..kernels import FAMILIES
from ..kernels.family import Problem

VARIABLE = "KERNSMITH_RECORD"


class Recorded(NamedTuple):
    device: str
    problem: Problem[Any]
    calls: int


class Recorder:
    """Counts the runs of some problems in a file, at once, so that it holds however the process ends."""

    def __init__(self, device: str, problems: Sequence[Problem[Any]]) -> None:
        self._path = Path(os.environ[VARIABLE], uuid.uuid4().hex)
        described = [
            {"family": each.family} | {name: _plain(value) for name, value in each.fields.items()}
            for each in problems
        ]
        self._path.write_text(json.dumps({"device": device, "problems": described}) + "\n")

    def count(self) -> None:
        with self._path.open("ab", buffering=0) as file:
            file.write(b".")


def read_records(folder: Path) -> Iterator[Recorded]:
    for path in sorted(folder.iterdir()):
        head, complete, marks = path.read_text().partition("\n")
        if complete and marks:
            record = json.loads(head)
            for values in record["problems"]:
                family = FAMILIES[values.pop("family")]
                yield Recorded(
                    record["device"],
                    family(**{name: _revived(value) for name, value in values.items()}),
                    len(marks),
                )


def _plain(value: Any) -> Any:
    return asdict(value) | {"dtype": value.dtype.name} if isinstance(value, Layout) else value


def _revived(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    value |= {
        "dtype": as_dtype(value["dtype"]),
        "shape": tuple(value["shape"]),
        "strides": tuple(value["strides"]),
    }
    return Layout(**value)
