"""Which config to try next. The same search serves live devices and recorded spaces."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from ..core.dtypes import HostArray
from ..database.records import unspell
from .surrogate import Features, Surrogate

Times: TypeAlias = Mapping[str, float | None]
"""By the configs' spellings. None is a failure."""

_AT_RANDOM = 8
"""Trials before there is a model, where nothing is known."""
_OPTIMISM, _OPTIMISM_WITH_PRIORS = 3.5, 1.0
"""Standard deviations added to a prediction."""
_EMPHASIS = 1.5
"""The power of relative speed that is modelled. Slow configs then all look alike, and so do failures."""
_PRIOR_WEIGHT = 0.03
"""Expected of the priors' speeds together, as features of the model."""
_PRIOR_SLOPE, _PRIOR_STIFFNESS = 0.25, 1.0
"""How speed here is expected to follow those features, and how many trials that belief is worth."""
_PATIENCE = 100
"""Trials after which a search with priors explores as widely as one without."""
_MOST_FAVOURITES = 4
_MOST_FITTED, _SHORTLIST, _RESCAN = 256, 2000, 4


class Search:
    """Bayesian optimisation over a pool of candidates, by the upper confidence bound."""

    def __init__(
        self,
        pool: Iterable[str],
        seed: int,
        *,
        first: Sequence[str] = (),
        priors: Sequence[Times] = (),
        around: Callable[[str], Iterable[str]] | None = None,
    ) -> None:
        """`first` are tried first, `priors` are other devices' or shapes' times, `around` grows the pool."""
        self._configs = list(dict.fromkeys([*first, *pool]))
        self._numbers = {config: number for number, config in enumerate(self._configs)}
        self._first, self._around, self._random = list(first), around, np.random.default_rng(seed)
        parsed = [unspell(config) for config in self._configs]
        self._features = Features(parsed)
        self._priors = [
            _Prior(times, self._features, self._random) for times in priors if any(times.values())
        ]
        self._x = self._described(self._configs, self._features(parsed))
        self._hints = slice(len(self._features.weights), None)
        """The columns that hold the priors' speeds."""
        weights = [_PRIOR_WEIGHT / len(self._priors) for _ in self._priors]
        self._model = Surrogate(np.append(self._features.weights, weights))
        self._first += self._favourites()
        self._times: dict[int, float] = {}
        self._asked: set[int] = set()
        self._shortlist, self._scanned_at, self._learned_at, self._grown = np.empty(0, int), 0, 0, set[int]()

    def ask(self) -> str | None:
        """None once every candidate has been asked for. Several may be out at once."""
        while self._first:
            if (number := self._numbers[self._first.pop(0)]) not in self._asked:
                return self._take(number)
        self._grow()
        free = np.setdiff1d(np.arange(len(self._configs)), list(self._asked))
        if not free.size:
            return None
        measured = sum(seconds < np.inf for seconds in self._times.values())
        if self._priors and measured < 3:  # among the best twentieth, and wider with each failure
            ranked = free[np.argsort(-self._x[free, self._hints].mean(axis=1), kind="stable")]
            reach = len(ranked) * min(20, 1 + len(self._times) - measured) // 20
            return self._take(self._random.choice(ranked[: reach + 1]))
        if not self._priors and (len(self._asked) < _AT_RANDOM or measured < 2):
            return self._take(self._random.choice(free))
        return self._take(self._most_promising(free))

    def tell(self, config: str, seconds: float | None) -> None:
        self._add([config])
        self._asked.add(self._numbers[config])
        self._times[self._numbers[config]] = np.inf if seconds is None else seconds

    def _take(self, number: int) -> str:
        self._asked.add(int(number))
        return self._configs[number]

    def _favourites(self) -> list[str]:
        """The priors' joint best, and each one's own, since this device may be like only one of them."""
        if not self._priors:
            return []
        hints = self._x[:, self._hints]
        best = dict.fromkeys([hints.mean(axis=1).argmax(), *hints.argmax(axis=0)])
        return [self._configs[number] for number in best][:_MOST_FAVOURITES]

    def _most_promising(self, free: HostArray) -> int:
        numbers, y = _fitted(self._times, self._random)
        x, model = self._x[numbers], self._model
        slopes = self._slopes(x[:, self._hints], y)
        y = y - x[:, self._hints] @ slopes
        model.learn(x, y, min(12, 4 * (len(self._times) - self._learned_at)))
        self._learned_at = len(self._times)
        model.condition(x, y)
        if pending := sorted(self._asked - self._times.keys()):  # taken to turn out as predicted
            model.condition(
                np.vstack([x, self._x[pending]]), np.append(y, model.predict(self._x[pending])[0])
            )

        def promise(candidates: HostArray) -> HostArray:
            mean, deviation = model.predict(self._x[candidates])
            bound: HostArray = mean + self._optimism * deviation + self._x[candidates, self._hints] @ slopes
            return bound

        self._shortlist = np.intersect1d(self._shortlist, free)
        if not self._shortlist.size or len(self._asked) >= self._scanned_at + _RESCAN:
            self._shortlist, self._scanned_at = (
                free[np.argsort(-promise(free))[:_SHORTLIST]],
                len(self._asked),
            )
        return int(self._shortlist[np.argmax(promise(self._shortlist))])

    @property
    def _optimism(self) -> float:
        """Priors are trusted at first. The longer a search goes on, the less they can have been worth."""
        doubt = min(1.0, len(self._times) / _PATIENCE) if self._priors else 1.0
        return _OPTIMISM_WITH_PRIORS + doubt * (_OPTIMISM - _OPTIMISM_WITH_PRIORS)

    @staticmethod
    def _slopes(hints: HostArray, y: HostArray) -> HostArray:
        """How speed here follows each prior's: at first all alike, and in time as the trials say."""
        count, hints = hints.shape[1], hints - hints.mean(axis=0)
        slopes: HostArray = np.linalg.solve(
            hints.T @ hints + _PRIOR_STIFFNESS * np.eye(count),
            hints.T @ (y - y.mean()) + _PRIOR_STIFFNESS * _PRIOR_SLOPE / max(1, count),
        )
        return np.maximum(slopes, 0)

    def _grow(self) -> None:
        """Add the neighbours of the best few."""
        best = sorted(self._times, key=self._times.__getitem__)[:3]
        if self._around and (fresh := [number for number in best if number not in self._grown]):
            self._grown.add(fresh[0])
            self._add(self._around(self._configs[fresh[0]]))
            self._scanned_at = -_RESCAN

    def _add(self, configs: Iterable[str]) -> None:
        if new := [config for config in dict.fromkeys(configs) if config not in self._numbers]:
            self._numbers |= {config: len(self._configs) + i for i, config in enumerate(new)}
            self._configs += new
            self._x = np.vstack(
                [self._x, self._described(new, self._features([unspell(each) for each in new]))]
            )

    def _described(self, configs: Sequence[str], features: HostArray) -> HostArray:
        """Each prior's relative speed is one more feature, in units of about a deviation."""
        speeds = [4 * prior.speeds(configs, features).astype(np.float32) for prior in self._priors]
        return np.column_stack([features, *speeds])


class _Prior:
    """Another run's relative speeds: as measured where it has them, and as modelled elsewhere."""

    def __init__(self, times: Times, features: Features, random: np.random.Generator) -> None:
        configs, seconds = list(times), [each or np.inf for each in times.values()]
        self._known = dict(zip(configs, (min(seconds) / np.array(seconds)) ** _EMPHASIS, strict=True))
        numbers, y = _fitted(dict(enumerate(seconds)), random)
        x, self._model = (
            features([unspell(configs[number]) for number in numbers]),
            Surrogate(features.weights),
        )
        self._model.learn(x, y, 10)
        self._model.condition(x, y)

    def speeds(self, configs: Sequence[str], features: HostArray) -> HostArray:
        speeds = np.array([self._known.get(config, np.nan) for config in configs])
        missing = np.isnan(speeds)
        mean, deviation = self._model.predict(features[missing])
        speeds[missing] = np.clip(mean - deviation, 0, 1)
        return speeds


def _fitted(times: Mapping[int, float], random: np.random.Generator) -> tuple[list[int], HostArray]:
    """The trials to fit a model to, and its targets. Of too many, the best and a sample of the rest."""
    numbers = sorted(times, key=times.__getitem__)
    if len(numbers) > _MOST_FITTED:
        half = _MOST_FITTED // 2
        numbers = numbers[:half] + random.choice(numbers[half:], half, replace=False).tolist()
    seconds = np.array([times[number] for number in numbers])
    return numbers, (seconds[0] / seconds) ** _EMPHASIS
