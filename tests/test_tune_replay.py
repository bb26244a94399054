"""The search, on recorded spaces."""

import json
from itertools import product
from math import log2
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from support import python
from tuner_support import reported, run

from kernsmith.database.records import spell
from kernsmith.tuning import replay

CACHES = Path(__file__).parent.parent.parent / "shared/data/kernel-tuner-gemm"
STENCIL = {
    "block_x": [8, 16, 32, 64, 128, 256],
    "block_y": [1, 2, 4, 8, 16],
    "tile": [1, 2, 3, 4, 6],
    "method": ["direct", "shared", "texture"],
    "unroll": [False, True],
    "overlap": [-0.5, 0.0, 0.25, 0.75],
}


def stencil(block_x, block_y, tile, method, unroll, overlap, threads=256):
    """Milliseconds on a device that likes groups of so many threads. Three configs in ten fail."""
    if block_x * block_y > 1024 or (method == "shared" and block_y * tile > 16):
        return "RuntimeFailedConfig"
    if method == "texture" and unroll and tile > 1:
        return "CompilationFailedConfig"
    costs = [
        0.2 * abs(log2(block_x * block_y / threads)),
        0.1 * abs(log2(block_x / 64)),
        0.2 * abs(log2(tile / 3)),
        {"direct": 0.3, "shared": 0, "texture": 0.15}[method],
        0.1 * (not unroll),
        0.3 * abs(overlap - 0.25),
    ]
    return round(float(np.prod(np.add(costs, 1))), 6)


def records(time, space=STENCIL):
    configs = (dict(zip(space, values, strict=True)) for values in product(*space.values()))
    return [(config, time(**config)) for config in configs]


@pytest.fixture
def cache(tmp_path):
    """Writes a Kernel Tuner cache."""

    def write(time, space=STENCIL, device="GPU", kernel="stencil"):
        document = {"device_name": device, "kernel_name": kernel, "problem_size": [4096, 4096]}
        document |= {"tune_params_keys": list(space), "tune_params": space}
        document["cache"] = {
            ",".join(map(str, config.values())): config | {"time": each}
            for config, each in records(time, space)
        }
        (path := tmp_path / f"{device}.json").write_text(json.dumps(document))
        return path

    return write


def times_of(time):
    return {spell(config): None if isinstance(each, str) else each for config, each in records(time)}


def evaluations(times, priors, seeds=5):
    """The median count until a config is within 95% of the best."""
    goal = min(filter(None, times.values())) / 0.95
    orders = (enumerate(replay.replay(times, priors, seed), start=1) for seed in range(seeds))
    return median(
        next(n for n, each in order if (times[each] or 1e9) <= goal or n == 300) for order in orders
    )


def test_the_report_is_of_a_recorded_config_and_repeats_with_its_seed(cache):
    words = "--replay", cache(stencil), "--evaluations", 25, "--json", "--seed"
    first, *others = (reported(run(*words, seed)) for seed in (1, 2, 3))
    assert (first["evaluations"], first["optimum_time"]) == (25, 1)
    assert first["best_time"] == stencil(**first["config"])
    assert [type(first["config"][name]) for name in STENCIL] == [int, int, int, str, bool, float]
    assert any(each != first for each in others)
    again = python("-m", "kernsmith", "tune", *map(str, words), "1", KERNSMITH_DEVICE="cuda:77")
    assert json.loads(again.stdout) == first


def test_the_search_needs_a_fraction_of_what_chance_does():
    times = times_of(stencil)
    assert sum(each is not None and each <= 1 / 0.95 for each in times.values()) == 1  # of 3600
    assert evaluations(times, []) <= 90


def test_a_like_devices_prior_shortens_the_search():
    times, prior = times_of(stencil), times_of(lambda **config: stencil(**config, threads=64))
    assert evaluations(times, [prior]) <= evaluations(times, []) / 2


@pytest.mark.parametrize("kind", ["reversed", "shuffled", "another optimum", "fastest where it fails"])
def test_a_misleading_prior_does_not_wreck_the_search(kind):
    times = times_of(stencil)
    prior = {
        "reversed": {config: each and 1 / each for config, each in times.items()},
        "shuffled": dict(zip(times, np.random.default_rng(0).permutation(list(times.values())), strict=True)),
        "another optimum": dict(zip(times, reversed(times.values()), strict=True)),
        "fastest where it fails": {config: each or 0.1 for config, each in times.items()},
    }[kind]
    assert evaluations(times, [prior], seeds=3) <= 120


def test_priors_are_given_by_file_and_may_cover_another_space(cache):
    other = {name: values[1:] for name, values in STENCIL.items()} | {
        "method": ["shared", "novel"],
        "pad": [0],
    }
    prior = cache(lambda pad, method, **rest: stencil(method="shared", **rest), other, "other")
    failing = cache(lambda **_: "InvalidConfig", device="failing")
    words = "--replay", cache(stencil), "--prior", prior, "--prior", failing, "--evaluations", 20, "--json"
    assert reported(run(*words))["best_time"] == 1


@pytest.mark.parametrize("times", [[2.5], [2.5, 1.5], [1.5, "InvalidConfig"], [1e20, 3, 3, 3], [4] * 12])
@pytest.mark.parametrize("learning", [False, True])
def test_a_tiny_space_ends_with_its_best(cache, times, learning):
    path = cache(lambda n: times[n], {"n": list(range(len(times)))})
    found = reported(run("--replay", path, "--json", *["--prior", path] * learning))
    best = min(each for each in times if not isinstance(each, str))
    assert (found["best_time"], times[found["config"]["n"]], found["evaluations"]) == (best, best, len(times))


def test_a_space_in_which_everything_fails(cache):
    done = run("--replay", cache(lambda n: "RuntimeFailedConfig", {"n": list(range(30))}), "--json")
    nothing = dict.fromkeys(["best_time", "optimum_time", "found_at", "config"])
    assert reported(done) == nothing | {"evaluations": 30}
    assert "failed" in done.stderr


def test_an_exhaustive_replay_finds_the_optimum(cache):
    found = reported(run("--replay", cache(stencil), "--exhaustive", "--json"))
    assert (found["best_time"], found["evaluations"]) == (1, 3600)


def test_a_time_of_zero_is_refused_by_name(cache):
    done = run("--replay", cache(lambda n: n, {"n": [0, 1, 2]}), "--csv")
    assert done.stdout.splitlines()[1].split(",")[:3] == ["1.0", "1.0", "2"]
    assert "n=0 has the time 0" in done.stderr


def test_files_that_cannot_be_replayed(cache, tmp_path):
    space = {"n": [1, 2]}
    one, other = cache(lambda n: n, space), cache(lambda n: n, space, "other", "convolution")
    (junk := tmp_path / "junk.txt").write_text("{")
    for words, message in (
        ([tmp_path], "holds 2 spaces"),
        ([one, "--prior", other], "no timings of kernel-tuner:stencil"),
        ([junk], "not valid JSON"),
        ([cache(lambda n: n, {"n": []}, "empty")], "holds no timings"),
    ):
        done = run("--replay", *words)
        assert (done.exit_code, message in done.stderr) == (2, True), done.stderr


@pytest.mark.skipif(not CACHES.is_dir(), reason="needs ../shared/data")
def test_real_gpus_learn_from_each_other():
    target, *priors = (CACHES / f"RTX_{name}.json.gz" for name in ("3090", "2080_Ti", "Titan", "3060_laptop"))
    found = reported(
        run("--replay", target, *(f"--prior={each}" for each in priors), "--evaluations=30", "--json")
    )
    assert found["optimum_time"] == pytest.approx(5.658, abs=5e-4)
    assert found["best_time"] <= found["optimum_time"] / 0.95
