"""Tuning one problem: search, record, compare the finalists, check the winner."""

import math
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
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
    passes: tuple["Tuning", ...] = ()
    """Those of a transform's passes, which were tuned first."""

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
        self._default = spell(look_up(problem, target).config.settings)
        """The config in use. It defends its place even if it lies outside the fixed parameters."""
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
        running: dict[Future[Trial | None], str] = {}
        # Under way while the space is sampled. Calls rely on the default, so after a mishap it is tried anew.
        if self._default not in trials or trials[self._default].status not in ("ok", "wrong"):
            running[self._crew.start(self._job, self._default, self._best)] = self._default
        ask, tell = self._strategy(deadline)
        while True:
            while len(running) < self._crew.width and monotonic() < deadline and (config := ask()):
                if config not in trials and config not in running.values():
                    running[self._crew.start(self._job, config, self._best)] = config
            # However short the budget, the default gets its trial.
            patience = None if self._default in running.values() else min(deadline - monotonic(), 3600)
            if not running or (patience is not None and patience <= 0):
                break
            for future in wait(running, patience, FIRST_COMPLETED).done:
                config = running.pop(future)
                if (trial := future.result()) is not None:
                    self._record(config, trial)
                    tell(config, trial.seconds)
        if running:
            self._crew.abandon()
        for future in as_completed(running):
            if (trial := future.result()) is not None:
                self._record(running[future], trial)

    def _strategy(
        self, deadline: float
    ) -> tuple[Callable[[], str | None], Callable[[str, float | None], None]]:
        """How to get the next config, and how to tell of a result."""
        if self._options.exhaustive:
            every = self._space.every(deadline)
            return lambda: next(every, None), lambda config, seconds: None
        known = experience(self._job.problem, self._crew.target, self._section)
        first = [
            self._space.legal(unspell(self._default)),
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

        def tell(config: str, seconds: float | None) -> None:
            if self._is_allowed(config):
                search.tell(config, seconds)

        for config, trial in self._section.trials.items():
            tell(config, trial.seconds)
        return search.ask, tell

    def _is_allowed(self, config: str) -> bool:
        return self._space.legal(unspell(config)) == config

    @property
    def _best(self) -> float:
        return min(self._section.times.values(), default=math.inf)

    def _record(self, config: str, trial: Trial) -> None:
        section = self._section
        section.trials[config] = trial
        with self._store.transaction():
            self._store.put_trials(section, [config])
            if config == section.choice and trial.status != "ok":
                section.winner = section.choice = section.seconds = None
                self._store.put_winner(section)
        if config not in self._tried:
            self._tried.append(config)
        if self._options.progress:
            self._options.progress(Attempt(unspell(config), *trial), self._best)

    def _decide(self) -> tuple[str, dict[str, float]]:
        """Time the best few in turns with the incumbent, until the fastest passes every check."""
        section = self._section
        while True:
            ranked = sorted(section.times, key=section.times.__getitem__)
            incumbents = [each for each in dict.fromkeys((self._default, section.choice)) if each in ranked]
            finalists = list(
                dict.fromkeys([*incumbents, *islice(filter(self._is_allowed, ranked), _FINALISTS)])
            )
            if not finalists:
                reason = section.trials[self._default]
                raise DeviceError(
                    f"no config gave the right result; the default one: {reason.status}, {reason.detail}"
                )
            if not (times := self._compare(finalists)):
                continue
            winner = _fastest(times, incumbents)
            if incumbents and winner not in incumbents:  # the best of several may only have been lucky
                if not (times := self._compare([*incumbents, winner])):
                    continue
                winner = _fastest(times, incumbents)
            if winner == section.choice or not (fault := self._crew.examine(self._job, winner, self._best)):
                return winner, times
            self._record(winner, fault)

    def _compare(self, configs: list[str]) -> dict[str, float] | None:
        """None if that fails, and then at least one of them is logged as the cause."""
        if isinstance(outcome := self._crew.compare(self._job, configs, self._best), dict):
            return outcome
        for config in configs:
            if isinstance(alone := self._crew.compare(self._job, [config], self._best), Trial):
                self._record(config, alone)
                return None
        if isinstance(outcome := self._crew.compare(self._job, configs, self._best), dict):
            return outcome
        self._record(configs[-1], outcome)  # they fail only together, and incumbents come first
        return None


def _fastest(times: dict[str, float], incumbents: list[str]) -> str:
    return min(times, key=lambda config: times[config] * (_MARGIN if config in incumbents else 1))
