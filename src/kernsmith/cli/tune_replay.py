"""kernsmith tune --replay."""

import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ..bench.spec import spell_settings
from ..tuning import replay
from ..tuning.search import Times
from ..tuning.session import Options
from .output import Report, errors

_EVALUATIONS = 100


def replay_file(
    report: Report, path: Path, priors: Sequence[Path], evaluations: int | None, options: Options
) -> None:
    if evaluations is None:
        evaluations = None if options.exhaustive else _EVALUATIONS
    elif evaluations < 1:
        raise ValueError(f"--evaluations must be at least 1, not {evaluations}")
    run, *others = replay.recorded(path, errors.print)
    if others:
        raise ValueError(f"{path} holds {1 + len(others)} spaces; replay one device's run of one problem")
    known: list[Times] = []
    for prior in priors:
        alike = [each for each in replay.recorded(prior, errors.print) if each.key.family == run.key.family]
        if not alike:
            raise ValueError(f"{prior} holds no timings of {run.key.family}")
        known += map(replay.times_of, alike)
    times = replay.times_of(run)
    tried = list(islice(replay.replay(times, known, options.seed, options.exhaustive), evaluations))
    best = min(tried, key=lambda config: times[config] or math.inf)
    if not (found := times[best] is not None):
        errors.print("Every config that was tried failed.")
    result: dict[str, Any] = {
        "best_time": _milliseconds(times[best]),
        "optimum_time": _milliseconds(min(run.times.values(), default=None)),
        "evaluations": len(tried),
        "found_at": tried.index(best) + 1 if found else None,
        "config": replay.as_recorded(run, best) if found else None,
    }
    flat = result | {"config": spell_settings(result["config"] or {})}
    text = "\n".join(f"{name}: {value}" for name, value in flat.items())
    report.print(result, [flat], lambda console: console.print(text, soft_wrap=True))


def _milliseconds(seconds: float | None) -> float | None:
    """As the file has them, without the rounding errors of the way to seconds and back."""
    return seconds and float(f"{seconds * 1000:.15g}")
