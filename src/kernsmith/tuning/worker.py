"""A child process that makes calls for its parent, and is replaced when one hangs or kills it."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any, TypeVar

T = TypeVar("T")
_CLOSED = object()


class HungError(Exception):
    pass


class CrashedError(Exception):
    pass


class Worker:
    """The process starts at the first call. Unlike multiprocessing's, it does not import the main module."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            **environment,
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._closed = threading.Lock(), False

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def call(self, seconds: float, function: Callable[..., T], *arguments: Any) -> T:
        """The function's result or exception, unless it takes longer than `seconds` or the process dies."""
        requests, replies = self._started()
        try:
            pickle.dump((function, arguments), requests)
            requests.flush()
            reply = replies.get(timeout=seconds)
        except (OSError, ValueError):
            reply = _CLOSED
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

    def _started(self) -> tuple[IO[bytes], "queue.SimpleQueue[Any]"]:
        with self._lock:
            if self._closed:
                raise CrashedError("the worker is closed")
            if self._process is None:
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
            return self._process.stdin, self._replies  # type: ignore[return-value]


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a driver prints stays out of the replies
    requests = _read_in_background(
        sys.stdin.buffer, lambda: os._exit(0)
    )  # even a hung child follows its parent
    while True:
        function, arguments = requests.get()
        reply: tuple[Any, Exception | None]
        try:
            reply = function(*arguments), None
        except Exception as error:
            reply = None, error
        replies.write(pickle.dumps(reply))
        replies.flush()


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
