"""Which config a problem gets on a device, and why."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from math import log2
from operator import sub
from pathlib import Path
from typing import Any, Generic, NamedTuple

from ..core.errors import ConfigError
from ..core.limits import Limits
from ..kernels import FAMILIES
from ..kernels.family import C, Key, Problem, bucket
from ..runtime import Device
from .identity import CUT, Identity
from .records import MEASURED, Section, unspell
from .shipped import shipped_sections
from .store import DatabaseError, Store, paths

SHIPPED = "shipped"

_TIERS = [
    (level, imported)
    for pair in (("device", "architecture"), ("vendor",), ("global",))
    for imported in (False, True)
    for level in pair
]
"""What kernsmith measured on this device's architecture goes before what others did on the device itself."""

_warned: set[Path] = set()


class Target(NamedTuple):
    """All that choosing a config needs to know of a device, which may be somewhere else."""

    identity: Identity
    limits: Limits
    driver: str = ""

    @staticmethod
    @lru_cache(maxsize=64)
    def of(device: Device) -> "Target":
        limits = device.limits
        identity = Identity.of(device.name, device.vendor, device.type, limits.architecture, limits.backend)
        return Target(identity, limits, device.driver.strip())


class Entry(NamedTuple):
    section: Section
    source: str
    """A file's path, or SHIPPED."""
    stale: str
    """Why its timings may no longer hold, or ""."""

    @property
    def kind(self) -> str:
        return SHIPPED if self.source == SHIPPED else "imported" if self.section.is_imported else "tuned"

    def __str__(self) -> str:
        section = self.section
        shape = "x".join(map(str, section.key.shape))
        stale = self.stale and f"; stale: {self.stale}"
        return f"{section.device} at {shape} ({section.origin}, {self.source}{stale})"


@dataclass
class Answer(Generic[C]):
    config: C
    entry: Entry | None
    """None if the family's own model answered."""
    passed_over: list[tuple[Entry, str]] = field(default_factory=list)
    """The entries that come before it, each with the reason."""
    given: tuple[str, ...] = ()
    """The parameters that the caller set, in which case nothing was looked up."""

    @property
    def level(self) -> str:
        return self.entry.section.device.level if self.entry else "global"

    @property
    def source(self) -> str:
        return "caller" if self.given else self.entry.kind if self.entry else "model"

    @property
    def why(self) -> str:
        if self.given:
            return f"the caller set {', '.join(self.given)}, and the model chooses the rest"
        return (
            f"the first entry that fits is {self.entry}"
            if self.entry
            else "no entry fits, so the model chooses"
        )


def look_up(problem: Problem[C], target: Target) -> Answer[C]:
    passed_over: list[tuple[Entry, str]] = []
    seen = set()
    for entry in entries_for(problem, target):
        if (found := (entry.section.key, entry.section.choice, entry.section.is_imported)) in seen:
            continue  # the default of a level with one device is that device's winner
        seen.add(found)
        try:
            return Answer(_adopt(problem, entry.section, target), entry, passed_over)
        except ConfigError as reason:
            passed_over.append((entry, str(reason)))
    return Answer(problem.configure(target.limits), None, passed_over)


def entries_for(problem: Problem[Any], target: Target) -> Iterator[Entry]:
    """Everything that speaks of this device and this kind of problem, the most fitting first."""
    key, device = problem.key, target.identity
    octaves = _octaves(key.shape)

    def rank(entry: Entry) -> tuple[Any, ...]:
        section = entry.section
        return (
            _TIERS.index((section.device.level, section.is_imported)),
            entry.source == SHIPPED,
            sum(map(abs, map(sub, _octaves(section.key.shape), octaves))),
            bool(entry.stale),
            section.device.backend not in ("", device.backend),
            not section.device.architecture,  # different GPUs may share a name
            distance(section.key, key),
            section.origin == "clblast-table",
        )

    for broad in (False, True):  # so that the broad levels are read only if they are needed
        entries = [
            Entry(section, source, staleness(section, target.driver))
            for source, section in _known(key, device, broad)
            if section.device.covers(device) and section.key.precision in ("", key.precision)
        ]
        yield from sorted(entries, key=rank)


def staleness(section: Section, driver: str) -> str:
    """Why a section's timings may no longer hold under a driver, or ""."""
    family = FAMILIES.get(section.key.family)
    if family and not section.is_imported and section.generator != family.version:
        return f"from generator {section.generator}, not {family.version}"
    other_driver = driver and section.origin == MEASURED and section.driver != driver
    return f"from the driver {section.driver}" if other_driver else ""


def distance(first: Key, second: Key) -> float:
    """Between two shapes, in octaves."""
    return sum(
        abs(log2(max(1, one) / max(1, other))) for one, other in zip(first.shape, second.shape, strict=False)
    )


def _octaves(shape: tuple[int, ...]) -> list[int]:
    return [bucket(size).bit_length() for size in shape]


def _adopt(problem: Problem[C], section: Section, target: Target) -> C:
    level = section.device.level
    if section.choice is None or len(section.key.shape) != len(problem.key.shape):
        raise ConfigError("it has no config that kernsmith can run")
    if level in ("vendor", "global") and target.limits.is_cpu:
        raise ConfigError("another CPU's vectors may have another width")
    if level == "global" and section.details.get("vendors") == 1:
        raise ConfigError("it rests on one vendor's devices")
    try:
        settings = unspell(section.choice)
    except (ValueError, AttributeError):
        raise ConfigError("its config is damaged") from None
    if section.is_imported:
        problem.welcome(section.key, section.seconds, target.limits)
    return problem.adopt(settings, section.key, target.limits)


def _known(key: Key, device: Identity, broad: bool) -> Iterator[tuple[str, Section]]:
    for path in paths():
        try:
            status = path.stat()
            version = status.st_mtime_ns, status.st_size, status.st_ino, Store.commits
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            _warn(path, f"the tuning database {path} cannot be used: {error}")
            continue
        yield from (
            (str(path), section)
            for section in _read(path, version, key.family, key.dtype, key.layout, device, broad)
        )
    for section in shipped_sections(key):
        if broad == (section.device.level != "architecture"):
            yield SHIPPED, section


@lru_cache(maxsize=256)
def _read(
    path: Path, version: object, family: str, dtype: str, layout: str, device: Identity, broad: bool
) -> list[Section]:
    """Newest first."""
    # Each of these uses an index.
    same = "SELECT id FROM sections WHERE family = :family AND dtype = :dtype AND "
    if broad:
        who = [f"{same} name = '' AND architecture = '' AND vendor IN (:vendor, '')"]
    else:
        who = [
            f"{same} name = :name",
            f"{same} name BETWEEN :start AND :start || '~' AND name LIKE '%{CUT}'",
            f"{same} name = '' AND architecture = nullif(:architecture, '')",
        ]
    where = f"id IN ({' UNION '.join(who)}) AND layout IN (:layout, '') AND winner NOT NULL"
    values = device._asdict() | {"family": family, "dtype": dtype, "layout": layout, "start": device.name[:4]}
    try:
        with Store(path, patience=10) as store:
            return store.sections(where, **values)[::-1]
    except DatabaseError as error:
        _warn(path, str(error))
        return []


def _warn(path: Path, message: str) -> None:
    if path not in _warned:
        _warned.add(path)
        warnings.warn(f"{message}. kernsmith goes on without it.", RuntimeWarning, stacklevel=1)
