"""kernsmith tune."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from time import monotonic
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import Console
from rich.progress import Progress

from ..bench import Spec
from ..bench.spec import spell_settings
from ..bench.suites import for_tuning
from ..database import Store
from ..runtime import current_queue
from ..runtime.selection import find_device
from ..tuning import Attempt, replay
from ..tuning.cluster import crews_at
from ..tuning.errands import Job
from ..tuning.program import needs_of
from ..tuning.search import Times
from ..tuning.session import Options, Session
from ..tuning.station import Crew, Station
from .options import Batch, Csv, Debug, DeviceId, Dtype, Json, Words, problem_in, session
from .output import Report, errors, figure, progress, table

_LEAST_SECONDS = 4
"""For one problem. Those that would get less are left out."""


class Task(NamedTuple):
    name: str
    job: Job
    fixed: dict[str, Any]
    budget: float


def tune(
    context: typer.Context,
    words: Words = None,
    dtype: Dtype = None,
    batch: Batch = 1,
    budget: Annotated[
        float | None, typer.Option(help="Seconds in all: 60, or with --exhaustive no limit.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the search.")] = 0,
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="Try every config in turn.")] = False,
    program: Annotated[str | None, typer.Option(help="Run this command, and tune what it calls.")] = None,
    cluster: Annotated[
        str | None, typer.Option(help="A Dask scheduler, whose workers run the trials.")
    ] = None,
    recording: Annotated[Path | None, typer.Option("--replay", help="Search this recorded space.")] = None,
    evaluations: Annotated[
        int | None, typer.Option(help="With --replay: how many configs to try, 100 unless given.")
    ] = None,
    prior: Annotated[
        list[Path] | None, typer.Option(help="With --replay: a recorded space to learn from.")
    ] = None,
    device: DeviceId = None,
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
) -> None:
    """Search for faster configs, and store them. Without a problem, this tunes a standard set."""
    with session(context, debug, device):
        report, spec = Report(as_json, as_csv), problem_in(words, dtype, batch)
        options = Options((math.inf if exhaustive else 60) if budget is None else budget, seed, exhaustive)
        if sum(each is not None for each in (spec, program, recording)) > 1:
            raise ValueError("give only one of a problem, --program and --replay")
        if recording is not None:
            _replay(
                report,
                recording,
                prior or [],
                10**9 if exhaustive and evaluations is None else evaluations,
                options,
            )
            return
        if prior or evaluations is not None:
            raise ValueError("--prior and --evaluations go with --replay")
        if spec:
            spec.posed()
        Store(writable=True).__exit__()  # so that a damaged database stops this before any work is done
        by_device = _program_tasks(program, options.budget) if program is not None else None
        with progress() as bar:
            if cluster:
                with crews_at(cluster) as crews, ThreadPoolExecutor(len(crews)) as pool:
                    tasks = [task for each in by_device.values() for task in each] if by_device else None
                    runs = [
                        pool.submit(_tune_all, crew, tasks or _tasks(spec, crew, options), options, bar)
                        for crew in crews
                    ]
                    rows = [row for run in runs for row in run.result()]
            else:
                rows = []
                for name, tasks in (by_device or {"": []}).items():
                    with Station(find_device(name) if name else current_queue().context.device) as station:
                        rows += _tune_all(station, tasks or _tasks(spec, station, options), options, bar)
        _show(report, rows)


def _tasks(spec: Spec | None, crew: Crew, options: Options) -> list[Task]:
    specs = [spec] if spec else for_tuning(crew.target.limits)
    # Products have by far the largest space, and the most to gain.
    weights = [3 if each.family == "gemm" else 1 for each in specs]
    return [
        Task(
            str(each),
            Job.of(each.posed()[0], bool(each.options.get("beta"))),
            each.config,
            options.budget * weight / sum(weights),
        )
        for each, weight in zip(specs, weights, strict=True)
    ]


def _program_tasks(command: str, budget: float) -> dict[str, list[Task]]:
    """By device. The budget is shared out by the square root of each problem's cost."""
    needs = needs_of(command)
    count = len(needs)
    while count > 1 and budget * needs[count - 1].seconds ** 0.5 < _LEAST_SECONDS * sum(
        n.seconds**0.5 for n in needs[:count]
    ):
        count -= 1
    if count < len(needs):
        errors.print(f"The budget leaves out the {len(needs) - count} cheapest of {len(needs)} problems.")
    total, tasks = sum(need.seconds**0.5 for need in needs[:count]), dict[str, list[Task]]()
    for need in needs[:count]:
        name = f"{need.job.problem.key}, {need.calls} calls"
        tasks.setdefault(need.device, []).append(Task(name, need.job, {}, budget * need.seconds**0.5 / total))
    return tasks


def _tune_all(crew: Crew, tasks: Sequence[Task], options: Options, bar: Progress) -> list[dict[str, Any]]:
    total, start, rows = sum(task.budget for task in tasks), monotonic(), []
    line = bar.add_task("starting", total=total if total < math.inf else None)
    with Store(writable=True) as store:
        for task in tasks:

            def note(attempt: Attempt, best: float, name: str = task.name) -> None:
                bar.update(
                    line, completed=monotonic() - start, description=f"best {figure(best * 1e6)} us: {name}"
                )
                if attempt.status != "ok":
                    errors.print(f"{attempt.status}: {spell_settings(attempt.config)}: {attempt.detail}")

            tuning = Session(
                task.job, crew, store, replace(options, budget=task.budget, fixed=task.fixed, progress=note)
            ).run()
            rows.append(
                {
                    "device": str(crew.target.identity),
                    "problem": task.name,
                    "default_seconds": tuning.default_seconds,
                    "seconds": tuning.seconds,
                    "trials": len(tuning.trials),
                    "failed": sum(trial.status != "ok" for trial in tuning.trials),
                    "resumed": tuning.resumed,
                    "config": tuning.config,
                }
            )
    return rows


def _show(report: Report, rows: list[dict[str, Any]]) -> None:
    flat: list[dict[str, Any]] = [row | {"config": spell_settings(row["config"])} for row in rows]

    def show(console: Console) -> None:
        for device, group in groupby(flat, key=lambda row: row["device"]):
            lines = [
                [
                    row["problem"],
                    row["config"],
                    *(f"{figure(row[name] * 1e6)} us" for name in ("default_seconds", "seconds")),
                    f"{row['default_seconds'] / row['seconds']:.2f}x",
                    *(str(row[name]) for name in ("trials", "failed", "resumed")),
                ]
                for row in group
            ]
            console.print(device)
            console.print(
                table(
                    ("problem", "config"), ("before", "after", "gain", "trials", "failed", "resumed"), lines
                )
            )

    report.print(rows, flat, show)


def _replay(
    report: Report, path: Path, priors: Sequence[Path], evaluations: int | None, options: Options
) -> None:
    if evaluations is not None and evaluations < 1:
        raise ValueError(f"--evaluations must be at least 1, not {evaluations}")
    run, *others = replay.recorded(path)
    if others:
        raise ValueError(f"{path} holds {1 + len(others)} spaces; replay one device's run of one problem")
    known: list[Times] = []
    for prior in priors:
        if not (alike := [each for each in replay.recorded(prior) if each.key.family == run.key.family]):
            raise ValueError(f"{prior} holds no timings of {run.key.family}")
        known += map(replay.times_of, alike)
    times = replay.times_of(run)
    tried = list(islice(replay.replay(times, known, options.seed, options.exhaustive), evaluations or 100))
    best = min(tried, key=lambda config: times[config] or math.inf)
    milliseconds = [
        seconds and float(f"{seconds * 1000:.15g}") for seconds in (times[best], min(run.times.values()))
    ]
    result = {
        "best_time": milliseconds[0],
        "optimum_time": milliseconds[1],
        "evaluations": len(tried),
        "found_at": tried.index(best) + 1,
        "config": replay.as_recorded(run, best) if times[best] else None,
    }
    flat = result | {"config": spell_settings(result["config"] or {})}  # type: ignore[arg-type]
    report.print(
        result,
        [flat],
        lambda console: console.print(
            "\n".join(f"{name}: {value}" for name, value in flat.items()), soft_wrap=True
        ),
    )
