import json
from dataclasses import replace

import numpy as np
import pytest
from support import assert_transform, python, random

import kernsmith as ks
from kernsmith.kernels.copy import Copy
from kernsmith.plans import forget_bindings

SLOW = {"COPY_DIMX": 1, "COPY_DIMY": 1, "COPY_VW": 1, "COPY_WPT": 1}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNSMITH_CACHE", str(tmp_path))
    yield
    forget_bindings()


def test_the_winner_serves_this_process_and_the_next():
    x = ks.asarray(random(1 << 22))
    tuning = ks.tune(ks.copy, x, budget=3, config=SLOW)
    assert SLOW.items() <= tuning.trials[0].config.items()
    assert len(tuning.trials) > 1
    assert tuning.saved
    assert ks.plan(ks.copy, x).config == tuning.config
    later = "import json, kernsmith as ks; print(json.dumps(ks.plan(ks.copy, ks.empty(4000000, 'f')).config))"
    assert json.loads(python("-c", later).stdout) == tuning.config


@pytest.mark.parametrize("family", ["gemm", "fft"])
def test_the_arrays_are_left_alone_and_every_candidate_is_right(family):
    x = random((24, 60), "complex64")
    a, c = ks.asarray(x), ks.asarray(x[:, :24])
    if family == "gemm":
        tuning = ks.tune(ks.blas.gemm, a, a[::-1], c, transb="C", beta=0.5, budget=3)
    else:
        tuning = ks.tune(ks.fft.ifft, a, out=a, norm="ortho", budget=3)
        assert_transform(ks.fft.ifft(x), x, inverse=True)
    assert [trial.fault for trial in tuning.trials] == [None] * len(tuning.trials)
    assert np.array_equal(a.numpy(), x)
    assert np.array_equal(c.numpy(), x[:, :24])


@pytest.mark.parametrize(("extra", "fault"), [(-1, "wrong result"), (1, "wrote outside")])
def test_a_faulty_candidate_never_wins(monkeypatch, extra, fault):
    x, lower = ks.empty(5000, "float32"), Copy.lower
    sound = ks.plan(ks.copy, x).config

    def lower_badly(problem, config, limits, arena):
        if config.settings != sound:
            source, target = (
                problem.source.with_axes([(5000 + min(0, extra), 1)]),
                problem.target.with_axes([(5000 + extra, 1)]),
            )
            problem = replace(problem, source=source, target=target)
        return lower(problem, config, limits, arena)

    monkeypatch.setattr(Copy, "lower", lower_badly)
    tuning = ks.tune(ks.copy, x, budget=2)
    assert len(tuning.trials) > 1
    assert all(fault in trial.fault for trial in tuning.trials[1:])
    assert tuning.config == sound


def test_a_space_smaller_than_the_budget_ends(monkeypatch):
    monkeypatch.setattr(Copy, "space", lambda problem, limits: {"COPY_WPT": (1, 2)})
    assert len(ks.tune(ks.copy, ks.empty(5000, "float32"), budget=500).trials) == 2


def test_bad_requests():
    with pytest.raises(ValueError, match="budget"):
        ks.tune(ks.copy, random(3), budget=0)
    with pytest.raises(ValueError, match="nothing to tune"):
        ks.tune(ks.copy, random(0))
