"""Finding what a user's program spends its device time on."""

import os
import shlex
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from ..kernels.family import Key
from ..plans import recording
from ..runtime.selection import find_device
from .errands import Job


class Need(NamedTuple):
    device: str
    job: Job
    calls: int
    seconds: float
    """A rough estimate, for ranking."""


def needs_of(command: str) -> list[Need]:
    """Run a command, without a shell. Returns one problem for each bucket that it used, costliest first."""
    if not (words := shlex.split(command)):
        raise ValueError("the program's command is empty")
    with tempfile.TemporaryDirectory(prefix="kernsmith-record-") as folder:
        try:
            done = subprocess.run(words, env=os.environ | {recording.VARIABLE: folder}, stdout=2, check=False)
        except OSError as error:
            raise ValueError(f"the program {words[0]} cannot be run: {error.strerror}") from None
        if done.returncode:
            raise ChildProcessError(f"the program ended with code {done.returncode}, so nothing is tuned")
        records = list(recording.read_records(Path(folder)))
    if not records:
        raise ChildProcessError("the program ran no kernsmith operation")

    buckets = defaultdict[tuple[str, Key], list[Need]](list)
    for device, problem, calls in records:
        limits = find_device(device).limits
        flops, bandwidth = (1e11, 1e10) if limits.is_cpu else (4e11, 2e10)  # of a compute unit
        seconds = 5e-6 + max(problem.flops / flops, problem.traffic / bandwidth) / limits.compute_units
        buckets[device, problem.key.bucketed].append(Need(device, Job.of(problem), calls, calls * seconds))
    merged = (
        max(needs, key=lambda need: need.seconds)._replace(
            calls=sum(need.calls for need in needs), seconds=sum(need.seconds for need in needs)
        )
        for needs in buckets.values()
    )
    return sorted(merged, key=lambda need: -need.seconds)
