"""The SQLite file."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import platformdirs

from ..kernels.family import Key, bucket
from .identity import Identity
from .records import MEASURED, Section, Trial

FORMAT = 1
_APPLICATION = int.from_bytes(b"KSDB")

_UNIQUE = (
    "family, dtype, layout, vendor, name, type, architecture, backend, precision, shape,"
    " origin, driver, generator, variant"
)
_SCHEMA = (
    f"""CREATE TABLE sections (
        id INTEGER PRIMARY KEY,
        family TEXT NOT NULL, dtype TEXT NOT NULL, layout TEXT NOT NULL,
        vendor TEXT NOT NULL, name TEXT NOT NULL, type TEXT NOT NULL, architecture TEXT NOT NULL,
        backend TEXT NOT NULL, precision TEXT NOT NULL, shape TEXT NOT NULL,
        origin TEXT NOT NULL, driver TEXT NOT NULL, generator INTEGER NOT NULL, variant TEXT NOT NULL,
        bucket TEXT NOT NULL, details TEXT NOT NULL, winner TEXT, choice TEXT, seconds REAL,
        UNIQUE ({_UNIQUE}))""",
    "CREATE INDEX by_device ON sections (family, dtype, name, architecture)",
    """CREATE TABLE trials (
        section INTEGER NOT NULL REFERENCES sections, config TEXT NOT NULL,
        seconds REAL, status TEXT NOT NULL, detail TEXT NOT NULL,
        PRIMARY KEY (section, config)) WITHOUT ROWID""",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


class DatabaseError(RuntimeError):
    """A tuning database cannot be read or written. The file is left as it is."""


def paths() -> list[Path]:
    """The user's database, and then any read-only ones."""
    first, *others = os.getenv("KERNSMITH_DATABASE", "").split(os.pathsep)
    own = first or os.path.join(platformdirs.user_data_dir("kernsmith"), "tuning.sqlite")
    return [Path(path) for path in dict.fromkeys(map(os.path.expanduser, (own, *filter(None, others))))]


class Store:
    """One open file. Every write is a transaction, so many processes may share it and any may be killed."""

    commits = 0
    """By this process. Two may fall within one tick of a file's clock."""

    def __init__(self, path: Path | None = None, *, writable: bool = False, patience: float = 60) -> None:
        """A file that is not there reads as empty."""
        self.path = path = path or paths()[0]
        with self._reporting():
            if writable:
                path.parent.mkdir(parents=True, exist_ok=True)
            # A reader may have to undo a killed writer's transaction. A protected file opens read-only.
            where = (
                f"{path.absolute().as_uri()}?mode={'rwc' if writable else 'rw'}"
                if writable or path.exists()
                else ":memory:"
            )
            self._sql = sqlite3.connect(where, uri=True, timeout=patience, isolation_level=None)
            try:
                self._check(writable)
            except BaseException:
                self._sql.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        self._sql.close()

    def sections(self, where: str = "1", *values: Any, **named: Any) -> list[Section]:
        """Without their trials."""
        with self._reporting():
            columns = f"id, {_UNIQUE}, details, winner, choice, seconds"
            query = f"SELECT {columns} FROM sections WHERE {where} ORDER BY id"
            return (
                [] if self._is_new else [_section(*row) for row in self._sql.execute(query, named or values)]
            )

    def loaded(self, section: Section) -> Section:
        """With its trials."""
        with self._reporting():
            rows = self._sql.execute(
                "SELECT config, seconds, status, detail FROM trials WHERE section = ?", (section.id,)
            )
            section.trials = {config: Trial(*trial) for config, *trial in rows}
        return section

    def counts(self) -> dict[int, tuple[int, int]]:
        """Each section's trials, and how many of them failed."""
        with self._reporting():
            query = "SELECT section, count(*), sum(status != 'ok') FROM trials GROUP BY section"
            return (
                {}
                if self._is_new
                else {section: (total, failed) for section, total, failed in self._sql.execute(query)}
            )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._sql.in_transaction:
            yield
            return
        with self._reporting(), self._sql:
            self._sql.execute("BEGIN IMMEDIATE")
            yield
        Store.commits += 1

    def stored(self, section: Section) -> Section:
        """The file's own record of a section, with its trials. It is added if it is new."""
        identity = _identity(section)
        with self.transaction():
            row = *identity, _spelled(map(bucket, section.key.shape)), json.dumps(section.details)
            self._sql.execute(
                f"INSERT OR IGNORE INTO sections ({_UNIQUE}, bucket, details) VALUES ({_marks(row)})", row
            )
            (found,) = self.sections(f"({_UNIQUE}) = ({_marks(identity)})", *identity)
            return self.loaded(found)

    def put_trials(self, section: Section, configs: Iterable[str]) -> None:
        with self.transaction():
            rows = ((section.id, config, *section.trials[config]) for config in configs)
            self._sql.executemany("INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?)", rows)

    def put_winner(self, section: Section) -> None:
        with self.transaction():
            row = section.winner, section.choice, section.seconds, json.dumps(section.details), section.id
            self._sql.execute(
                "UPDATE sections SET winner = ?, choice = ?, seconds = ?, details = ? WHERE id = ?", row
            )

    def merge(self, incoming: Section) -> int:
        """Add what is new in a section, and say how many trials that changed."""
        with self.transaction():
            section = self.stored(incoming)
            before, crowned = dict(section.trials), (section.winner, section.choice, section.seconds)
            # A table has no times to go by, so its winner is added last.
            for config in sorted(incoming.trials, key=lambda config: config == incoming.winner):
                section.add(config, incoming.trials[config])
            changed = [config for config, trial in section.trials.items() if before.get(config) != trial]
            self.put_trials(section, changed)
            if section.origin == MEASURED:
                section.contest(incoming)
            elif changed:
                section.crown()
            if crowned != (section.winner, section.choice, section.seconds):
                self.put_winner(section)
            return len(changed)

    def replace_sections(self, old: Iterable[Section], new: Iterable[Section]) -> None:
        """Of those that have no trials."""
        with self.transaction():
            self._sql.executemany("DELETE FROM sections WHERE id = ?", [(section.id,) for section in old])
            for section in new:
                section.id = self.stored(section).id
                self.put_winner(section)

    def _header(self) -> tuple[int, ...]:
        """The application, the format and the number of tables: all 0 in a new file."""
        pragmas = "PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master"
        if self._sql.in_transaction:
            return tuple(self._sql.execute(each).fetchone()[0] for each in pragmas)
        with self._sql:  # so that another process cannot make the tables between two of them
            self._sql.execute("BEGIN")
            return self._header()

    def _check(self, writable: bool) -> None:
        application, version, _ = header = self._header()
        # SQLite takes a file of one byte for an empty one.
        self._is_new = not any(header) and not (self.path.exists() and self.path.stat().st_size == 1)
        if self._is_new and writable:
            with self.transaction():
                for statement in () if any(self._header()) else _SCHEMA:
                    self._sql.execute(statement)
                self._is_new, (application, version, _) = False, self._header()
        if not self._is_new and application != _APPLICATION:
            raise DatabaseError(f"{self.path} is not a kernsmith tuning database")
        if version > FORMAT:
            raise DatabaseError(
                f"{self.path} has format {version}, from a newer kernsmith; this one reads {FORMAT}"
            )
        if writable:
            if (verdict := self._sql.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise DatabaseError(
                    f"{self.path} is damaged ({' '.join(verdict.split())}); move it away to start anew"
                )
            self._sql.execute("PRAGMA cache_spill = OFF")  # so that readers wait only for a commit

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise DatabaseError(f"the tuning database {self.path} cannot be used: {error}") from error


def _identity(section: Section) -> tuple[Any, ...]:
    device, key = section.device, section.key
    who = device.vendor, device.name, device.type, device.architecture, device.backend
    how = section.origin, section.driver, section.generator, section.variant
    return key.family, key.dtype, key.layout, *who, key.precision, _spelled(key.shape), *how


def _section(
    number: int, family: str, dtype: str, layout: str, vendor: str, name: str, *rest: Any
) -> Section:
    kind, architecture, backend, precision, shape, *how, details, winner, choice, seconds = rest
    try:
        key = Key(family, dtype, precision, layout, tuple(int(size) for size in shape.split("x") if size))
        section = Section(Identity(name, vendor, kind, architecture, backend), key, *how)
        section.details, section.id = dict(json.loads(details)), number
    except (ValueError, TypeError, AttributeError) as error:
        raise sqlite3.DatabaseError(f"section {number} is damaged") from error
    section.winner, section.choice, section.seconds = winner, choice, seconds
    return section


def _spelled(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def _marks(row: tuple[Any, ...]) -> str:
    return ", ".join("?" * len(row))
