"""Pictures of a run: a preset's table as a heat map, a size sweep as curves, and other tests as bars."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .records import grid
from .survey import Outcome, Table

_MOST_LABELS = 100
"""Along one side. Beyond that only some are written, and cells carry no figures."""


class Plot:
    """Made before the run, so that a picture that cannot be saved is known at once."""

    def __init__(self, path: Path) -> None:
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise ValueError('--plot needs matplotlib; pip install ".[plot]" brings it') from None
        if path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg", ".jpeg"):
            raise ValueError(f"--plot takes a .png, .svg, .pdf or .jpg file, not {path}")
        self._path = path
        self.figure: Any = Figure(layout="constrained", figsize=(8, 5))

    def draw(self, table: Table | None, outcomes: Sequence[Outcome], device: str) -> None:
        axes = self.figure.subplots()
        if table:
            self._heat_map(axes, table, outcomes)
        elif len({each.case.number for each in outcomes}) < len(outcomes):
            self._curves(axes, outcomes)
        else:
            self._bars(axes, outcomes)
        title = table.heading[0] if table else "Each test's transfers together, CPU-timed"
        self.figure.suptitle(f"{title}\n{device}", fontsize=10, parse_math=False, wrap=True)
        self.figure.savefig(self._path, dpi=120)

    def _heat_map(self, axes: Any, table: Table, outcomes: Sequence[Outcome]) -> None:
        rows = grid(table, outcomes)
        speeds = np.array([[figures.get(column) for column in table.columns] for _, figures in rows], float)
        self.figure.colorbar(
            axes.imshow(speeds, aspect="auto", vmin=0, interpolation="nearest"), label="GB/s"
        )
        names = list(rows[0][0])
        varied = [name for name in names if len({labels[name] for labels, _ in rows}) > 1] or names
        self._label(axes.yaxis, [" / ".join(str(labels[name]) for name in varied) for labels, _ in rows])
        self._label(axes.xaxis, table.columns)
        axes.set_ylabel(" / ".join(varied))
        height, width = np.minimum(speeds.shape, _MOST_LABELS)
        self.figure.set_size_inches(max(8, 3 + 0.8 * width), max(3.5, 1.5 + 0.26 * height))
        if max(speeds.shape) <= _MOST_LABELS:
            top = np.nanmax(speeds, initial=0)
            for (y, x), speed in np.ndenumerate(speeds):
                text = f"{speed:.1f}" if speed > 0 else "FAIL" if table.columns[x] in rows[y][1] else "N/A"
                style = {"color": "white" if speed < 0.6 * top else "black", "fontsize": 8}
                axes.text(
                    x, y, text, ha="center", va="center", weight="bold" if speed == top else None, **style
                )

    def _curves(self, axes: Any, outcomes: Sequence[Outcome]) -> None:
        curves = defaultdict(list)
        for outcome in outcomes:
            if result := outcome.result:
                curves[_name(outcome)].append(
                    (result.total.nbytes / len(result.transfers), result.total.speed)
                )
        for name, points in curves.items():
            axes.plot(*zip(*points, strict=True), marker="o", label=name)
        axes.set_xscale("log", base=2)
        axes.set(xlabel="Bytes per transfer", ylabel="GB/s", ylim=(0, None))
        axes.grid(alpha=0.3)
        if 0 < len(curves) <= 20:
            axes.legend(fontsize=8)

    def _bars(self, axes: Any, outcomes: Sequence[Outcome]) -> None:
        axes.barh(range(len(outcomes)), [each.result.total.speed if each.result else 0 for each in outcomes])
        self._label(axes.yaxis, [_name(each) + " FAIL" * bool(each.error) for each in outcomes])
        axes.invert_yaxis()
        axes.set_xlabel("GB/s")
        self.figure.set_figheight(max(2.5, 1.5 + 0.26 * min(len(outcomes), _MOST_LABELS)))

    @staticmethod
    def _label(axis: Any, labels: Sequence[str]) -> None:
        step = 1 + (len(labels) - 1) // _MOST_LABELS
        axis.set_ticks(range(0, len(labels), step), labels[::step], fontsize=8)


def _name(outcome: Outcome) -> str:
    first, *others = outcome.case.transfers
    return f"{outcome.case.number}: {first}" + f" and {len(others)} more" * bool(others)
