"""ks.tune, and trials on the device."""

import json
import math
import os
import tempfile

import numpy as np
import pytest
from rigged import Rigged
from support import assert_convolution, assert_like_scipy, assert_product, python, random
from tuner_support import descendants, is_gone, measured

import kernsmith as ks
from kernsmith.core.errors import DeviceError
from kernsmith.database import Store
from kernsmith.database.records import spell, unspell
from kernsmith.tuning import station as stations
from kernsmith.tuning.scratch import scratch_folder
from kernsmith.tuning.session import Options, Session
from kernsmith.tuning.station import Station
from kernsmith.tuning.worker import StartError, Worker

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture(scope="module")
def station(device):
    with Station(device) as opened:
        yield opened


def tuned(station, *habits, budget=10_000):
    """The winner's habit, and each tried habit's trial."""
    job = Rigged.job(*habits)
    with Store(writable=True) as store:
        tuning = Session(job, station, store, Options(budget)).run()
    return job.problem.habit(tuning.config), {job.problem.habit(each.config): each for each in tuning.trials}


def test_the_winner_serves_this_process_and_the_next(station, database):
    x = ks.asarray(values := random(5000))
    ks.copy(x)  # so that there is a binding to forget
    assert tuned(station, "slow", "sound")[0] == "sound"
    heard = []
    fixed = {"COPY_DIMX": 8, "COPY_DIMY": 1, "COPY_VW": 1, "COPY_WPT": 2}
    tuning = ks.tune(ks.copy, x, budget=10_000, config=fixed, progress=lambda *news: heard.append(news))
    assert fixed.items() <= tuning.config.items()
    assert (tuning.trials, heard, tuning.resumed) == ((), [], 2)
    assert ks.plan(ks.copy, x).config == tuning.config
    assert np.array_equal(ks.copy(x).numpy(), values)
    later = "import json, kernsmith as ks; print(json.dumps(ks.plan(ks.copy, ks.empty(5001, 'f')).config))"
    assert json.loads(python("-c", later).stdout) == tuning.config
    assert [section.choice for section in measured(database)] == [spell(tuning.config)]


def test_the_arrays_are_left_alone_and_every_candidate_is_right():
    x, heard = random((24, 60), "complex64"), []
    a, c = ks.asarray(x), ks.asarray(x[:, :24])
    before = set(descendants(os.getpid()))
    call = ks.blas.gemm, a, a[::-1], c
    tuning = ks.tune(*call, transb="C", beta=0.5, budget=3, progress=lambda *news: heard.append(news))
    assert {trial.status for trial in tuning.trials} == {"ok"}
    assert [attempt for attempt, _ in heard] == list(tuning.trials)
    assert heard[-1][1] == min(trial.seconds for trial in tuning.trials)
    assert np.array_equal(a.numpy(), x)
    assert np.array_equal(c.numpy(), x[:, :24])
    assert all(map(is_gone, set(descendants(os.getpid())) - before))
    assert ks.plan(*call, transb="C", beta=0.5).config == tuning.config
    ks.blas.gemm(*call[1:], transb="C", beta=0.5)
    assert_product(c.numpy(), x, x[::-1].conj().T, 1, 0.5, x[:, :24])


def test_faulty_candidates_are_logged_and_never_win(station, database):
    expected = {
        "slow": ("ok", ""),
        "crashes": ("crashed", "code -11"),
        "crashes the compiler": ("crashed", "code -11"),
        "raises": ("failed", "a bug in the generator"),
        "falls short": ("wrong", "the error allowed"),
        "overruns": ("wrong", "wrote outside the output"),
        "spoils the input": ("wrong", "wrote to an input"),
        "falls short if ragged": ("wrong", "the error allowed"),
        "overruns if ragged": ("wrong", "wrote outside the output"),
        "crashes if ragged": ("crashed", "code -11"),
    }
    winner, trials = tuned(station, *expected)
    assert winner == "slow"
    assert {habit: trial.status for habit, trial in trials.items()} == {h: e[0] for h, e in expected.items()}
    assert all(expected[habit][1] in trial.detail for habit, trial in trials.items())
    (section,) = measured(database)
    assert [unspell(config) for config in section.times] == [trials["slow"].config]
    assert tuned(station, *expected) == ("slow", {})


def test_a_candidate_that_spoils_the_input_does_not_fail_the_next(station):
    job = Rigged.job("sound", "spoils the input")
    sound, spoiler = (
        spell(job.problem.configure(station.target.limits, {"COPY_WPT": n}).settings) for n in (1, 2)
    )
    for config in (sound, spoiler):
        station.trial(job, config, math.inf)
    assert station.trial(job, sound, math.inf).status == "ok"


def test_the_search_goes_on_after_a_hang(station, monkeypatch):
    assert tuned(station, "slow")[0] == "slow"  # drivers that compile at the first launch have now done so
    monkeypatch.setattr(stations, "LEAST_RUN_SECONDS", 4)
    winner, trials = tuned(station, "slow", "hangs", "sound")
    assert (winner, trials["hangs"].status, trials["sound"].status) == ("sound", "hung", "ok")


def test_a_compiler_has_a_deadline(station, monkeypatch):
    monkeypatch.setattr(stations, "COMPILE_SECONDS", 0.2)
    job = Rigged.job("hangs the compiler")
    config = spell(job.problem.configure(station.target.limits).settings)
    assert station.trial(job, config, math.inf).status == "hung"


def test_the_end_of_the_budget_stops_a_compiler_without_blaming_the_config(station, monkeypatch):
    tuned(station, "sound")
    monkeypatch.setattr(stations, "COMPILE_SECONDS", 10_000)
    assert tuned(station, "sound", "hangs the compiler", budget=0.5) == ("sound", {})


def test_a_wrong_default_is_replaced(station):
    winner, trials = tuned(station, "falls short", "slow")
    assert (winner, trials["falls short"].status) == ("slow", "wrong")


def test_nothing_is_stored_as_the_winner_if_nothing_is_right(station, database):
    with pytest.raises(DeviceError, match="no config gave the right result"):
        tuned(station, "falls short", "overruns")
    assert [section.choice for section in measured(database)] == [None]


def test_a_worker_that_cannot_start_blames_no_config(tmp_path):
    (tmp_path / "kernsmith.py").write_text("raise SystemExit(5)")
    with pytest.raises(StartError, match="code 5 as it started"):
        Worker({"PYTHONPATH": str(tmp_path)}).call(10, abs, 1)


def test_a_scratch_folder_in_use_is_not_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch_folder() as first, scratch_folder() as second:
        assert (first.is_dir(), second.is_dir()) == (True, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (3, {"budget": 0}, "budget"),
        (3, {"budget": math.nan}, "budget"),
        (3, {"budget": math.inf}, "budget"),
        (3, {"seed": -1}, "seed"),
        (3, {"config": {"COPY_VW": 3}}, "COPY_VW"),
        (0, {}, "nothing to tune"),
    ],
)
def test_bad_requests(size, options, message):
    with pytest.raises(ValueError, match=message):
        ks.tune(ks.copy, random(size), **options)


def test_the_passes_of_a_transform_are_tuned_first(database):
    x = random((2, 3, 4, 5, 6), "complex64")
    tuning = ks.tune(ks.fft.fftn, x, axes=(1, 2, 3, 4), budget=1)
    assert [bool(each.config["RADICES"]) for each in (*tuning.passes, tuning)] == [True, True, False]
    assert_like_scipy("fftn", ks.fft.fftn(x, axes=(1, 2, 3, 4)), x, axes=(1, 2, 3, 4))


def test_a_convolution_is_tuned_through_its_transforms(database):
    a, b = random(3000), random(20, seed=1)
    tuning = ks.tune(ks.fft.convolve, a, b, budget=1)
    assert len(tuning.passes) == 1
    assert_convolution(ks.fft.convolve(a, b), a, b)
