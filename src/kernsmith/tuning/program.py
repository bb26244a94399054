"""Finding what a user's program spends its device time on."""

import os
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from ..kernels.family import Key
from ..plans import recording
from ..runtime.selection import devices, find_device
from .errands import Job
from .scratch import scratch_folder


class Need(NamedTuple):
    device: str
    job: Job
    calls: int
    seconds: float
    """A rough estimate, for ranking."""


def needs_of(command: str, device: str | None, warn: Callable[[str], object]) -> list[Need]:
    """Run a command, without a shell. Returns one problem for each bucket that it used, costliest first."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise ValueError(f"the program's command cannot be read: {error}") from None
    if not words:
        raise ValueError("the program's command is empty")
    with scratch_folder() as folder:
        environment = {recording.VARIABLE: str(folder)} | ({"KERNSMITH_DEVICE": device} if device else {})
        try:
            done = subprocess.run(words, env=os.environ | environment, stdout=2, check=False)
        except OSError as error:
            raise ValueError(f"the program {words[0]} cannot be run: {error.strerror}") from None
        if done.returncode:
            raise ChildProcessError(f"the program ended with code {done.returncode}, so nothing is tuned")
        records = list(recording.read_records(folder))
    if not records:
        raise ChildProcessError("the program ran no kernsmith operation")

    buckets = defaultdict[tuple[str, Key], list[Need]](list)
    for name, problem, calls in records:
        if name not in {each.id for each in devices()}:
            warn(f"A problem on {name} is left out: there is no such device in another process.")
            continue
        limits = find_device(name).limits
        flops, bandwidth = (1e11, 1e10) if limits.is_cpu else (4e11, 2e10)  # of a compute unit
        seconds = 5e-6 + max(problem.flops / flops, problem.traffic / bandwidth) / limits.compute_units
        buckets[name, problem.key.bucketed].append(Need(name, Job.of(problem), calls, calls * seconds))
    if not buckets:
        raise ChildProcessError("none of the program's problems can be tuned")
    merged = (
        max(needs, key=lambda need: need.seconds)._replace(
            calls=sum(need.calls for need in needs), seconds=sum(need.seconds for need in needs)
        )
        for needs in buckets.values()
    )
    return sorted(merged, key=lambda need: -need.seconds)
