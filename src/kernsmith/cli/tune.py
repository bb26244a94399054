"""kernsmith tune."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from ..bench import Spec
from ..bench.spec import spell_settings
from ..core.text import figure
from ..database import Store
from ..runtime import current_device
from ..runtime.selection import find_device
from ..tuning import Attempt
from ..tuning.cluster import crews_at
from ..tuning.session import Options, Session
from ..tuning.station import Crew, Station
from .options import Batch, Csv, Debug, DeviceId, Dtype, Json, Words, problem_in, session
from .output import Report, errors, progress, table
from .tune_replay import replay_file
from .tune_tasks import Task, given_tasks, program_tasks

Row = dict[str, Any]

_MOST_KINDS = 256
"""Of device in a cluster, that are tuned at once."""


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
        if cluster is not None and (device or recording is not None):
            raise ValueError(
                "--cluster goes with neither --device nor --replay: its workers bring the devices"
            )
        if cluster is not None and not cluster.strip():
            raise ValueError("--cluster needs a scheduler's address, such as tcp://127.0.0.1:8786")
        if recording is not None:
            replay_file(report, recording, prior or [], evaluations, options)
            return
        if prior or evaluations is not None:
            raise ValueError("--prior and --evaluations go with --replay")
        if spec:
            spec.posed()
        Store(writable=True).close()  # so that a damaged database stops this before any work is done
        found = None if program is None else program_tasks(program, device, options.budget)
        rows: list[Row] = []
        try:
            with progress() as bar:
                if cluster:
                    rows.extend(_on_cluster(cluster, spec, found, options, bar))
                else:
                    rows.extend(_here(spec, found, options, bar))
        finally:
            if rows:  # what was finished before a failure is stored, and so is reported
                _show(report, rows)


def _here(
    spec: Spec | None, found: dict[str, list[Task]] | None, options: Options, bar: Progress
) -> Iterator[Row]:
    if found:
        work = {find_device(name): tasks for name, tasks in found.items()}
    else:
        device = current_device()
        work = {device: given_tasks(spec, device.limits, options.budget)}
    for device, tasks in work.items():
        with Station(device) as station:
            yield from _tune_all(station, tasks, options, bar)


def _on_cluster(
    address: str, spec: Spec | None, found: dict[str, list[Task]] | None, options: Options, bar: Progress
) -> Iterator[Row]:
    """Each kind of device at once, and each with the whole budget."""
    tasks = [task for each in (found or {}).values() for task in each]

    def tune_on(crew: Crew, rows: list[Row]) -> None:
        own = tasks or given_tasks(spec, crew.target.limits, options.budget)
        rows.extend(_tune_all(crew, own, options, bar))

    # On Ctrl-C the crews close first, which ends the threads that the pool waits for.
    with ThreadPoolExecutor(_MOST_KINDS) as pool, crews_at(address, errors.print) as crews:
        tables: list[list[Row]] = [[] for _ in crews]
        runs = [pool.submit(tune_on, crew, rows) for crew, rows in zip(crews, tables, strict=True)]
        wait(runs)
    for rows in tables:
        yield from rows
    for run in runs:
        run.result()


def _tune_all(crew: Crew, tasks: Sequence[Task], options: Options, bar: Progress) -> Iterator[Row]:
    total, start = sum(task.budget for task in tasks), monotonic()
    line = bar.add_task("starting", total=total if total < math.inf else None)
    with Store(writable=True) as store:
        for task in tasks:

            def note(attempt: Attempt, best: float, name: str = task.name) -> None:
                so_far = f"best {figure(best * 1e6)} us" if best < math.inf else "no result yet"
                bar.update(line, completed=monotonic() - start, description=f"{so_far}: {name}")
                if attempt.status != "ok":
                    errors.print(f"{attempt.status}: {spell_settings(attempt.config)}: {attempt.detail}")

            tuning = Session(
                task.job, crew, store, replace(options, budget=task.budget, fixed=task.fixed, progress=note)
            ).run()
            yield {
                "device": str(crew.target.identity),
                "driver": crew.target.driver,
                "problem": task.name,
                "default_seconds": tuning.default_seconds,
                "seconds": tuning.seconds,
                "trials": len(tuning.trials),
                "failed": sum(trial.status != "ok" for trial in tuning.trials),
                "resumed": tuning.resumed,
                "config": tuning.config,
            }
    bar.update(line, total=1, completed=1)


def _show(report: Report, rows: list[Row]) -> None:
    flat: list[Row] = [row | {"config": spell_settings(row["config"])} for row in rows]

    def show(console: Console) -> None:
        for device, group in groupby(flat, key=lambda row: f"{row['device']}, {row['driver']}"):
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
