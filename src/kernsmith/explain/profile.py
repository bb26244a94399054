"""Where a call's time goes, step by step."""

import json
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from ..bench.roofline import Roofline, roofline_of
from ..core.text import duration, figure
from ..runtime import Samples
from . import wording
from .explanation import headline
from .facts import element_type, heading, title
from .outline import Section, table_html, table_lines
from .sites import Site, sites_of
from .subject import Subject
from .timings import take_timings

_MOST_RUNS = 100_000
_MOST_TRACED = 100
_HEAD = "step", "median", "mean", "deviation", "pruned", "of call", "GFLOP/s", "GB/s", "of roof", "limit"


class Profile:
    """Made by `plan.profile()`. Print it, or show it in a notebook."""

    def __init__(self, subject: Subject, runs: int | None = None) -> None:
        if runs is not None and not 1 <= operator.index(runs) <= _MOST_RUNS:
            raise ValueError(f"runs must be from 1 to {_MOST_RUNS}, not {runs}")
        if (problem := subject.binding.problem) is None:
            raise ValueError("the result is empty, so there is nothing to time")
        self._sites, timings, roofline = (
            sites_of(subject),
            take_timings(subject, runs),
            roofline_of(subject.device),
        )
        self._readings = timings.readings
        laps = zip(*([end - start for start, end in pairwise(run)] for run in timings.readings), strict=True)
        steps: list[dict[str, Any]] = [
            {"number": site.number, "kernel": site.step.name, "generator": site.generator, "role": site.role}
            | _rates(Samples.of(times), *site.work, _least_seconds(site, roofline, timings.launch))
            for site, times in zip(self._sites, laps, strict=True)
        ]
        least = dict.fromkeys(("memory", "compute", "launch"), 0.0)
        for step in steps:
            least[step["limit"]] += step["roof_seconds"]
        whole = _rates(Samples.of(timings.wholes), problem.flops, problem.traffic, least)
        whole |= {
            "roof_seconds": sum(least.values()),
            "roof_share": _over(sum(least.values()), whole["median"]),
        }
        self._facts: dict[str, Any] = heading(subject) | {
            "bandwidth_gbps": roofline.bandwidth / 1e9,
            "launch_seconds": timings.launch,
            "reading_seconds": timings.delay,
            "call": whole | {"back_to_back": timings.back_to_back},
            "steps_seconds": sum(step["median"] for step in steps),
            "steps": steps,
        }

    @property
    def seconds(self) -> float:
        """The median device time of a whole call."""
        return float(self._facts["call"]["median"])

    def to_dict(self) -> dict[str, Any]:
        """All of it, as JSON can hold it. Times are in seconds."""
        return deepcopy(self._facts)

    def trace(self, file: str | os.PathLike[str]) -> None:
        """Write up to 100 of the runs, one after another, as trace events that Perfetto opens."""
        names = {"process_name": str(self._facts["device"]["name"]), "thread_name": "steps"}
        events: list[dict[str, Any]] = [
            {"ph": "M", "name": kind, "args": {"name": name}} for kind, name in names.items()
        ]
        start = 0
        for number, readings in enumerate(self._readings[:_MOST_TRACED], 1):
            marks = [start + round(reading * 1e9) for reading in readings]  # whole nanoseconds nest exactly
            spans: list[tuple[Any, ...]] = [
                (self._facts["operation"], "call", 0, len(self._sites), {"run": number})
            ]
            for name, first, last, site in _spans(self._sites, 0):
                details = (
                    {"kernel": site.step.name, "groups": site.step.groups, "threads": site.step.threads}
                    if site
                    else {}
                )
                spans.append((name.strip(), "step" if site else "problem", first, last, details))
            events += [
                {"ph": "X", "name": name, "cat": kind, "args": details}
                | {"ts": marks[first] / 1e3, "dur": (marks[last] - marks[first]) / 1e3}
                for name, kind, first, last, details in spans
            ]
            start = marks[-1] + (marks[-1] - start) // 10 + 1
        placed = [event | {"pid": 1, "tid": 1} for event in events]
        Path(file).write_text(json.dumps({"traceEvents": placed, "displayTimeUnit": "ns"}) + "\n")

    def __repr__(self) -> str:
        return "\n".join([*self._summary().lines(), "", *table_lines(self._rows())])

    def _repr_html_(self) -> str:
        return self._summary().html() + table_html(self._rows())

    def _summary(self) -> Section:
        facts, call = self._facts, self._facts["call"]
        share = _over(facts["steps_seconds"], call["median"])
        launch = duration(facts["launch_seconds"])
        lines = [
            ("call", f"{duration(call['median'])} on the device, the median of {call['runs']} runs"),
            (
                "steps",
                f"{duration(facts['steps_seconds'])} together" + f", {share or 0:.1%} of that" * bool(share),
            ),
            ("back to back", f"{duration(call['back_to_back'])} a call, with the host's launching"),
            (
                "roofs",
                f"{figure(facts['bandwidth_gbps'])} GB/s; an empty launch takes {launch}",
            ),
        ]
        if facts["reading_seconds"]:
            lines.insert(
                2, ("clock", f"{duration(facts['reading_seconds'])} a reading, taken out of the steps")
            )
        if share and abs(share - 1) > 0.05 and call["median"] > 1e-3:
            lines.append(("note", "the two differ this much where other work disturbs the device"))
        return Section(headline(facts), lines)

    def _rows(self) -> list[Sequence[str]]:
        steps, total = self._facts["steps"], self._facts["steps_seconds"]
        rows: list[Sequence[str]] = [_HEAD]
        for name, first, last, site in _spans(self._sites, 0):
            seconds = sum(step["median"] for step in steps[first:last])
            share = f"{_over(seconds, total) or 0:.0%}"
            if site:
                rows.append(_row(name, steps[first], share))
            else:
                rows.append([name, duration(seconds), "", "", "", share, "", "", "", ""])
        return [*rows, _row("whole call", self._facts["call"], "")]


def _spans(
    sites: Sequence[Site], depth: int, indent: str = ""
) -> Iterator[tuple[str, int, int, Site | None]]:
    """The steps, each after the smaller problems of several steps that start with it, with their ranges."""
    for node, members in groupby(sites, lambda site: site.nodes[depth] if depth < len(site.nodes) else None):
        group = list(members)
        if node is None:
            for site in group:
                yield (
                    f"{indent}{site.number} {site.generator}, {site.role}",
                    site.number - 1,
                    site.number,
                    site,
                )
        elif depth and len(group) > 1:
            yield indent + title(node), group[0].number - 1, group[-1].number, None
            yield from _spans(group, depth + 1, f"{indent}  ")
        else:
            yield from _spans(group, depth + 1, indent)


def _least_seconds(site: Site, roofline: Roofline, launch: float) -> dict[str, float]:
    """By each limit."""
    (flops, nbytes), tensor = site.work, wording.tensor_work(site.step)
    least = {"memory": nbytes / roofline.bandwidth, "launch": launch}
    if flops and tensor:
        least["compute"] = flops * tensor[1] / roofline.tensor_peak(tensor[0])
    elif flops:
        least["compute"] = flops / roofline.peak(element_type(site))
    return least


def _rates(samples: Samples, flops: float, nbytes: float, least: Mapping[str, float]) -> dict[str, Any]:
    limit = max(least, key=least.__getitem__)
    return asdict(samples) | {
        "flops": flops,
        "bytes": nbytes,
        "gflops": _over(flops / 1e9, samples.median),
        "gbps": _over(nbytes / 1e9, samples.median),
        "roof_seconds": least[limit],
        "roof_share": _over(least[limit], samples.median),
        "limit": limit,
    }


def _over(top: float, seconds: float) -> float | None:
    """A clock too coarse to have ticked gives no figure."""
    return top / seconds if seconds > 0 else None


def _row(name: str, rates: Mapping[str, Any], share: str) -> list[str]:
    return [
        name,
        *(duration(rates[each]) for each in ("median", "mean", "deviation")),
        str(rates["pruned"]),
        share,
        *(figure(rates[each]) if rates[each] else "" for each in ("gflops", "gbps")),
        f"{rates['roof_share']:.0%}" if rates["roof_share"] else "",
        rates["limit"],
    ]
