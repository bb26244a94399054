"""What a test measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf, nan

from .transfers import Place, Transfer


@dataclass
class Times:
    """The seconds that moving `nbytes` took, over the timed runs."""

    nbytes: int
    samples: list[float] | None
    """Each of them, if they are kept."""
    count: int = 0
    total: float = 0.0
    least: float = inf
    most: float = 0.0

    def add(self, seconds: float) -> None:
        self.count, self.total = self.count + 1, self.total + seconds
        self.least, self.most = min(self.least, seconds), max(self.most, seconds)
        if self.samples is not None:
            self.samples.append(seconds)

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def speed(self) -> float:
        return self.speed_at(self.mean)

    def speed_at(self, seconds: float) -> float:
        """In GB/s. A clock too coarse to have ticked gives no figure."""
        return self.nbytes / seconds / 1e9 if seconds > 0 else nan


@dataclass
class Result:
    transfers: Sequence[Transfer]
    each: list[Times]
    executors: dict[Place, Times]
    """From the start of an executor's first transfer to the end of its last."""
    total: Times
    """By the host's clock, with launching and waiting."""
    search: dict[int, float] = field(default_factory=dict)
    """The total GB/s at each number of sub-executors, if those were searched."""
