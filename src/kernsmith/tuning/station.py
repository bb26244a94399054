"""Where trials run: one device, with processes that compile for it and one that measures on it."""

import os
import queue
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, Self, TypeVar

from ..core.errors import ConfigError, DeviceError
from ..database import Target, Trial
from ..runtime import Device
from . import errands
from .errands import Job
from .worker import CrashedError, HungError, Worker

T = TypeVar("T")

COMPILE_SECONDS, SET_UP_SECONDS, LEAST_RUN_SECONDS = 120, 600, 10
"""Deadlines. A trial also gets 200 times the best time so far."""


class Crew(Protocol):
    """One station, or many on like devices."""

    target: Target
    width: int
    """How many trials should be under way at once."""

    def start(self, job: Job, config: str, best: float) -> Future[Trial]: ...

    def compare(self, job: Job, configs: Sequence[str]) -> dict[str, float]: ...

    def examine(self, job: Job, config: str) -> str | None: ...

    def abandon(self, futures: Sequence[Future[Trial]]) -> None: ...


class Station:
    def __init__(self, device: Device) -> None:
        self._device, self.target = device, Target.of(device)
        # Candidates get a cache of their own, so that they do not crowd the user's kernels out.
        self._cache = tempfile.mkdtemp(prefix="kernsmith-tuning-")
        environment = {"KERNSMITH_CACHE": self._cache, "KERNSMITH_RECORD": ""}
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # Each OpenCL compiler needs a context, and so some of the device's memory.
        count = max(1, min(cores - (not device.limits.is_cpu), 16 if device.limits.backend == "cuda" else 6))
        self._compilers = [Worker(environment | {"OPENBLAS_NUM_THREADS": "1"}) for _ in range(count)]
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for compiler in self._compilers:
            self._idle.put(compiler)
        self._measurer, self._measuring = Worker(environment), threading.Lock()
        self._ready_for: Job | None = None
        self.width = count + (not device.limits.is_cpu)
        self._threads, self._abandoned = ThreadPoolExecutor(self.width), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        for worker in (*self._compilers, self._measurer):
            worker.close()
        self._threads.shutdown(cancel_futures=True)
        shutil.rmtree(self._cache, ignore_errors=True)

    def start(self, job: Job, config: str, best: float) -> Future[Trial]:
        return self._threads.submit(self.trial, job, config, best)

    def abandon(self, futures: Sequence[Future[Trial]]) -> None:
        """Trials that are still compiling will not go on to be measured."""
        self._abandoned += 1
        for future in futures:
            future.cancel()

    def trial(self, job: Job, config: str, best: float) -> Trial:
        epoch = self._abandoned
        try:
            if not (self._device.limits.is_cpu or self._ready_for == job) and self._measuring.acquire(
                blocking=False
            ):
                try:  # while the others compile
                    self._set_up(job)
                finally:
                    self._measuring.release()
            self._compile(job, config)
            deadline = min(SET_UP_SECONDS, LEAST_RUN_SECONDS + 200 * best)
            return self._on_device(job, deadline, errands.measure, config, best, epoch=epoch)
        except HungError as error:
            return Trial(None, "hung", str(error))
        except CrashedError as error:
            return Trial(None, "crashed", str(error))
        except (DeviceError, ConfigError) as error:
            return Trial(None, "failed", str(error)[:500])

    def compare(self, job: Job, configs: Sequence[str]) -> dict[str, float]:
        list(self._threads.map(lambda config: self._compile(job, config), configs))
        return self._on_device(job, SET_UP_SECONDS, errands.compare, configs)

    def examine(self, job: Job, config: str) -> str | None:
        try:
            return self._on_device(job, SET_UP_SECONDS, errands.examine, config)
        except (HungError, CrashedError, DeviceError) as error:
            return str(error)

    def _compile(self, job: Job, config: str) -> None:
        with self._compiler() as compiler:
            compiler.call(COMPILE_SECONDS, errands.compile_ahead, self._device, job, config)

    @contextmanager
    def _compiler(self) -> Iterator[Worker]:
        compiler = self._idle.get()
        try:
            yield compiler
        finally:
            self._idle.put(compiler)

    def _set_up(self, job: Job) -> None:
        if self._ready_for != job or not self._measurer.is_running:
            try:
                self._measurer.call(SET_UP_SECONDS, errands.set_up, self._device, job)
            except (HungError, CrashedError, DeviceError) as error:  # no config is to blame
                raise SetUpError(f"the problem cannot be set up on {self._device}: {error}") from error
            self._ready_for = job

    def _on_device(
        self, job: Job, seconds: float, errand: Callable[..., T], *arguments: Any, epoch: int | None = None
    ) -> T:
        with self._measuring, ExitStack() as quiet:
            if epoch not in (None, self._abandoned):
                raise DeviceError("abandoned")
            for _ in self._compilers if self._device.limits.is_cpu else ():  # they would share its cores
                quiet.enter_context(self._compiler())
            self._set_up(job)
            try:
                return self._measurer.call(seconds, errand, self._device, job, *arguments)
            except DeviceError as error:
                if self._measurer.call(LEAST_RUN_SECONDS, errands.is_healthy, self._device):
                    raise
                self._measurer.stop()
                raise CrashedError(str(error)) from error


class SetUpError(OSError):
    """No trial can run."""
