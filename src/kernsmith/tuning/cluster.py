"""Trials on the devices of a Dask cluster. Each worker lends the device that is its own default."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from time import sleep
from typing import Any, TypeVar

from ..core.errors import DeviceError
from ..database import Target, Trial
from ..runtime import current_queue
from .errands import Job
from .station import SetUpError, Station

T = TypeVar("T")

_stations: dict[tuple[str, str], Station] = {}
"""On a worker, by the run and the worker's address: in a threaded cluster, workers share this module."""
_opening = threading.Lock()


@contextmanager
def crews_at(address: str) -> Iterator[list["RemoteCrew"]]:
    """One crew for each kind of device, since only like devices' times can be compared."""
    try:
        import distributed
    except ImportError:
        raise DeviceError('--cluster needs Dask: pip install ".[cluster]"') from None
    run, groups = uuid.uuid4().hex, defaultdict[Target, list[str]](list)
    with distributed.Client(address, set_as_default=False, timeout=10) as client:
        described = client.run(_describe, on_error="return")
        for worker, target in sorted(described.items()):
            if isinstance(target, Target):
                groups[target].append(worker)
        if not groups:
            reason = next(iter(described.values()), "it has no workers")
            raise DeviceError(f"the cluster at {address} has no device to lend: {reason}")
        crews = [RemoteCrew(client, run, target, workers) for target, workers in groups.items()]
        try:
            yield crews
        finally:
            for crew in crews:
                crew.close()
            client.run(_close, run, on_error="ignore")


class RemoteCrew:
    def __init__(self, client: Any, run: str, target: Target, workers: Sequence[str]) -> None:
        self.target, self._client, self._run, self._closed = target, client, run, False
        threads = client.nthreads(workers)
        self._load = dict.fromkeys(workers, 0.0)
        self.width = sum(min(16, count) for count in threads.values())
        self._threads, self._lock = ThreadPoolExecutor(2 * self.width), threading.Lock()

    def start(self, job: Job, config: str, best: float) -> Future[Trial]:
        return self._threads.submit(self._call, Station.trial, job, config, best)

    def compare(self, job: Job, configs: Sequence[str]) -> dict[str, float]:
        return self._call(Station.compare, job, configs)

    def examine(self, job: Job, config: str) -> str | None:
        return self._call(Station.examine, job, config)

    def abandon(self, futures: Sequence[Future[Trial]]) -> None:
        for future in futures:
            future.cancel()

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(cancel_futures=True)

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        """On the least busy worker, and again on another if that one is lost."""
        while True:
            with self._lock:
                if not self._load or self._closed:
                    raise SetUpError(f"every worker with a {self.target.identity} is gone")
                worker = min(self._load, key=self._load.__getitem__)
                self._load[worker] += 1
            future = self._client.submit(
                _on_station, self._run, method, arguments, workers=[worker], pure=False
            )
            while not (future.done() or self._closed) and worker in self._client.nthreads():
                sleep(0.02)
            alive = future.status == "finished" or worker in self._client.nthreads()
            result: T | None = None
            try:
                result = future.result(timeout=10) if alive and not self._closed else None
            except Exception:
                if worker in self._client.nthreads():
                    raise
                alive = False
            with self._lock:
                if not alive:
                    self._load.pop(worker, None)
                elif worker in self._load:
                    self._load[worker] -= 1
            if alive and not self._closed:
                return result  # type: ignore[return-value]
            future.cancel()


def _describe() -> Target:
    return Target.of(current_queue().context.device)


def _on_station(run: str, method: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    from distributed import get_worker

    with _opening:
        if (key := (run, get_worker().address)) not in _stations:
            _stations[key] = Station(current_queue().context.device)
    return method(_stations[key], *arguments)


def _close(run: str) -> None:
    with _opening:
        for key in [key for key in _stations if key[0] == run]:
            _stations.pop(key).__exit__()
