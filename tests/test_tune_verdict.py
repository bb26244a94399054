"""Which config wins, on a crew whose timings are scripted."""

import math
from concurrent.futures import Future

import pytest
from rigged import Rigged
from tuner_support import measured

from kernsmith.core.errors import DeviceError
from kernsmith.database import Store, Target, Trial
from kernsmith.database.records import unspell
from kernsmith.tuning.session import Options, Session


def number(config):
    return unspell(config)["COPY_WPT"]


class Scripted:
    """Config n takes times[n - 1] in its trial, and in each of `rematches` in turn. None is a crash."""

    width = 2

    def __init__(self, device, times, *rematches):
        self.target, self.times, self.rematches = Target.of(device), times, list(rematches or [times])
        self.started, self.examined = [], []

    def start(self, job, config, best):
        self.started.append(number(config))
        seconds, future = self.times[number(config) - 1], Future()
        future.set_result(Trial(seconds) if seconds else Trial(None, "crashed"))
        return future

    def compare(self, job, configs, best):
        times = self.rematches.pop(0) if len(self.rematches) > 1 else self.rematches[0]
        found = {config: times[number(config) - 1] for config in configs}
        return found if all(found.values()) else Trial(None, "crashed")

    def examine(self, job, config, best):
        self.examined.append(number(config))

    def abandon(self):
        pass

    def tune(self, budget=10_000, **options):
        with Store(writable=True) as store:
            job = Rigged.job(*["sound"] * len(self.times))
            return Session(job, self, store, Options(budget, **options)).run()


@pytest.fixture
def crew(device, database):
    return lambda *script: Scripted(device, *script)


@pytest.mark.parametrize(
    ("script", "winner"),
    [
        pytest.param([[1, 0.5]], 2, id="two points"),
        pytest.param([[1]], 1, id="one point"),
        pytest.param([[1, 0.995]], 1, id="within the margin"),
        pytest.param([[1, 0.5], [1, 1.1]], 1, id="lucky in its trial"),
        pytest.param([[1, 0.5], [1, 0.5], [1, 1]], 1, id="lucky among the finalists"),
        pytest.param([[1, 0.5, 0.6], [1, 0.7, 0.6]], 3, id="the finals decide"),
        pytest.param([[1, 0.5, 0.6], [1, None, 0.6]], 3, id="a crash in the finals"),
        pytest.param([[None, 2, 3]], 2, id="a default that crashes"),
    ],
)
def test_the_default_stays_unless_it_is_really_beaten(crew, script, winner):
    scripted = crew(*script)
    tuning = scripted.tune()
    assert (tuning.config["COPY_WPT"], scripted.examined) == (winner, [winner])
    assert tuning.seconds <= tuning.default_seconds
    assert sorted(scripted.started) == list(range(1, len(script[0]) + 1))


def test_the_config_in_use_defends_its_place_against_fixed_parameters(crew):
    assert crew([1, 2, 0.5]).tune(fixed={"COPY_WPT": 2}).config["COPY_WPT"] == 1
    assert crew([1, 2, 0.5]).tune(fixed={"COPY_WPT": 3}).config["COPY_WPT"] == 3
    assert crew([1, 2, 0.5]).tune(fixed={"COPY_WPT": 1}).config["COPY_WPT"] == 3


def test_an_exhaustive_search_tries_each_config_once_and_in_turn(crew):
    scripted = crew([9, 8, None, 1, 5, 4])
    assert scripted.tune(math.inf, exhaustive=True).config["COPY_WPT"] == 4
    assert scripted.started == [1, 2, 3, 4, 5, 6]


def test_the_shortest_budget_still_checks_the_default(crew):
    scripted = crew([2, 1])
    assert scripted.tune(1e-9).config["COPY_WPT"] == 1
    assert scripted.started == scripted.examined == [1]


def test_an_interrupted_search_resumes(crew):
    times = [1 + abs(n - 9) for n in range(16)]
    first, second, heard = crew(times), crew(times), []

    def interrupt(attempt, best):
        heard.append(attempt.config["COPY_WPT"])
        if len(heard) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        first.tune(progress=interrupt)
    tuning = second.tune()
    assert (tuning.resumed, tuning.config["COPY_WPT"]) == (5, 10)
    assert sorted(heard + second.started) == list(range(1, 17))


def test_only_the_default_is_tried_again_after_a_crash(crew):
    with pytest.raises(DeviceError, match="no config gave the right result"):
        crew([None, None]).tune()
    again = crew([1, 0.5])
    assert (again.tune().config["COPY_WPT"], again.started) == (1, [1])


def test_a_winner_that_fails_later_stops_serving(crew, database):
    crew([1, 0.5]).tune()

    def interrupt(attempt, best):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        crew([1, 0.5], [1, None]).tune(progress=interrupt)
    assert [section.choice for section in measured(database)] == [None]
