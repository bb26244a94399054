"""A child process that makes calls for its parent, and is replaced when one hangs or kills it."""

import os
import pickle
import queue
import resource
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
_CLOSED = object()
_START_SECONDS = 120


class HungError(Exception):
    pass


class CrashedError(Exception):
    pass


class StartError(OSError):
    """A process cannot start, or cannot read what it is asked. The call itself is not to blame."""


class Worker:
    """The process starts at the first call. Unlike multiprocessing's, it does not import the main module."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            **environment,
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._has_served = False
        self._lock, self._calling, self._closed = threading.Lock(), threading.Lock(), False

    @property
    def is_running(self) -> bool:
        return (process := self._process) is not None and process.poll() is None

    def call(self, seconds: float, function: Callable[..., T], *arguments: Any) -> T:
        """The function's result or exception, unless it takes longer than `seconds` or the process dies."""
        request = pickle.dumps((function, arguments))
        with self._calling:
            if not self.is_running:  # one that died between two calls is no fault of the second
                self.stop()
            process, replies = self._started()
            with suppress(OSError, ValueError):  # if it has died, its replies end too
                pickle.dump(request, process.stdin)  # type: ignore[arg-type]
                process.stdin.flush()  # type: ignore[union-attr]
            try:  # the deadline does not count the time that starting and importing take
                refusal = replies.get(timeout=_START_SECONDS)
            except queue.Empty:
                refusal = f"no answer in {_START_SECONDS} s"
            if refusal is not None:
                stopped = self._process is not process
                code = self.stop()
                if refusal is not _CLOSED:
                    raise StartError(f"a worker process cannot take its work: {refusal}")
                if stopped or self._has_served:
                    raise CrashedError(f"the process ended with code {code}")
                raise StartError(f"a worker process ended with code {code} as it started")
            self._has_served = True
            try:
                reply = replies.get(timeout=seconds)
            except queue.Empty:
                self.stop()
                raise HungError(f"no answer in {seconds:.3g} s") from None
            if reply is _CLOSED:
                raise CrashedError(f"the process ended with code {self.stop()}")
        result: T
        result, error = reply
        if error is not None:
            raise error
        return result

    def interrupt(self, grace: float) -> None:
        """Stop the process if the call that is under way lasts another `grace` seconds."""
        if self._calling.acquire(timeout=grace):
            self._calling.release()
        else:
            self.stop()

    def stop(self) -> int | None:
        with self._lock:
            process, self._process = self._process, None
        if process is None:
            return None
        process.kill()
        with suppress(OSError):
            process.stdin.close()  # type: ignore[union-attr]
        return process.wait()

    def close(self) -> None:
        self._closed = True
        self.stop()

    def _started(self) -> tuple["subprocess.Popen[bytes]", "queue.SimpleQueue[Any]"]:
        with self._lock:
            if self._closed:
                raise CrashedError("the worker is closed")
            if self._process is None:
                self._has_served = False
                # In a session of its own, it is spared the terminal's Ctrl-C, which would look like a crash.
                command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=self._environment,
                    start_new_session=True,
                )
                self._replies = _read_in_background(self._process.stdout, lambda: None)
            return self._process, self._replies


def serve() -> None:
    """Each request has two replies: None or why it cannot be read, and then its outcome."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are expected here
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a driver prints stays out of the replies
    # Even a hung child follows its parent.
    requests = _read_in_background(sys.stdin.buffer, lambda: os._exit(0))

    def send(reply: object) -> None:
        try:
            replies.write(pickle.dumps(reply))
            replies.flush()
        except BrokenPipeError:
            os._exit(0)

    while True:
        try:
            function, arguments = pickle.loads(requests.get())
        except Exception as error:
            send(repr(error))
            continue
        send(None)
        try:
            reply: tuple[Any, Exception | None] = function(*arguments), None
        except Exception as error:
            reply = None, error
        send(reply)


def _read_in_background(pipe: Any, at_end: Callable[[], None]) -> "queue.SimpleQueue[Any]":
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read() -> None:
        try:
            with pipe, suppress(EOFError, pickle.UnpicklingError):
                while True:
                    messages.put(pickle.load(pipe))
        finally:
            at_end()
            messages.put(_CLOSED)

    threading.Thread(target=read, daemon=True).start()
    return messages
