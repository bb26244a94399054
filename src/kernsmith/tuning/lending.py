"""What runs in a Dask worker: the station that it lends to a run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ..core.cache import generator_version
from ..database import Target
from ..runtime import current_queue
from .station import Station

T = TypeVar("T")

IDLE_SECONDS = 60.0
"""After so long without a call, a station is closed: its client may have been killed."""


@dataclass(frozen=True)
class Offer:
    target: Target
    generator: bytes


@dataclass
class _Loan:
    station: Station
    started: int = 0
    finished: int = 0
    """Counts of calls."""
    timer: threading.Timer | None = None


_loans: dict[tuple[str, str], _Loan] = {}
"""By the run and the worker's address: in a threaded cluster, workers share this module."""
_lock = threading.Lock()


def describe() -> Offer:
    return Offer(Target.of(current_queue().context.device), generator_version())


def on_station(run: str, method: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    from distributed import get_worker

    with _lock:
        if (key := (run, get_worker().address)) not in _loans:
            _loans[key] = _Loan(Station(current_queue().context.device))
        loan = _loans[key]
        loan.started += 1
    try:
        return method(loan.station, *arguments)
    finally:
        with _lock:
            loan.finished += 1
            if loan.timer:
                loan.timer.cancel()
            loan.timer = threading.Timer(IDLE_SECONDS, _expire, (key, loan.finished))
            loan.timer.daemon = True
            loan.timer.start()


def abandon(run: str) -> None:
    with _lock:
        stations = [loan.station for key, loan in _loans.items() if key[0] == run]
    for station in stations:
        station.abandon()


def close(run: str) -> None:
    with _lock:
        for key in [key for key in _loans if key[0] == run]:
            _loans.pop(key).station.__exit__()


def _expire(key: tuple[str, str], calls: int) -> None:
    with _lock:
        if key in _loans and _loans[key].started == calls:
            _loans.pop(key).station.__exit__()
