"""What the benchmark finds."""

from dataclasses import dataclass, field

from ..kernels.family import Setting


@dataclass(frozen=True)
class Result:
    """Of a plan on ks.Arrays."""

    problem: str
    correct: bool
    error: float
    """As a share of the error allowed."""
    seconds: float
    unit: str
    speed: float
    ceiling: float
    peers: dict[str, float]
    """The speed of each, in the same unit."""
    failed_peers: dict[str, str]
    config: dict[str, Setting]
    flops: float
    traffic: int
    """In bytes."""

    @property
    def ratio(self) -> float | None:
        """To the fastest peer."""
        return self.speed / max(self.peers.values()) if self.peers else None


@dataclass(frozen=True)
class Way:
    """One way to call kernsmith, against the peers that it is fair to race."""

    interface: str
    form: str
    """"function" or "plan"."""
    on_host: bool
    """Whether its arrays are."""
    error: float
    seconds: float
    peer: str | None
    """The fastest."""
    ratio: float | None
    vendor: str | None
    """The fastest route to the vendor's library."""
    vendor_ratio: float | None

    @property
    def correct(self) -> bool:
        return self.error <= 1


@dataclass(frozen=True)
class Survey:
    """A problem, called in every way."""

    problem: str
    kind: str
    """Of operation."""
    nbytes: int
    """Of its largest array."""
    result: Result | None = None
    ways: list[Way] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """What kernsmith raised, and in which call."""

    @property
    def correct(self) -> bool:
        return not self.failures and all(way.correct for way in self.ways)
