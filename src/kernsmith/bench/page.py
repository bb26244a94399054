"""A run of the benchmark as one HTML page that needs nothing beside it."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from math import prod
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from ..core.text import duration, figure
from .measure import Bench
from .results import Result
from .spec import Spec, spell_settings

_OURS = "kernsmith"
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#555555"
_MARKERS = "osD^vP<X>"


class Page:
    """Made before the run, so that a page that cannot be written is known at once."""

    def __init__(self, path: Path) -> None:
        try:
            import jinja2
            import matplotlib.figure
        except ImportError:
            raise ValueError(
                '--html needs matplotlib and jinja2; pip install ".[plot]" brings them'
            ) from None
        self._path, self._matplotlib = path, matplotlib
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters |= {"figure": figure, "duration": duration, "settings": spell_settings}
        self._template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))

    def write(self, device: Mapping[str, Any], results: Sequence[Result], bench: Bench) -> None:
        groups = defaultdict(list)
        for result in results:
            spec = Spec.read(result.problem)
            groups[f"{spec.op}, {spec.dtype}"].append((spec, result))
        ratios = [each.ratio for each in results if each.ratio]
        names = list(dict.fromkeys([_OURS, *(peer for each in results for peer in each.peers)]))
        text = self._template.render(
            name=self._path.name,
            date=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
            device=device,
            bandwidth=bench.bandwidth / 1e9,
            results=results,
            ratio=geometric_mean(ratios) if ratios else None,
            worst=min(ratios, default=None),
            peers=names[1:],
            roofline=self._roofline(groups, bench),
            speeds=[self._speeds(title, members, names) for title, members in groups.items()],
        )
        self._path.write_text(text, "utf-8", "replace")

    def _roofline(self, groups: Mapping[str, Sequence[tuple[Spec, Result]]], bench: Bench) -> str:
        """Problems without operations, such as copies, lie along its left edge at their share of the roof."""
        axes = self._axes((9, 4.6), "Roofline of this run", "operations a byte", "GFLOP/s")
        pairs, bandwidth = [pair for members in groups.values() for pair in members], bench.bandwidth / 1e9
        intensities = [each.flops / each.traffic for _, each in pairs if each.flops]
        peaks = sorted({bench.peak(spec) / 1e9 for spec, _ in pairs})
        edge = min([0.1, *intensities]) / 2
        sweep = np.geomspace(edge / 1.3, 3 * max([peaks[-1] / bandwidth, *intensities]), 400)
        for peak in peaks:
            axes.plot(sweep, np.minimum(sweep * bandwidth, peak), color="#888888", linewidth=1)
            label = f"{figure(peak)} GFLOP/s "
            axes.text(sweep[-1], peak, label, ha="right", va="bottom", color="#555555", fontsize=8)
        axes.plot([], [], color="#888888", linewidth=1, label=f"roof, from {figure(bandwidth)} GB/s")
        for number, (title, members) in enumerate(groups.items()):
            xs = [each.flops / each.traffic or edge for _, each in members]
            ys = [x * each.traffic / each.seconds / 1e9 for x, (_, each) in zip(xs, members, strict=True)]
            hollow = {} if members[0][1].flops else {"markerfacecolor": "none"}
            label = title + " (no operations)" * bool(hollow)
            axes.plot(xs, ys, label=label, linestyle="none", **_style(number), **hollow)
        axes.set(xscale="log", yscale="log", xlim=(sweep[0], sweep[-1]))
        axes.margins(y=0.1)
        axes.figure.legend(loc="outside right upper", frameon=False, fontsize=8, ncols=1 + len(groups) // 22)
        return self._svg(axes)

    def _speeds(self, title: str, members: Sequence[tuple[Spec, Result]], names: Sequence[str]) -> str:
        axes = self._axes((4.6, 3.2), title, "size: the product of the shape", members[0][1].unit)
        points = sorted(((prod(spec.shape), result) for spec, result in members), key=lambda pair: pair[0])
        sizes = [size for size, _ in points]
        # Lines would suggest a curve between different problems of one size.
        line = {"linestyle": "-" if 1 < len(sizes) == len(set(sizes)) <= 64 else "none", "linewidth": 1}
        line["markersize"] = 5 if len(sizes) <= 64 else 2
        for number, name in enumerate(names):
            if found := list(_series(points, name)):
                axes.plot(
                    *zip(*found, strict=True), label=name, zorder=3 - bool(number), **_style(number) | line
                )
        ceilings = [result.ceiling for _, result in points]
        axes.plot(sizes, ceilings, "_", color="#888888", markersize=12, label="ceiling")
        axes.set(xscale="log", xlim=(sizes[0] / 2, sizes[-1] * 2), ylim=(0, None))
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        if len(set(sizes)) <= 3 and sizes[-1] < 100 * sizes[0]:
            axes.set_xticks(sorted(set(sizes)), [f"{size:,}" for size in sorted(set(sizes))])
        axes.figure.legend(loc="outside lower center", frameon=False, fontsize=8, ncols=4)
        return self._svg(axes)

    def _axes(self, inches: tuple[float, float], title: str, across: str, up: str) -> Any:
        axes = self._matplotlib.figure.Figure(inches, layout="constrained").subplots()
        axes.set(title=title, xlabel=across, ylabel=up)
        axes.grid(color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
        return axes

    def _svg(self, axes: Any) -> str:
        """With its text as text, and without the prologue of a file of its own."""
        with self._matplotlib.rc_context({"svg.fonttype": "none"}):
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            axes.figure.savefig(
                text := io.StringIO(), format="svg", metadata=blank | {"Title": axes.get_title()}
            )
        return re.sub(r"(?s)^.*?(?=<svg)|<metadata>.*</metadata>", "", text.getvalue())


def _series(points: Sequence[tuple[int, Result]], name: str) -> Iterator[tuple[int, float]]:
    for size, result in points:
        if speed := result.speed if name == _OURS else result.peers.get(name):
            yield size, speed


def _style(number: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[number % len(_COLOURS)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 5,
    }
