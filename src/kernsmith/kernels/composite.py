"""Problems that only string others together. It is those others that are tuned."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ..core.dtypes import HostArray
from ..core.layout import Layout
from ..core.limits import Limits
from .family import Arena, C, Config, Judge, Key, Problem, Setting, Settings


class Composite(Problem[C]):
    family = "composite"
    version = 1
    tunable = False
    tunes_passes = True

    @property
    def key(self) -> Key:
        return Key(self.family, "", "", "", ())

    def propose(self, limits: Limits, given: Settings) -> C:
        return Config().updated(given)  # type: ignore[return-value]

    def constrain(self, config: C, limits: Limits) -> None:
        pass

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        return {}

    def relatives(self) -> Iterator[Self]:
        return iter(())

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        raise TypeError("only its parts are judged")


@dataclass(frozen=True)
class Chain(Composite[Config]):
    """Problems on disjoint parts of the same arrays."""

    parts: tuple[Problem[Any], ...]

    @property
    def flops(self) -> float:
        return sum(part.flops for part in self.parts)

    @property
    def traffic(self) -> int:
        return sum(part.traffic for part in self.parts)

    def lower(self, config: Config, limits: Limits, arena: Arena) -> Iterator[Problem[Any]]:
        yield from self.parts

    def in_place(self, read: int, written: int) -> bool:
        return all(part.in_place(read, written) for part in self.parts)

    def overwriting(self) -> "Chain":
        return replace(self, parts=tuple(part.overwriting() for part in self.parts))
