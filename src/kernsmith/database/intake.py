"""Putting what was read from files into the user's database."""

from collections.abc import Sequence
from typing import NamedTuple

from ..kernels.family import Key
from . import levels
from .formats import Reading
from .records import Section, obstacle
from .store import Store


class Tally(NamedTuple):
    file: str
    records: int
    new: int
    not_runnable: int
    refused: int


def take_in(readings: Sequence[Reading]) -> list[Tally]:
    """All in one transaction, with the defaults that they change."""
    if not readings:
        return []
    tallies, touched = [], set[Key]()
    with Store(writable=True) as store, store.transaction():
        for reading in readings:
            sections = [section for section in reading.sections if section.trials]
            if new := sum(map(store.merge, sections)):
                touched |= {section.key for section in sections}
            # An export may bring a winner for trials that are here already.
            touched |= {section.key for section in sections if not section.is_imported}
            records = sum(len(section.trials) for section in sections)
            idle = sum(map(_not_runnable, sections))
            tallies.append(Tally(reading.name, records, new, idle, len(reading.refused)))
        levels.refresh(store, touched)
    return tallies


def _not_runnable(section: Section) -> int:
    """A tuner times only legal configs, so one that runs vouches for the others of its kernel."""
    ours = [config for config in section.trials if '"GEMMK":1' not in config]
    runs = any(not obstacle(section.key.family, config) for config in ours)
    return len(section.trials) - len(ours) * runs
