"""Temporary folders that do not pile up when their owners are killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX, _LOCK = "kernsmith-tuning-", "lock"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Its owner holds a lock beside it for as long as it lives. Folders whose locks are free go first."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), (path / _LOCK).open("r+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path)
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as root,
        Path(root, "unlocked").open("wb") as lock,
    ):
        with suppress(OSError):  # a file system may have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.rename(lock.name, Path(root, _LOCK))  # only now, so that no sweep finds it free
        (folder := Path(root, "files")).mkdir()
        yield folder
