"""The search on a recorded space, with no device."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..database import Section, Trial
from ..database.formats import read_path
from ..database.records import unspell
from .search import Search, Times


def recorded(path: Path, warn: Callable[[str], object] = lambda text: None) -> list[Section]:
    """The timed runs in a file or folder. Those of one device and problem are one run."""
    runs: dict[tuple[Any, ...], Section] = {}
    for reading in read_path(path):
        if reading.error:
            raise ValueError(f"{reading.name}: {reading.error}")
        for cause in reading.refused:
            warn(f"{reading.name}: refused: {cause}")
        for section in reading.sections:
            run = runs.setdefault((section.device, section.key, section.variant), section)
            for config, trial in section.trials.items() if run is not section else ():
                run.add(config, trial)
    # A table of winners has neither times nor failures.
    timed = [run for run in runs.values() if any(each != Trial(None) for each in run.trials.values())]
    if not timed:
        raise ValueError(f"{path} holds no timings")
    return timed


def times_of(section: Section) -> Times:
    return {config: trial.seconds for config, trial in section.trials.items()}


def replay(space: Times, priors: Sequence[Times], seed: int, exhaustive: bool = False) -> Iterator[str]:
    """The configs in the order that the search tries them. It learns a time only by trying its config."""
    if exhaustive:
        yield from space
        return
    search = Search(sorted(space), seed, priors=priors)
    while (config := search.ask()) is not None:
        yield config
        search.tell(config, space[config])


def as_recorded(section: Section, config: str) -> dict[str, Any]:
    """With the parameters that the file repeats in every record."""
    constants: dict[str, Any] = section.details.get("constants", {})
    return constants | unspell(config)
