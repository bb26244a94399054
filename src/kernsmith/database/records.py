"""What the database holds."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core.errors import ConfigError
from ..kernels import FAMILIES
from ..kernels.family import Key
from .identity import Identity

MEASURED = "kernsmith"
"""The origin of timings of kernsmith's own kernels."""
IMPORTED = ("clblast", "clblast-table", "kernel-tuner")
DEFAULT_OF_MEASURED, DEFAULT_OF_IMPORTED = "default", "imported-default"
COMPUTED = (DEFAULT_OF_MEASURED, DEFAULT_OF_IMPORTED)
PENALISED = "clblast:gemm_routine"
"""The family whose times are penalties, of which 0 is the best."""
STATUSES = ("ok", "wrong", "hung", "crashed", "failed")

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def spell(config: Mapping[str, Any]) -> str:
    """The one text by which a config is known."""
    return _encode(config)


def unspell(text: str) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in json.loads(text).items()
    }


class Trial(NamedTuple):
    seconds: float | None
    """None if it failed, or comes from a table of winners."""
    status: str = "ok"
    detail: str = ""


@dataclass
class Section:
    """Timings that can be compared: of one problem, on one device, with one driver and generator."""

    device: Identity
    key: Key
    origin: str
    driver: str = ""
    generator: int = 0
    variant: str = ""
    """Whatever else tells imported runs apart."""
    details: dict[str, Any] = field(default_factory=dict)
    winner: str | None = None
    """The best config. One that kernsmith measured is set only once it has passed every check."""
    choice: str | None = None
    """The best one that kernsmith can run, and its time."""
    seconds: float | None = None
    trials: dict[str, Trial] = field(default_factory=dict)
    id: int = 0

    @property
    def is_imported(self) -> bool:
        return self.origin not in (MEASURED, DEFAULT_OF_MEASURED)

    @property
    def times(self) -> dict[str, float]:
        return {config: trial.seconds for config, trial in self.trials.items() if trial.seconds is not None}

    def add(self, config: str, trial: Trial) -> None:
        """Of two results for one config the faster stays, unless either was wrong."""
        old = self.trials.get(config)
        if old is None or trial.status == "wrong" or (old.status != "wrong" and _rank(trial) < _rank(old)):
            self.trials[config] = trial

    def crown(self) -> None:
        """Find the winner and the choice among imported trials. Of those without times, the last wins."""
        ranked = [config for _, config in sorted((seconds, config) for config, seconds in self.times.items())]
        ranked = ranked or [config for config, trial in reversed(self.trials.items()) if trial.status == "ok"]
        self.winner = next(iter(ranked), None)
        self.choice = next((config for config in ranked if not obstacle(self.key.family, config)), None)
        self.seconds = self.trials[self.choice].seconds if self.choice else None

    def contest(self, rival: "Section") -> None:
        """Keep the faster of two checked winners, unless its trial here says that it is wrong."""
        contenders = [self] if rival.choice == self.choice else [self, rival]
        times = self.times
        best = min(
            (each for each in contenders if each.choice in times),
            key=lambda each: each.seconds or 0,
            default=None,
        )
        self.winner, self.seconds = (best.choice, best.seconds) if best else (None, None)
        self.choice = self.winner


def obstacle(family: str, config: str) -> str | None:
    """Why no device could run a config, if that is so."""
    if family not in FAMILIES:
        return "kernsmith has no such kernel"
    try:
        FAMILIES[family].vet(unspell(config))
    except ConfigError as error:
        return str(error)
    return None


def _rank(trial: Trial) -> float:
    return float("inf") if trial.seconds is None else trial.seconds
