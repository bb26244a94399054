"""Noting which problems a program poses, for `kernsmith tune --program`. KERNSMITH_RECORD names a folder.

Nothing here may fail the program: what cannot be noted is left out.
"""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import as_dtype
from ..core.layout import Layout
from ..kernels import FAMILIES
from ..kernels.family import Problem
from ..kernels.fft.ports import Stored
from ..kernels.matrix import Form
from ..kernels.patches import Window

VARIABLE = "KERNSMITH_RECORD"
_CLASSES = {each.__name__: each for each in (Form, Layout, Stored, Window, *FAMILIES.values())}
"""All that standalone problems are made of."""


class Recorded(NamedTuple):
    device: str
    problem: Problem[Any]
    calls: int


class Recorder:
    """Counts the runs of some problems in a file, at once, so that it holds however the process ends."""

    def __init__(self, device: str, problems: Sequence[Problem[Any]]) -> None:
        self._path = Path(os.environ[VARIABLE], uuid.uuid4().hex)
        described = [each.standalone() for each in problems if each.tunable]
        with suppress(OSError):
            self._path.write_text(json.dumps([device, described], default=_plain) + "\n")

    def count(self) -> None:
        with suppress(OSError), self._path.open("ab", buffering=0) as file:
            file.write(b".")


def read_records(folder: Path) -> Iterator[Recorded]:
    for path in sorted(folder.iterdir()):
        head, complete, marks = path.read_text().partition("\n")
        if complete and marks:
            device, problems = _revived(json.loads(head))
            yield from (Recorded(device, each, len(marks)) for each in problems)


def _plain(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return {"dtype": value.name}
    assert is_dataclass(value), value
    return {type(value).__name__: [getattr(value, each.name) for each in fields(value)]}


def _revived(value: Any) -> Any:
    if isinstance(value, dict):
        ((name, content),) = value.items()
        return as_dtype(content) if name == "dtype" else _CLASSES[name](*_revived(content))
    return tuple(map(_revived, value)) if isinstance(value, list) else value
