"""A problem's legal configs, spelled as the database spells them."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from time import monotonic
from typing import Any, TypeAlias

from ..core.errors import ConfigError
from ..core.limits import Limits
from ..database.records import spell, unspell
from ..kernels.family import Problem, Setting, Settings

_MOST_DRAWS = 6000

Values: TypeAlias = Mapping[str, Sequence[Setting]]


def _choice(space: Values) -> dict[str, Setting]:
    """The setting that selects a space's kernel."""
    return {"ENGINE": space["ENGINE"][0]} if "ENGINE" in space else {}


def _space_of(settings: Settings, spaces: Sequence[Values]) -> Values:
    return next((space for space in spaces if _choice(space).items() <= settings.items()), spaces[0])


class Space:
    """With the `fixed` parameters held to their values."""

    def __init__(self, problem: Problem[Any], limits: Limits, fixed: Settings, seed: int) -> None:
        self._problem, self._limits, self._random = problem, limits, random.Random(seed)
        settings = problem.configure(limits, fixed).settings
        self._fixed = {name.upper(): settings[name.upper()] for name in fixed if name.upper() in settings}
        spaces = problem.spaces(limits)
        if fixed:  # they belong to one kernel
            self._fixed |= _choice(own := _space_of(settings, spaces))
            spaces = [own]
        self._spaces = [
            {name: each for name, each in space.items() if name not in self._fixed} for space in spaces
        ]

    def legal(self, settings: Mapping[str, Any]) -> str | None:
        """The whole config that some settings lead to. The family suits the others to them."""
        try:
            return spell(self._problem.configure(self._limits, {**settings, **self._fixed}).settings)
        except ConfigError:
            return None

    def every(self, deadline: float) -> Iterator[str]:
        for space in self._spaces:
            for values in product(*space.values()):
                if monotonic() > deadline:
                    return
                if config := self.legal(dict(zip(space, values, strict=True))):
                    yield config

    def sample(self, deadline: float) -> list[str]:
        """All of a small space. Of a large one, draws that set only some parameters, so most are sensible."""
        if sum(prod(map(len, space.values())) for space in self._spaces) <= _MOST_DRAWS // 4:
            return list(self.every(float("inf")))
        found = []
        for draw in range(_MOST_DRAWS):
            if draw > 200 and monotonic() > deadline:
                break
            share, space = (
                self._random.uniform(0.15, 0.7),
                self._spaces[draw % 2 and draw // 2 % len(self._spaces)],
            )
            drawn = {
                name: self._random.choice(each)
                for name, each in space.items()
                if self._random.random() < share
            }
            found.append(self.legal(_choice(space) | drawn))
        return list(filter(None, found))

    def around(self, config: str) -> list[str]:
        """Every change of one parameter, and some of two or three, with all or some of the rest kept."""
        settings, draw = unspell(config), self._random
        space = _space_of(settings, self._spaces)
        changes = [
            {name: value}
            for name, each in space.items()
            for value in draw.sample(list(each), min(len(each), 24))
        ]
        changes += [
            dict(pair for change in draw.choices(changes, k=draw.choice((2, 3))) for pair in change.items())
            for _ in changes * 2
        ]
        found = [self.legal(settings | change) for change in changes]
        for change, whole in zip(changes, found.copy(), strict=True):
            if whole is None:
                found.append(
                    self.legal(
                        _choice(space)
                        | {name: value for name, value in settings.items() if draw.random() < 0.6}
                        | change
                    )
                )
        return list(filter(None, found))
