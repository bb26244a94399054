"""PyOpenCL, imported so that it works without a writable home folder."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import platformdirs

from ...core.errors import DeviceError

try:
    tempfile.TemporaryFile(dir=platformdirs.user_cache_dir(ensure_exists=True)).close()
except OSError:  # both would fail on creating their own caches
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    os.environ.setdefault("POCL_CACHE_DIR", _spare := tempfile.mkdtemp(prefix="kernsmith-"))
    atexit.register(shutil.rmtree, _spare, ignore_errors=True)

import pyopencl as cl
import pyopencl.array
import pyopencl.tools

__all__ = ["cl", "reporting"]


@contextmanager
def reporting() -> Iterator[None]:
    """Raise OpenCL's failures as kernsmith's."""
    try:
        yield
    except pyopencl.Error as error:
        raise DeviceError(f"OpenCL failed: {error}") from error
