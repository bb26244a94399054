"""The wide suite's ratios, summed up."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from .results import Survey, Way

ON_DEVICE = "all on the device"


@dataclass(frozen=True)
class Spread:
    count: int
    mean: float
    """Geometric."""
    worst: float
    where: str

    @staticmethod
    def of(pairs: Sequence[tuple[Survey, Way]], ratio: Callable[[Way], float | None]) -> "Spread | None":
        rated = [(value, survey, way) for survey, way in pairs if (value := ratio(way))]
        if not rated:
            return None
        worst, survey, way = min(rated, key=lambda each: each[0])
        where = f"{survey.problem} ({way.interface}, {way.form})"
        return Spread(len(rated), geometric_mean(value for value, _, _ in rated), worst, where)


@dataclass(frozen=True)
class Group:
    name: str
    peer: Spread | None
    """Against the fastest."""
    vendor: Spread | None


def worst_first(surveys: Sequence[Survey]) -> list[tuple[Survey, Way]]:
    """Wrong results, then by the ratio to the fastest peer, and last those without a peer."""
    pairs = [(survey, way) for survey in surveys for way in survey.ways]
    return sorted(pairs, key=lambda pair: (pair[1].correct, pair[1].ratio is None, pair[1].ratio))


def groups(surveys: Sequence[Survey]) -> list[Group]:
    """Each interface and form, then each kind of operation and all of them on the device, then the host's."""
    pairs = [(survey, way) for survey in surveys for way in survey.ways if way.correct]
    resident = [pair for pair in pairs if not pair[1].on_host]

    def members() -> Iterator[tuple[str, list[tuple[Survey, Way]]]]:
        for key in dict.fromkeys((way.interface, way.form) for _, way in (*resident, *pairs)):
            yield ", ".join(key), [pair for pair in pairs if (pair[1].interface, pair[1].form) == key]
        for kind in sorted({survey.kind for survey in surveys}):
            yield f"{kind}, on the device", [pair for pair in resident if pair[0].kind == kind]
        yield ON_DEVICE, resident
        yield "all on the host", [pair for pair in pairs if pair[1].on_host]

    return [
        Group(name, Spread.of(each, lambda way: way.ratio), Spread.of(each, lambda way: way.vendor_ratio))
        for name, each in members()
    ]
