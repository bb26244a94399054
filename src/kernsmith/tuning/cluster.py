"""Trials on the devices of a Dask cluster. Each worker lends the device that is its own default."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from ..core.cache import generator_version
from ..core.errors import DeviceError
from ..database import Target, Trial
from . import lending
from .errands import Job
from .station import SetUpError, Station

T = TypeVar("T")

CONNECT_SECONDS = 10
_POLL_SECONDS = 0.25


@contextmanager
def crews_at(address: str, warn: Callable[[str], object]) -> Iterator[list["RemoteCrew"]]:
    """One crew for each kind of device, since only like devices' times can be compared."""
    try:
        import distributed
    except ImportError:
        raise DeviceError('--cluster needs Dask: pip install ".[cluster]"') from None
    try:
        client = distributed.Client(address, set_as_default=False, timeout=CONNECT_SECONDS)
    except ValueError as error:
        raise ValueError(f"{address!r} is not a scheduler's address: {error}") from None
    run = uuid.uuid4().hex
    with closing(client), ExitStack() as stack:
        if not (groups := _grouped(client.run(lending.describe, on_error="return"), warn)):
            raise DeviceError(f"the cluster at {address} has no worker with a device to lend")
        stack.callback(_tell, client, lending.close, run)
        yield [
            stack.enter_context(closing(RemoteCrew(client, run, target, workers, warn)))
            for target, workers in groups.items()
        ]


def _grouped(offers: Mapping[str, Any], warn: Callable[[str], object]) -> dict[Target, list[str]]:
    groups = defaultdict[Target, list[str]](list)
    for worker, offer in sorted(offers.items()):
        if not isinstance(offer, lending.Offer):
            warn(f"The worker {worker} is left out: {offer}")
        elif offer.generator != generator_version():
            warn(f"The worker {worker} is left out: it has another version of kernsmith.")
        else:
            groups[offer.target].append(worker)
    # The database cannot tell apart, say, two slices of one GPU, so the times of only one size are kept.
    kept: dict[object, Target] = {}
    for target in sorted(groups, key=lambda each: (-len(groups[each]), -each.limits.compute_units)):
        if kept.setdefault((target.identity, target.driver), target) != target:
            for worker in groups.pop(target):
                warn(
                    f"The worker {worker} is left out: its {target.identity} has other limits than the rest."
                )
    return groups


def _tell(client: Any, function: Callable[[str], None], run: str, workers: list[str] | None = None) -> None:
    """Those workers that can be reached."""
    with suppress(Exception):
        live = [each for each in client.nthreads() if workers is None or each in workers]
        client.run(function, run, workers=live, on_error="ignore")


class RemoteCrew:
    def __init__(
        self, client: Any, run: str, target: Target, workers: Sequence[str], warn: Callable[[str], object]
    ) -> None:
        self.target, self._client, self._run, self._warn, self._closed = target, client, run, warn, False
        self._widths = {worker: min(16, count) for worker, count in client.nthreads(workers).items()}
        self._load = dict.fromkeys(self._widths, 0)
        self._threads, self._lock = ThreadPoolExecutor(self.width), threading.Lock()

    @property
    def width(self) -> int:
        return max(1, sum(self._widths[worker] for worker in list(self._load)))

    def start(self, job: Job, config: str, best: float) -> Future[Trial | None]:
        return self._threads.submit(self._call, Station.trial, job, config, best)

    def compare(self, job: Job, configs: Sequence[str], best: float) -> dict[str, float] | Trial:
        return self._call(Station.compare, job, configs, best)

    def examine(self, job: Job, config: str, best: float) -> Trial | None:
        return self._call(Station.examine, job, config, best)

    def abandon(self) -> None:
        _tell(self._client, lending.abandon, self._run, list(self._load))

    def close(self) -> None:
        """Every call that is under way fails."""
        self._closed = True
        self._threads.shutdown()

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        """On the least busy worker, and again on another if that one is lost."""
        # Bound in advance, since Dask would take tuples and dataclasses among the arguments apart.
        task = partial(lending.on_station, self._run, method, arguments)
        while True:
            with self._lock:
                if self._closed or not self._load:
                    raise SetUpError(f"every worker with a {self.target.identity} is gone")
                worker = min(self._load, key=lambda each: (self._load[each] + 1) / self._widths[each])
                self._load[worker] += 1
            future = self._client.submit(task, key=f"kernsmith-{uuid.uuid4().hex}", workers=[worker])
            try:
                while not self._closed:
                    try:
                        result: T = future.result(timeout=_POLL_SECONDS if not future.done() else 10)
                        return result
                    except Exception as error:
                        if not self._is_there(worker):
                            break
                        if not isinstance(error, TimeoutError):
                            raise
            finally:
                future.release()
                with self._lock:
                    if worker in self._load:
                        self._load[worker] -= 1

    def _is_there(self, worker: str) -> bool:
        try:
            if worker in self._client.nthreads():
                return True
        except Exception as error:
            raise SetUpError(f"the cluster's scheduler is gone: {error}") from error
        with self._lock:
            if self._load.pop(worker, None) is not None:
                self._warn(f"The worker {worker} is lost.")
        return False
