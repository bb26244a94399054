"""One problem's check and race."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property, partial
from time import sleep

from ..arrays import empty
from ..core.dtypes import arithmetic, float32, real_part
from ..kernels.gemm.model import peak_speedup
from ..runtime import current_queue, race
from ..runtime.timing import SETTLE_SECONDS
from .case import Case, Entrant
from .ceilings import copiers, flops_ceiling
from .interfaces import ON_HOST, allocates, call_through, interfaces_of, round_trip
from .peers import peers_of
from .results import Result, Survey, Way
from .routines import ROUTINES
from .spec import Spec
from .stock import Stock
from .suites import array_bytes
from .wide import kind_of_operation

_FORMS = {"function": True, "plan": False}
"""Whether each is a plain call."""
_CLOSER_LOOK = 21
"""Rounds of a second race, whose times stand. The worst of many short races is mostly the host's noise."""


class Bench:
    """Measures on the device that is current when it is made."""

    def __init__(self, rounds: int = 7) -> None:
        self._queue, self._stock = current_queue(), Stock()
        self.device = self._queue.context.device
        self._rounds = 3 if self.device.limits.is_cpu else rounds
        self._flops_ceiling = cache(partial(flops_ceiling, self._queue))

    @cached_property
    def bandwidth(self) -> float:
        """Bytes a second, read plus written, of the best large copy."""
        source = self._stock.take(0, array_bytes(self.device) // 4, float32, tiled=True).device
        times = race(self._queue, copiers(self._queue, source, empty(source.shape, float32)))
        return 2 * source.nbytes / min(times.values())

    def peak(self, spec: Spec) -> float:
        """Operations a second of the fastest units that could do this problem."""
        accuracy = spec.options.get("precision", "highest")
        speedup = peak_speedup(spec.dtype, accuracy, self.device.limits) if _multiplies(spec) else 1
        return self._flops_ceiling(real_part(arithmetic(spec.dtype))) * speedup

    def measure(self, spec: Spec, without: Collection[str] = ()) -> Result:
        """A plan on ks.Arrays, beside the best form of every peer but those named."""
        case = Case(spec, self._stock)
        error, (peers, failed) = case.error(case.run), peers_of(case, False, without)
        rivals = {"": case.run.call, **{each.name: each.call for each in peers}}
        times = race(self._queue, rivals, rounds=self._rounds)
        return self._result(case, error, times.pop(""), times, failed)

    def survey(self, spec: Spec, without: Collection[str] = ()) -> Survey:
        """Through every library's arrays, as a function and as a plan. What fails is reported, not raised."""
        about = str(spec), kind_of_operation(spec), max(each.nbytes for each, *_ in spec.operands.values())
        try:
            return Survey(*about, *self._survey(Case(spec, self._stock), without))
        except Exception as failure:
            return Survey(*about, failures={"the problem": _described(failure)})

    def _survey(self, case: Case, without: Collection[str]) -> tuple[Result, list[Way], dict[str, str]]:
        error, errors, failures = case.error(case.run), {}, {}
        rivals: dict[object, Callable[[], object]] = {}
        for interface, convert in interfaces_of(case).items():
            for form, plain in _FORMS.items():
                try:
                    entrant = call_through(case, interface, convert, plain)
                    errors[interface, form], rivals[interface, form] = case.error(entrant), entrant.call
                except Exception as failure:
                    failures[f"{interface}, {form}"] = _described(failure)
        peers, failed = peers_of(case, True, without)
        rivals |= {each.name: each.call for each in peers if not each.on_host}
        trips = {plain: ("trip", plain and allocates(case)) for plain in _FORMS.values()}
        if peers and not self.device.limits.is_cpu and ("NumPy", "plan") in rivals:
            try:
                rivals |= {key: round_trip(case, key[1]) for key in set(trips.values())}
            except Exception as failure:
                failed["the round trip"] = _described(failure)
        on_host = {each.name: each.call for each in peers if each.on_host}
        for rounds in (self._rounds, _CLOSER_LOOK):
            # The host's libraries leave threads spinning, so they run last.
            times = race(self._queue, rivals, rounds=rounds, foreign=False)
            times.update(race(self._queue, on_host, rounds=self._rounds, foreign=False).items())
            ways = [self._way(*key, found, peers, times, trips) for key, found in errors.items()]
            if self.device.limits.is_cpu or not any(map(_loses, ways)):
                break
            sleep(SETTLE_SECONDS * bool(on_host))
        peer_times = {each.name: times[each.name] for each in peers}
        return self._result(case, error, times["ks.Array", "plan"], peer_times, failed), ways, failures

    def _way(
        self,
        interface: str,
        form: str,
        error: float,
        peers: Sequence[Entrant],
        times: Mapping[object, float],
        trips: Mapping[bool, object],
    ) -> Way:
        seconds, fair, trip = times[interface, form], peers, 0.0
        if interface in ON_HOST and self.device.limits.is_cpu:
            fair = [each for each in peers if each.on_host]
        elif interface in ON_HOST:
            trip = times.get(trips[_FORMS[form]], 0.0)
            fair = peers if trip else []
        fair = _plain_ones(fair) if _FORMS[form] else fair
        ratios = {each.name: (times[each.name] + trip) / seconds for each in fair}
        vendors = {each.name: ratios[each.name] for each in fair if each.vendor}
        return Way(interface, form, interface in ON_HOST, error, seconds, *_least(ratios), *_least(vendors))

    def _result(
        self, case: Case, error: float, seconds: float, times: Mapping[str, float], failed: dict[str, str]
    ) -> Result:
        spec, flops, traffic = case.spec, case.problem.flops, case.problem.traffic
        unit, work, ceiling = "GB/s", float(traffic), self.bandwidth
        if _multiplies(spec):
            unit, work, ceiling = "GFLOP/s", flops, min(self.peak(spec), ceiling * flops / traffic)
        peers = {name: work / time / 1e9 for name, time in times.items()}
        rates = unit, work / seconds / 1e9, ceiling / 1e9, peers
        return Result(str(spec), error <= 1, error, seconds, *rates, failed, case.plan.config, flops, traffic)


def _multiplies(spec: Spec) -> bool:
    """Whether it is a matrix product of some kind."""
    return spec.family == "gemm" or (spec.op in ROUTINES and ROUTINES[spec.op].computes)


def _loses(way: Way) -> bool:
    return way.ratio is not None and way.ratio < (1 if way.on_host else 0.8)


def _plain_ones(peers: Sequence[Entrant]) -> list[Entrant]:
    """The plain functions, with the vendor's best forms if none of them reaches its library."""
    plain = [each for each in peers if each.plain]
    if any(each.vendor for each in plain):
        return plain
    return plain + [each for each in peers if each.vendor] if plain else list(peers)


def _least(ratios: Mapping[str, float]) -> tuple[str | None, float | None]:
    return min(ratios.items(), key=lambda pair: pair[1], default=(None, None))


def _described(failure: Exception) -> str:
    return f"{type(failure).__name__}: {failure}"
