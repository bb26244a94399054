"""Tuning one problem: search, record, compare the finalists, check the winner."""

import math
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import islice
from time import monotonic
from typing import NamedTuple

from ..core.errors import DeviceError
from ..database import Section, Store, Trial, levels, look_up
from ..database.records import MEASURED, spell, unspell
from ..kernels.family import Setting, Settings
from .errands import Job
from .experience import experience
from .search import Search
from .space import Space
from .station import Crew

_MARGIN = 0.99
"""A winner must take less than this share of the incumbent's time. The rest is noise."""
_FINALISTS = 4
_SEARCH_SHARE = 0.85
"""Of the budget. The rest is for the finalists."""


class Attempt(NamedTuple):
    """One trial, as the caller sees it."""

    config: dict[str, Setting]
    seconds: float | None
    status: str
    detail: str


@dataclass(frozen=True)
class Tuning:
    config: dict[str, Setting]
    """The winner, which later calls use."""
    seconds: float
    default_seconds: float
    """One call with the winner, and with the config that was in use, timed in turns."""
    trials: tuple[Attempt, ...]
    """Those of this run."""
    resumed: int
    """How many more were known from earlier runs."""

    def __repr__(self) -> str:
        gain = self.default_seconds / self.seconds
        return f"<Tuning: {gain:.2f}x in {len(self.trials)} trials, {self.config}>"


@dataclass(frozen=True)
class Options:
    budget: float
    seed: int = 0
    exhaustive: bool = False
    fixed: Settings | None = None
    progress: Callable[[Attempt, float], object] | None = None
    """Hears of each trial, and of the best time so far."""

    def __post_init__(self) -> None:
        if not (self.budget > 0 and (self.exhaustive or self.budget < math.inf)):
            raise ValueError(f"budget must be a positive number of seconds, not {self.budget}")
        if self.seed < 0:
            raise ValueError(f"seed must not be negative, as {self.seed} is")


class Session:
    def __init__(self, job: Job, crew: Crew, store: Store, options: Options) -> None:
        self._job, self._crew, self._store, self._options = job, crew, store, options
        self._start, problem, target = monotonic(), job.problem, crew.target
        self._space = Space(problem, target.limits, options.fixed or {}, options.seed)
        in_use = look_up(problem, target).config.settings
        self._default = self._space.legal(in_use) or self._space.legal({}) or spell(in_use)
        variant = "reads the output" * any(job.scalars[1:])
        self._section = store.stored(
            Section(target.identity, problem.key, MEASURED, target.driver, problem.version, variant)
        )
        self._tried: list[str] = []

    def run(self) -> Tuning:
        section, resumed = self._section, len(self._section.trials)
        self._search()
        winner, times = self._decide()
        section.winner, section.choice, section.seconds = winner, winner, times[winner]
        with self._store.transaction():
            self._store.put_winner(section)
            levels.refresh(self._store, [section.key])
        trials = tuple(Attempt(unspell(config), *section.trials[config]) for config in self._tried)
        return Tuning(
            self._job.problem.configure(self._crew.target.limits, unspell(winner)).settings,
            times[winner],
            times.get(self._default, math.inf),
            trials,
            resumed,
        )

    def _search(self) -> None:
        deadline, trials = self._start + _SEARCH_SHARE * self._options.budget, self._section.trials
        running: dict[Future[Trial], str] = {}
        try:
            if self._default not in trials:  # under way while the space is sampled
                running[self._crew.start(self._job, self._default, math.inf)] = self._default
            ask, tell = self._strategy(deadline)
            while True:
                while len(running) < self._crew.width and monotonic() < deadline and (config := ask()):
                    if config not in trials and config not in running.values():
                        running[self._crew.start(self._job, config, self._best)] = config
                if not running or (monotonic() >= deadline and self._default in trials):
                    return
                # However short the budget, there must be a first result.
                patience = min(max(0, deadline - monotonic()), 3600) if self._default in trials else None
                for future in wait(running, patience, FIRST_COMPLETED).done:
                    config = running.pop(future)
                    self._record(config, future.result())
                    tell(config, trials[config].seconds)
        finally:
            self._crew.abandon(list(running))

    def _strategy(
        self, deadline: float
    ) -> tuple[Callable[[], str | None], Callable[[str, float | None], None]]:
        """How to get the next config, and how to tell of a result."""
        if self._options.exhaustive:
            every = self._space.every(deadline)
            return lambda: next(every, None), lambda config, seconds: None
        known = experience(self._job.problem, self._crew.target, self._section)
        first = [
            self._default,
            self._space.legal({}),
            *map(
                self._space.legal,
                [*known.favourites, *self._job.problem.suggestions(self._crew.target.limits)],
            ),
        ]
        pool = self._space.sample(monotonic() + min(1.0, self._options.budget / 20))
        search = Search(
            pool,
            self._options.seed,
            first=list(filter(None, first)),
            priors=known.times,
            around=self._space.around,
        )
        for config in filter(self._is_allowed, self._section.trials):
            search.tell(config, self._section.trials[config].seconds)
        return search.ask, search.tell

    def _is_allowed(self, config: str) -> bool:
        return self._space.legal(unspell(config)) == config

    @property
    def _best(self) -> float:
        return min(self._section.times.values(), default=math.inf)

    def _record(self, config: str, trial: Trial) -> None:
        self._section.trials[config] = trial
        self._store.put_trials(self._section, [config])
        if config not in self._tried:
            self._tried.append(config)
        if self._options.progress:
            self._options.progress(Attempt(unspell(config), *trial), self._best)

    def _decide(self) -> tuple[str, dict[str, float]]:
        """Time the best few in turns with the incumbent, and take the first that passes every check."""
        section = self._section
        while finalists := list(
            islice(filter(self._is_allowed, sorted(section.times, key=section.times.__getitem__)), _FINALISTS)
        ):
            # With some parameters held fixed, an earlier winner outside them still defends its place.
            incumbents = [
                config for config in dict.fromkeys((self._default, section.choice)) if config in section.times
            ]
            times = self._crew.compare(self._job, list(dict.fromkeys(incumbents + finalists)))
            for config in sorted(
                times, key=lambda config: times[config] * (_MARGIN if config in incumbents else 1)
            ):
                if config == section.choice or (fault := self._crew.examine(self._job, config)) is None:
                    return config, times
                self._record(config, Trial(None, "wrong", fault))
        reason = section.trials[self._default]
        raise DeviceError(
            f"no config gave the right result; the default one: {reason.status}, {reason.detail}"
        )
