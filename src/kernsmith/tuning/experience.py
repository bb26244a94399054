"""What a search can start from: results on similar devices and shapes."""

from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from ..database import DatabaseError, Section, Store, Target
from ..database.lookup import distance, entries_for
from ..database.records import unspell
from ..database.store import paths
from ..kernels.family import Problem
from .replay import times_of
from .search import Times

_MOST_FAVOURITES, _MOST_PRIORS, _FEWEST_TRIALS = 12, 3, 20


class Experience(NamedTuple):
    favourites: list[dict[str, Any]]
    """Winners elsewhere, the most alike first."""
    times: list[Times]


def experience(problem: Problem[Any], target: Target, own: Section) -> Experience:
    key, device = problem.key, target.identity

    def unlikeness(section: Section) -> float:
        other = section.device
        apart = sum(
            getattr(other, field) != getattr(device, field) for field in ("name", "architecture", "vendor")
        )
        return (
            2 * apart
            + distance(section.key, key)
            + 3 * section.is_imported
            + (section.key.layout not in ("", key.layout))
        )

    near: list[Section] = []
    for path in paths():
        # An FFT's layout holds its length, and no other length's radices are any use.
        where = "family = ? AND dtype = ? AND type = ? AND name != '' AND choice IS NOT NULL"
        where += " AND (layout IN (?, '') OR family != 'fft')"
        with suppress(DatabaseError), Store(path) as store:
            found = [
                each
                for each in store.sections(where, key.family, key.dtype, device.type, key.layout)
                if (each.id, each.key) != (own.id, own.key)
            ]
            near += [store.loaded(each) for each in sorted(found, key=unlikeness)[:_MOST_FAVOURITES]]
    near.sort(key=unlikeness)
    sections = [entry.section for entry in islice(entries_for(problem, target), _MOST_FAVOURITES // 2)] + near
    choices = dict.fromkeys(section.choice for section in sections if section.choice)
    timed = [
        times_of(section)
        for section in near
        if len(section.times) >= _FEWEST_TRIALS and unlikeness(section) <= 9
    ]
    return Experience([unspell(choice) for choice in choices][:_MOST_FAVOURITES], timed[:_MOST_PRIORS])
