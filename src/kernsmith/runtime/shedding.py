"""Letting go of OpenCL contexts that a program has dropped. Each may hold hundreds of megabytes of a GPU."""

import gc
from collections.abc import Callable

from .base import open_contexts

TOLERATED = 16
"""Contexts that may be open before the caches are emptied, beyond those that outlived the last emptying."""

caches: list[Callable[[], object]] = []
"""Each empties one that may hold a context."""
_survivors = 0


def shed_contexts() -> None:
    """Before another is opened."""
    global _survivors
    if len(list(open_contexts)) >= _survivors + TOLERATED:
        for empty in caches:
            empty()
        gc.collect()  # which knows nothing of a device's memory, and might not run for long
        _survivors = len(list(open_contexts))
