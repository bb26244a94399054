"""One problem's check and race."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, cached_property, partial

from ..arrays import empty
from ..core.dtypes import arithmetic, float32, real_part
from ..kernels.family import Setting
from ..kernels.gemm.model import peak_speedup
from ..runtime import current_queue, race
from .blas_peers import blas_peers
from .case import Case, Stock
from .ceilings import copiers, flops_ceiling
from .peers import peers_of
from .placed_case import PlacedCase
from .routine_case import RoutineCase
from .routines import ROUTINES
from .spec import Spec
from .suites import array_bytes

_PEER_ERROR = 1000
"""Times the error allowed to kernsmith, beyond which a peer is taken to have computed something else."""


@dataclass(frozen=True)
class Result:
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


class Bench:
    """Measures on the device that is current when it is made."""

    def __init__(self, rounds: int = 7) -> None:
        self._queue, self._stock, self._rounds = current_queue(), Stock(), rounds
        self.device = self._queue.context.device
        self._flops_ceiling = cache(partial(flops_ceiling, self._queue))

    @cached_property
    def bandwidth(self) -> float:
        """Bytes a second, read plus written, of the best large copy."""
        _, source = self._stock.take(0, (array_bytes(self.device) // 4,), float32)
        times = race(self._queue, copiers(self._queue, source, empty(source.shape, float32)))
        return 2 * source.nbytes / min(times.values())

    def peak(self, spec: Spec) -> float:
        """Operations a second of the fastest units that could do this problem."""
        accuracy = spec.options.get("precision", "highest")
        speedup = peak_speedup(spec.dtype, accuracy, self.device.limits) if _multiplies(spec) else 1
        return self._flops_ceiling(real_part(arithmetic(spec.dtype))) * speedup

    def measure(self, spec: Spec, without: Collection[str] = ()) -> Result:
        """Beside every peer but those named."""
        routine = ROUTINES.get(spec.op)
        case = (
            RoutineCase(spec) if routine else PlacedCase(spec) if spec.placement else Case(spec, self._stock)
        )
        peers_found = blas_peers(case) if isinstance(case, RoutineCase) else peers_of(case)
        error, rivals, failed = case.error(case.run), {}, {}
        for name, run in () if spec.placement else peers_found:
            if name in without:
                continue
            try:
                if case.error(run) <= _PEER_ERROR:
                    rivals[name] = run
                else:
                    failed[name] = "wrong result"
            except RuntimeError as failure:
                failed[name] = str(failure)
        times = race(
            self._queue, {"": case.run, **rivals}, rounds=3 if self.device.limits.is_cpu else self._rounds
        )
        seconds, problem = times.pop(""), case.plan._binding.problem
        assert problem is not None
        unit, work, ceiling = "GB/s", float(problem.traffic), self.bandwidth
        if _multiplies(spec):
            unit, work, ceiling = (
                "GFLOP/s",
                problem.flops,
                min(self.peak(spec), ceiling * problem.flops / problem.traffic),
            )
        peers = {name: work / time / 1e9 for name, time in times.items()}
        speed = work / seconds / 1e9
        rates = unit, speed, ceiling / 1e9, peers
        return Result(
            str(spec),
            error <= 1,
            error,
            seconds,
            *rates,
            failed,
            case.plan.config,
            problem.flops,
            problem.traffic,
        )


def _multiplies(spec: Spec) -> bool:
    """Whether it is a matrix product of some kind."""
    return spec.family == "gemm" or (spec.op in ROUTINES and ROUTINES[spec.op].computes)
