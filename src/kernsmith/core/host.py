"""The machine that runs Python."""

import os


def usable_cores() -> int:
    """A container or a batch system may allow fewer than there are."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
