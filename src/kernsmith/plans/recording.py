"""Noting which problems a program poses, for `kernsmith tune --program`. KERNSMITH_RECORD names a folder.

Nothing here may fail the program: what cannot be noted is left out.
"""

import os
import pickle
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..kernels.family import Problem

VARIABLE = "KERNSMITH_RECORD"


class Recorded(NamedTuple):
    device: str
    problem: Problem[Any] | None
    """None if it cannot be carried to another process, as one that holds a local function cannot."""
    calls: int


class Recorder:
    """Counts the runs of some problems in a file, at once, so that it holds however the process ends."""

    def __init__(self, device: str, problems: Sequence[Problem[Any]]) -> None:
        self._path = Path(os.environ[VARIABLE], uuid.uuid4().hex)
        with suppress(OSError):
            self._path.write_bytes(pickle.dumps((device, list(map(_packed, problems)))))

    def count(self) -> None:
        with suppress(OSError), self._path.open("ab", buffering=0) as file:
            file.write(b".")


def read_records(folder: Path) -> Iterator[Recorded]:
    """From a folder that only this user can write to."""
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            try:
                device, problems = pickle.load(file)
            except (EOFError, pickle.UnpicklingError):  # its writer was killed
                continue
            calls = len(file.read())
        if calls:
            yield from (Recorded(device, _unpacked(each), calls) for each in problems)


def _packed(problem: Problem[Any]) -> bytes:
    try:
        return pickle.dumps(problem)
    except Exception:
        return b""


def _unpacked(packed: bytes) -> Problem[Any] | None:
    try:
        problem: Problem[Any] = pickle.loads(packed)
    except Exception:
        return None
    return problem
