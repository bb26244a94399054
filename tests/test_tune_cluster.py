"""kernsmith tune --cluster, on a Dask cluster of three processes on the loopback interface."""

import os
import signal
import socket
import sys
from dataclasses import replace

import pytest
from rigged import Rigged
from tuner_support import (
    SMALL_SPACE,
    after_trials,
    descendants,
    is_gone,
    measured,
    reported,
    run,
    start,
    trial_count,
    wait_until,
)

from kernsmith.database import Store
from kernsmith.runtime import current_queue
from kernsmith.tuning import cluster as clusters
from kernsmith.tuning import lending
from kernsmith.tuning.session import Options, Session

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
pytestmark = pytest.mark.usefixtures("database")

TINY_SPACE = [*SMALL_SPACE, "COPY_VW=1"]
"""Of 4 configs, besides the one in use."""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "memory_limit": 0}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options["local_directory"] = str(tmp_path_factory.mktemp("dask"))
    with (
        distributed.LocalCluster(n_workers=3, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


def pose_as(changes, idle_seconds=60):
    """On a worker: lend its device with another name or other limits, or with None no device."""

    def changed_queue():
        if changes is None:
            raise RuntimeError("there is no device")
        device = current_queue().context.device
        limits = replace(device.limits, **changes.get("limits", {}))
        return replace(device, name=changes.get("name", device.name), limits=limits).queue

    lending.current_queue, lending.IDLE_SECONDS = changed_queue, idle_seconds


def lend(client, *changes, **options):
    """The workers' process ids, in the order of the changes."""
    client.wait_for_workers(3, timeout=120)
    pids = client.run(os.getpid)
    for worker, each in zip(sorted(pids), changes, strict=True):
        client.run(pose_as, each, workers=[worker], **options)
    return [pids[worker] for worker in sorted(pids)]


def are_idle(pids):
    return all(is_gone(process) for pid in pids for process in descendants(pid))


def test_unlike_devices_are_kept_apart(client, database):
    pids = lend(client, {"name": "one"}, {"name": "other"}, None)
    done = run(*TINY_SPACE, "--cluster", client.scheduler.address)
    assert [(row["device"].split()[0], row["trials"], row["failed"]) for row in reported(done)] == [
        ("one", 5, 0),
        ("other", 5, 0),
    ]
    assert "left out: there is no device" in done.stderr
    assert sorted((each.device.name, len(each.times), bool(each.choice)) for each in measured(database)) == [
        ("one", 5, True),
        ("other", 5, True),
    ]
    assert are_idle(pids)


def test_a_namesake_with_other_limits_is_left_out(client):
    lend(client, {"limits": {"compute_units": 999}}, {}, {})
    warnings = []
    with clusters.crews_at(client.scheduler.address, warnings.append) as (crew,):
        assert crew.width == 2
    assert ["other limits" in each for each in warnings] == [True]


def test_faulty_candidates_do_not_take_the_workers_down(client):
    pids = lend(client, {}, None, None)
    job = Rigged.job("slow", "crashes", "falls short if ragged")
    with clusters.crews_at(client.scheduler.address, print) as (crew,), Store(writable=True) as store:
        tuning = Session(job, crew, store, Options(10_000)).run()
    assert job.problem.habit(tuning.config) == "slow"
    assert sorted(trial.status for trial in tuning.trials) == ["crashed", "ok", "wrong"]
    assert sorted(client.run(os.getpid).values()) == sorted(pids)


def test_ctrl_c_ends_the_run_and_frees_the_workers(client, database):
    pids = lend(client, {}, None, None)
    endless = "gemm", "64x64x64", "--exhaustive"
    with start(*endless, "--cluster", client.scheduler.address) as process:
        try:
            wait_until(lambda: trial_count(database))
            process.send_signal(signal.SIGINT)
            assert process.wait(120) != 0
        finally:
            process.kill()
    assert are_idle(pids)
    assert {trial.status for each in measured(database) for trial in each.trials.values()} == {"ok"}


def test_a_station_whose_client_is_silent_is_closed_and_opened_again(client):
    pids = lend(client, {}, None, None, idle_seconds=0.1)
    job, config = Rigged.job("sound"), '{"COPY_WPT":1}'
    with clusters.crews_at(client.scheduler.address, print) as (crew,):
        for _ in range(2):
            assert crew.start(job, config, 1).result().status == "ok"
            wait_until(lambda: are_idle(pids))


def kill_mid_run(client, monkeypatch, pid):
    orphans = []

    def kill():
        orphans.extend(descendants(pid))
        os.kill(pid, signal.SIGKILL)

    monkeypatch.setattr(Session, "_record", after_trials(2, kill))
    done = run(*SMALL_SPACE, "--cluster", client.scheduler.address)
    wait_until(lambda: all(map(is_gone, orphans)))
    wait_until(lambda: len(set(client.run(os.getpid, on_error="ignore").values()) - {pid}) == 3)
    return done


def test_a_lost_workers_trials_go_to_another(client, monkeypatch):
    pid, *_ = lend(client, {}, {}, None)
    done = kill_mid_run(client, monkeypatch, pid)
    assert [(row["trials"], row["failed"]) for row in reported(done)] == [(21, 0)]
    assert "is lost" in done.stderr


def test_losing_the_last_worker_fails_the_run_and_keeps_its_trials(client, database, monkeypatch):
    pid, *_ = lend(client, {}, None, None)
    done = kill_mid_run(client, monkeypatch, pid)
    assert (done.exit_code, "is gone" in done.stderr) == (1, True)
    (section,) = measured(database)
    assert len(section.times) == len(section.trials) >= 2


def test_a_cluster_without_devices(client):
    lend(client, None, None, None)
    done = run("copy", 8, "--cluster", client.scheduler.address)
    assert (done.exit_code, "no worker with a device" in done.stderr) == (1, True)


def test_an_address_where_no_scheduler_listens(monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        done = run("copy", 8, "--cluster", address := f"127.0.0.1:{reserved.getsockname()[1]}")
    assert (done.exit_code, address in done.stderr) == (1, True)


def test_a_malformed_address():
    done = run("copy", 8, "--cluster", "pigeon://127.0.0.1:1")
    assert (done.exit_code, "not a scheduler's address" in done.stderr) == (2, True)


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    done = run("copy", 8, "--cluster", "127.0.0.1:1")
    assert (done.exit_code, "[cluster]" in done.stderr) == (1, True)
