"""Draw the README's plot: the wide suite's ratios to the vendor's library, by kind of operation and size.

    kernsmith bench --suite wide --json > wide.json
    python benchmarks/plot.py docs/speed.svg wide.json [MORE.json ...]

A point is one problem, as a function or as a plan: the geometric mean over the libraries' device arrays.
"""

import io
import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

PANELS = {
    "product": "Matrix products",
    "transform": "FFT, DCT, DST",
    "convolution": "Filter, convolve",
    "level 1": "BLAS level 1",
    "level 2": "BLAS level 2",
    "level 3": "BLAS level 3",
}
FORMS = {"plan": ("#0072b2", "o"), "function": ("#d55e00", "x")}
SIZES = {1 << 10: "1 KiB", 1 << 15: "32 KiB", 1 << 20: "1 MiB", 1 << 25: "32 MiB"}
LOWEST, HIGHEST = 0.25, 32
"""Ratios beyond these are drawn at the edge."""


def points(documents):
    """The size and the ratio of each problem, by kind and form."""
    ratios, found = defaultdict(list), defaultdict(list)
    for call in (call for document in documents for call in document["calls"]):
        if call["vendor_ratio"] and call["correct"] and not call["on_host"]:
            ratios[call["kind"], call["form"], call["bytes"], call["problem"]].append(call["vendor_ratio"])
    for (kind, form, size, _), each in ratios.items():
        found[kind, form].append((size, geometric_mean(each)))
    return found


def drawn(documents):
    found, device = points(documents), documents[0]["device"]
    figure = Figure((9, 4.8), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True, sharey=True)
    for axes, (kind, title) in zip(grid.flat, PANELS.items(), strict=True):
        for form, (colour, marker) in FORMS.items():
            pairs = [(size, min(max(ratio, LOWEST), HIGHEST)) for size, ratio in found[kind, form]]
            style = {"color": colour, "marker": marker, "markersize": 3.5, "linestyle": "none"}
            axes.plot([x for x, _ in pairs], [y for _, y in pairs], label=f"as a {form}", **style)
        ratios = [ratio for form in FORMS for _, ratio in found[kind, form]]
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_title(f"mean {geometric_mean(ratios):.1f}x" if ratios else "", loc="right", fontsize=10)
        axes.set(xscale="log", yscale="log", ylim=(LOWEST / 1.2, HIGHEST * 1.2))
        axes.set_xticks(list(SIZES), list(SIZES.values()))
        axes.set_yticks(ticks := [0.5, 1, 2, 4, 8, 16], [f"{each}x" for each in ticks])
        axes.minorticks_off()
        axes.tick_params(length=0, labelsize=9)
        axes.grid(axis="y", color="#e6e6e6")
        axes.axhline(1, color="#555555", linewidth=1)
        axes.spines[["top", "right", "left"]].set_visible(False)
    vendor = "cuBLAS and cuFFT" if device["id"].startswith("cuda") else "CLBlast and clFFT"
    figure.suptitle(f"Speed against {vendor} on random problems, {device['name']}", x=0.01, ha="left")
    figure.supxlabel("size of the largest array", fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="lower right", ncols=2, frameon=False, fontsize=9)
    return figure


def as_svg(figure):
    """With its text as text, and no more digits or markup than it needs."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text := io.StringIO(), format="svg", metadata=metadata)
    svg = re.sub(r"(\d\.\d\d)\d+", r"\1", re.sub(r"\n +", "\n", text.getvalue()))
    svg = re.sub(r"font-family: [^;\"]*", "font-family: sans-serif", svg)
    # A marker's definition has its stroke already, so each use needs only the fill.
    return re.sub(r'(<use [^>]*?) style="fill: (#\w+); [^"]*"', r'\1 fill="\2"', svg)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    target, *sources = map(Path, sys.argv[1:])
    figure = drawn([json.loads(each.read_text()) for each in sources])
    if target.suffix == ".svg":
        target.write_text(as_svg(figure))
    else:
        figure.savefig(target)
