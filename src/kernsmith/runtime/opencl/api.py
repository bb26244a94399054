"""PyOpenCL, imported so that it works without a writable home folder."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import platformdirs

from ...core.errors import DeviceError, OutOfMemoryError

try:
    tempfile.TemporaryFile(dir=platformdirs.user_cache_dir(ensure_exists=True)).close()
except OSError:  # both would fail on creating their own caches
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    os.environ.setdefault("POCL_CACHE_DIR", _spare := tempfile.mkdtemp(prefix="kernsmith-"))
    atexit.register(shutil.rmtree, _spare, ignore_errors=True)

import pyopencl as cl
import pyopencl.array
import pyopencl.tools

__all__ = ["cl", "reported", "reporting"]

_OUT_OF_MEMORY = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.OUT_OF_HOST_MEMORY


@contextmanager
def reporting() -> Iterator[None]:
    """Raise OpenCL's failures as kernsmith's. A warm call does so itself, which saves a microsecond."""
    try:
        yield
    except pyopencl.Error as error:
        raise reported(error) from error


def reported(error: Exception) -> Exception:
    """Many drivers find room for a buffer only when a command first uses it."""
    return (OutOfMemoryError if _code(error) in _OUT_OF_MEMORY else DeviceError)(f"OpenCL failed: {error}")


def _code(error: Exception) -> int | None:
    """The errors that PyOpenCL raises in Python have none."""
    record = error.args[0] if error.args else None
    return record.code() if hasattr(record, "code") else None  # type: ignore[union-attr]
