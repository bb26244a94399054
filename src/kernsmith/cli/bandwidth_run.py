"""Running a survey for kernsmith bandwidth, and reporting it."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import closing
from dataclasses import replace
from typing import Any

from ..bandwidth import Machine, Outcome, Settings, Survey, records, text
from ..bandwidth.plot import Plot
from .bandwidth_listings import devices_of
from .output import Report, errors, progress

_INTERRUPTED = 130


def run(survey: Survey, settings: Settings, machine: Machine, report: Report, plot: Plot | None) -> int:
    """Returns the exit code. After Ctrl-C, what has been measured is still reported."""
    table, for_people = survey.table, report.for_people
    in_full = for_people and (not table or settings.switch("SHOW_DETAILS"))
    detail = records.Detail()
    if in_full or not table or report.as_json:
        detail = records.Detail(settings.switch("SHOW_ITERATIONS"), settings.numbers("SHOW_PERCENTILES"))
    survey = replace(
        survey, method=replace(survey.method, keeps_samples=bool(detail.iterations or detail.percentiles))
    )
    shows_settings = not settings.switch("HIDE_ENV")
    for note in settings.unused():
        machine.note(note)
    told: list[str] = []

    def say(lines: Iterable[str]) -> None:
        for line in lines:
            print(line, flush=True) if for_people else errors.print(line)

    def tell_news() -> None:
        news = list(machine.notes)[len(told) :]
        say(f"Note: {note}" for note in news)
        told.extend(news)

    if for_people:
        say(
            [
                *text.topology(machine),
                *(["", *text.settings_in(settings)] * shows_settings),
                "",
                records.COUNTING,
            ]
        )
    tell_news()
    outcomes, status = list[Outcome](), 0
    try:
        with closing(survey.run(machine)) as running:
            for outcome in running if in_full else _with_progress(running, survey):
                outcomes.append(outcome)
                if in_full:
                    tell_news()
                    say(text.in_full(outcome, detail))
    except KeyboardInterrupt:
        machine.note(f"interrupted after {len(outcomes)} tests")
        status = _INTERRUPTED
    tell_news()

    rows = records.grid_rows(table, outcomes) if table else list(records.transfer_rows(outcomes, detail))
    document: dict[str, Any] = {
        "devices": devices_of(machine),
        "settings": settings.used,
        "counting": records.COUNTING,
        "notes": told,
        **({"table": rows, **table.conclude(outcomes).data} if table else {}),
        "tests": [records.record(each, detail, survey.method.validate >= 0) for each in outcomes],
    }
    report.print(
        document, rows, lambda _: say(text.tabulated(table, outcomes) if table else survey.closing_remarks)
    )
    for case, _, error in outcomes:
        if error:
            errors.print(f"error: test {text.name_of(case)}: {error}")
            status = status or 1
    if plot and outcomes:
        plot.draw(table, outcomes, str(machine.endpoints[0].device))
    return status


def _with_progress(outcomes: Iterator[Outcome], survey: Survey) -> Iterator[Outcome]:
    """The bar is drawn only between tests, since a thread that drew it would disturb their timing."""
    if not errors.is_terminal:
        yield from outcomes
        return
    with progress(auto_refresh=False) as bar:
        task = bar.add_task("", total=len(survey.cases) if isinstance(survey.cases, Sized) else None)
        for outcome in outcomes:
            bar.update(task, advance=1, refresh=True)
            yield outcome
