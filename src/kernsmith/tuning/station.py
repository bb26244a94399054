"""Where trials run: one device, with processes that compile for it and one that measures on it."""

import math
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any, Protocol, Self, TypeVar

from ..core.errors import DeviceError
from ..core.host import usable_cores
from ..database import Target, Trial
from ..runtime import Device
from . import errands
from .errands import Job
from .scratch import scratch_folder
from .worker import CrashedError, HungError, StartError, Worker

T = TypeVar("T")

COMPILE_SECONDS, SET_UP_SECONDS, LEAST_RUN_SECONDS = 120, 600, 10
"""Deadlines. A run also gets time in proportion to its problem."""
_GRACE_SECONDS = 1
"""For the compilers, when a search ends. Starting one anew takes about as long."""


class Crew(Protocol):
    """One station, or many on like devices. A failure for which a config is to blame is a Trial."""

    target: Target

    @property
    def width(self) -> int:
        """How many trials should be under way at once."""

    def start(self, job: Job, config: str, best: float) -> Future[Trial | None]:
        """The result is None if the trial is abandoned."""

    def compare(self, job: Job, configs: Sequence[str], best: float) -> dict[str, float] | Trial:
        """The configs' times, taken in turns."""

    def examine(self, job: Job, config: str, best: float) -> Trial | None:
        """None if a config's whole result is right, on the problem and on its relatives."""

    def abandon(self) -> None:
        """Give up the trials that have not reached the device."""


class SetUpError(OSError):
    """No trial can run."""


class _AbandonedError(Exception):
    pass


class Station:
    def __init__(self, device: Device) -> None:
        self._device, self.target, self._owned = device, Target.of(device), ExitStack()
        # Candidates get a cache of their own, so that they do not crowd the user's kernels out.
        cache = self._owned.enter_context(scratch_folder())
        environment = {"KERNSMITH_CACHE": str(cache), "KERNSMITH_RECORD": ""}
        # A compiler that is stopped leaves half an entry in PoCL's cache, on which later processes abort.
        environment |= {"POCL_CACHE_DIR": str(cache / "pocl"), "POCL_KERNEL_CACHE": "0"}
        cores = usable_cores()
        # Each OpenCL compiler needs a context, and so some of the device's memory.
        count = max(1, min(cores - (not device.limits.is_cpu), 16 if device.limits.backend == "cuda" else 6))
        self._compilers = [Worker(environment | {"OPENBLAS_NUM_THREADS": "1"}) for _ in range(count)]
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for compiler in self._compilers:
            self._idle.put(compiler)
        self._measurer, self._measuring = Worker(environment), threading.Lock()
        self._ready_for: Job | None = None
        self._best: dict[Job, float] = {}
        self.width = count + (not device.limits.is_cpu)
        self._threads, self._epoch = ThreadPoolExecutor(self.width), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        with self._owned:
            self._epoch += 1
            for worker in (*self._compilers, self._measurer):
                worker.close()
            self._threads.shutdown()

    def start(self, job: Job, config: str, best: float) -> Future[Trial | None]:
        return self._threads.submit(self._trial, job, config, best, self._epoch)

    def trial(self, job: Job, config: str, best: float) -> Trial | None:
        return self._trial(job, config, best, self._epoch)

    def abandon(self) -> None:
        self._epoch += 1
        deadline = monotonic() + _GRACE_SECONDS
        for compiler in self._compilers:
            compiler.interrupt(max(0, deadline - monotonic()))

    def compare(self, job: Job, configs: Sequence[str], best: float) -> dict[str, float] | Trial:
        try:
            list(self._threads.map(lambda config: self._compile(job, config, self._epoch), configs))
            with self._device_for(job):
                seconds = len(configs) * self._allowance(job, best)
                return self._call(seconds, errands.compare, job, configs)
        except Exception as error:
            return _blamed(error)

    def examine(self, job: Job, config: str, best: float) -> Trial | None:
        try:
            with self._device_for(job):
                for case in job.cases():
                    self._call(SET_UP_SECONDS, errands.prepare_check, job, case, config)
                    if fault := self._call(self._allowance(job, best), errands.check):
                        return Trial(None, "wrong", fault)
        except Exception as error:
            return _blamed(error)
        return None

    def _trial(self, job: Job, config: str, best: float, epoch: int) -> Trial | None:
        try:
            if not (self._device.limits.is_cpu or self._ready_for == job) and self._measuring.acquire(False):
                try:  # while the others compile
                    self._set_up(job)
                finally:
                    self._measuring.release()
            self._compile(job, config, epoch)
            with self._device_for(job, epoch):
                best = min(best, self._best.get(job, math.inf))  # it may have fallen meanwhile
                trial = self._call(self._allowance(job, best), errands.measure, job, config, best)
                self._best[job] = min(best, trial.seconds or math.inf)
                return trial
        except _AbandonedError:
            return None
        except Exception as error:
            return _blamed(error)

    def _allowance(self, job: Job, best: float) -> float:
        """Seconds for checking and timing one config. With no time to go by, the device is taken for slow."""
        problem = job.problem
        running = 200 * best if best < math.inf else problem.flops / 1e8
        return LEAST_RUN_SECONDS + problem.traffic / 2e7 + min(running, max(SET_UP_SECONDS, 20 * best))

    def _compile(self, job: Job, config: str, epoch: int) -> None:
        with self._compiler() as compiler:
            self._require(epoch)
            try:
                compiler.call(COMPILE_SECONDS, errands.compile_ahead, self._device, job, config)
            except CrashedError:
                self._require(epoch)  # abandoning a trial stops its compiler
                raise

    def _require(self, epoch: int | None) -> None:
        if epoch not in (None, self._epoch):
            raise _AbandonedError

    @contextmanager
    def _compiler(self) -> Iterator[Worker]:
        compiler = self._idle.get()
        try:
            yield compiler
        finally:
            self._idle.put(compiler)

    @contextmanager
    def _device_for(self, job: Job, epoch: int | None = None) -> Iterator[None]:
        with self._measuring, ExitStack() as quiet:
            for _ in self._compilers if self._device.limits.is_cpu else ():  # they would share its cores
                quiet.enter_context(self._compiler())
            self._require(epoch)
            self._set_up(job)
            yield

    def _set_up(self, job: Job) -> None:
        if self._ready_for != job or not self._measurer.is_running:
            self._ready_for = None
            try:
                self._measurer.call(SET_UP_SECONDS, errands.set_up, self._device, job)
            except Exception as error:  # no config is to blame
                raise SetUpError(f"the problem cannot be set up on {self._device}: {error}") from error
            self._ready_for = job

    def _call(self, seconds: float, errand: Callable[..., T], *arguments: Any) -> T:
        try:
            return self._measurer.call(seconds, errand, self._device, *arguments)
        except DeviceError as error:
            if self._measurer.call(LEAST_RUN_SECONDS, errands.is_healthy, self._device):
                raise
            self._measurer.stop()
            raise CrashedError(str(error)) from error


def _blamed(error: Exception) -> Trial:
    """What a config's error is logged as. Those that are not a config's doing are raised again."""
    if isinstance(error, SetUpError | StartError):
        raise error
    status = {HungError: "hung", CrashedError: "crashed"}.get(type(error), "failed")
    return Trial(None, status, (str(error) or repr(error))[:500])
