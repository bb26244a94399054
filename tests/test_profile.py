"""profile, its trace, and bench's page. How long things take is for benchmarks/explaining.py."""

import csv
import io
import json
import re
from dataclasses import replace
from functools import partial
from html.parser import HTMLParser
from itertools import accumulate, pairwise

import numpy as np
import pytest
from support import random
from typer.testing import CliRunner

import kernsmith as ks
from kernsmith.bench import ceilings, measure, roofline
from kernsmith.cli.commands import app
from kernsmith.explain import timings
from kernsmith.explain.timings import _StandIns
from kernsmith.runtime import Samples, Stopwatch


@pytest.fixture(autouse=True, scope="module")
def quick_roofs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(measure, "array_bytes", lambda device: 1 << 20)
        patch.setattr(
            measure,
            "race",
            lambda queue, rivals, **_: {name: queue.time(run, 1) for name, run in rivals.items()},
        )
        patch.setattr(ceilings, "_ROUNDS", 64)
        yield
    roofline.roofline_of.cache_clear()
    roofline.peak_of.cache_clear()


def run(command, *more):
    return CliRunner().invoke(app, [*command.split(), *map(str, more)])


def test_outliers_are_pruned_and_counted():
    samples = Samples.of([1.0, 3.0] * 10 + [50.0])
    assert samples == Samples(runs=21, pruned=1, mean=2, median=3, deviation=1, least=1, most=3)
    assert Samples.of([0.1] * 7).pruned == Samples.of([0.1]).pruned == 0


def test_a_stopwatch_gives_each_lap_its_own_time(device):
    watch = device.queue.stopwatch(3)
    laps = [partial(ceilings.idler(device.queue, rounds), watch.queue) for rounds in (1, 1 << 21, 1)]
    device.queue.finish()
    runs = []
    for _ in range(5):
        watch.run(laps)
        runs.append(np.diff(watch.readings()))
    assert np.min(runs, axis=0).argmax() == 1


def test_what_readings_cost_is_measured_and_taken_out_of_the_steps(monkeypatch, device):
    class Simulated(Stopwatch):
        """Each launch takes 5 us, and each reading 2."""

        delays, queue = True, device.queue

        def run(self, laps):
            self.times = [0, *accumulate(2e-6 + 5e-6 * len(lap() or [0]) for lap in laps)]

        def readings(self):
            return self.times

    monkeypatch.setattr(type(device.queue), "stopwatch", lambda *_: Simulated())
    monkeypatch.setattr(timings, "race", lambda *_, **__: {"call": 1})
    plan = ks.plan(ks.fft.fft, ks.empty((3, 1200), "complex64"), config={"SPLIT": (30, 40)})
    found = timings.take_timings(plan._subject, runs=1)
    assert (found.delay, found.launch) == pytest.approx((2e-6, 5e-6))
    assert [*found.readings[0], *found.wholes] == pytest.approx([0, 7e-6, 12e-6, 12e-6])


def test_each_step_has_its_times_rates_and_limit(tmp_path):
    done = run(
        "profile fft 1200 --batch 30 SPLIT=30x40 --runs 4 --json --trace", trace := tmp_path / "trace.json"
    )
    report = json.loads(done.stdout)
    steps, call = report["steps"], report["call"]
    assert (
        sum(each["flops"] for each in steps) == call["flops"] == pytest.approx(5 * 30 * 1200 * np.log2(1200))
    )
    assert [each["bytes"] for each in (*steps, call)] == [2 * 30 * 1200 * 8] * 3
    assert report["steps_seconds"] == sum(each["median"] for each in steps)
    for each in (*steps, call):
        assert (each["runs"], each["limit"] in ("memory", "compute", "launch")) == (4, True)
        assert 0 < each["least"] <= each["mean"] <= each["most"]
        assert each["gflops"] == pytest.approx(each["flops"] / each["median"] / 1e9)
        assert each["roof_share"] >= each["gbps"] / report["bandwidth_gbps"] * 0.999

    slices = [each for each in json.loads(trace.read_text())["traceEvents"] if each["ph"] == "X"]
    assert [each["cat"] for each in slices] == ["call", "step", "step"] * 4
    for whole, first, second in zip(*[iter(slices)] * 3, strict=True):
        assert (whole["ts"], whole["dur"]) == pytest.approx((first["ts"], first["dur"] + second["dur"]))
    assert all(one["ts"] + one["dur"] < other["ts"] for one, other in pairwise(slices[::3]))
    assert np.median([each["dur"] for each in slices[1::3]]) == pytest.approx(
        steps[0]["median"] * 1e6, abs=0.01
    )


def test_the_limit_that_binds(monkeypatch):
    plan = ks.plan(ks.fft.fft, ks.empty((30, 1200), "complex64"), config={"SPLIT": (30, 40)})
    for limit, (bandwidth, peak) in {
        "memory": (1, 1e30),
        "compute": (1e30, 1),
        "launch": (1e30, 1e30),
    }.items():
        monkeypatch.setattr(roofline.roofline_of(plan.device), "bandwidth", bandwidth)
        monkeypatch.setattr(roofline.Roofline, "peak", lambda self, dtype, peak=peak: peak)
        assert {each["limit"] for each in plan.profile(runs=1).to_dict()["steps"]} == {limit}


def test_it_leaves_the_callers_arrays_alone_and_reads_well(device):
    x = ks.asarray(values := random(3000))
    plan = ks.plan(ks.blas.scal, x, alpha=3)
    profile = plan.profile(runs=2)
    assert np.array_equal(x.numpy(), values)
    assert re.search(r"\nstep +median.*\n1 map lines, compute +[\d.,]+ [um]s .*\nwhole call", str(profile))
    assert profile._repr_html_().count("<tr>") >= 3
    (row,) = csv.DictReader(io.StringIO(run("profile scal 3000 --runs 2 --csv").stdout))
    assert (row["kernel"], row["runs"]) == ("map_lines", "2")

    stand_ins, seen = _StandIns(plan._subject, queue := device.queue), np.empty((2, 3000), np.float32)
    for into in seen:
        stand_ins.restore(queue)
        plan._schedule.launch(queue, stand_ins.addresses, [3])
        queue.download(stand_ins.addresses[0], into.view(np.uint8))
    assert np.array_equal(*seen)
    assert 2 < abs(seen).max() <= 3


def test_arrays_too_large_for_the_device_are_refused_before_any_is_made():
    done = run("profile copy 2000000x2000000")
    assert (done.exit_code, "out of memory: 32,000,0" in done.stderr) == (1, True)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += f"{data}\n"


def test_the_page_stands_alone_and_names_stay_text(device, tmp_path):
    pytest.importorskip("matplotlib"), pytest.importorskip("jinja2")
    path, name = tmp_path / "<b onclick=x>&.html", '<script>alert("$x$")</script>'
    with ks.device(replace(device, name=name)):
        done = run("bench fft 60 --batch 50 --json --html", path)
    (result,), page = json.loads(done.stdout)["results"], Page(path.read_text())
    assert (page.tags.count("svg"), "script" in page.tags) == (2, False)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    for text in (name, path.name, result["problem"], "Roofline", *result["peers"]):
        assert text in page.text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("profile", "name a problem"),
        ("profile copy 9 --runs 0", "runs must be"),
        ("profile copy 9 --trace no/such/folder.json", "--trace cannot write"),
        ("bench copy 9 --html .", "--html cannot write"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(command, message):
    done = run(command)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
