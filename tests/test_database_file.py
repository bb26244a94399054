import json
import os
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from results import ask, contents, copying, db, db_json, gpu, keep, mark_of, measured, tuner_json, write
from support import python, random

import kernsmith as ks
from kernsmith.database import DatabaseError, Identity, Store, Trial
from kernsmith.database.store import paths

pytestmark = pytest.mark.usefixtures("database")

WRITER = """
import os, sys, time
from kernsmith.database import Identity, Section, Store, Trial
from kernsmith.kernels.family import Key

section = Section(Identity.of("GPU"), Key("copy", "float32", "", "", (8, 8)), "kernsmith")
print("ready", flush=True)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.005)
with Store(writable=True) as store:
    for number in range(25):
        section.trials = {f'{{"writer":{os.getpid()},"n":{number}}}': Trial(1.0)}
        store.merge(section)
"""
KILLED_WRITER = """
import os, sqlite3, sys

file = sqlite3.connect(sys.argv[1])
file.execute("PRAGMA cache_size = 1")  # so that the unfinished work reaches the disk
file.execute("UPDATE sections SET choice = NULL")
file.executemany("INSERT INTO trials VALUES (1, ?, 1, 'ok', '')", [(n,) for n in range(9999)])
os._exit(9)
"""


def sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def newer(path):
    keep(measured(gpu(), (copying(3), 1.0)))
    sql(path, "PRAGMA user_version = 2")


def cut_short(path):
    keep(measured(gpu(), (copying(3), 1.0)))
    path.write_bytes(path.read_bytes()[:6000])


def scribbled(path):
    keep(measured(gpu(), (copying(3), 1.0)))
    whole = path.read_bytes()
    path.write_bytes(whole[:4096] + b"\xff" * (len(whole) - 4096))


UNUSABLE = {
    "text": (lambda path: path.write_text("my notes\n" * 99), "not a database"),
    "one byte": (lambda path: path.write_text("x"), "not a kernsmith"),
    "foreign": (lambda path: sql(path, "CREATE TABLE recipes (name)"), "not a kernsmith"),
    "newer": (newer, "newer kernsmith"),
    "cut short": (cut_short, "malformed|damaged"),
    "scribbled": (scribbled, "malformed|damaged"),
}


@pytest.mark.parametrize("case", UNUSABLE)
def test_an_unusable_file_is_left_alone_and_calls_go_on_with_one_warning(case, database, tmp_path):
    spoil, cause = UNUSABLE[case]
    spoil(database)
    before, x = database.read_bytes(), random(300)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        assert np.array_equal(ks.copy(x), x)
        assert ask(gpu()).entry is None
        assert (
            ask(gpu("GeForce 1", "NVIDIA", "sm_86"), "transpose 8191x8191 --dtype float16").entry.kind
            == "shipped"
        )
    (warning,) = [str(each.message) for each in heard if each.category is RuntimeWarning]
    assert str(database) in warning
    with pytest.raises(DatabaseError, match=cause):
        keep(measured(gpu(), (copying(1), 1.0)))
    file = write(tmp_path / "a.json", tuner_json((copying(1), 1)))
    for command in (("import", file), ("show",), ("defaults",), ("export",)):
        assert str(database) in db(*command, status=1).stderr
    assert database.read_bytes() == before
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.json", database.name]


def test_a_damaged_site_file_does_not_hide_the_users(database, tmp_path, monkeypatch):
    site = write(tmp_path / "site.sqlite", "no database" * 99)
    monkeypatch.setenv("KERNSMITH_DATABASE", f"{database}{os.pathsep}{site}")
    keep(measured(gpu(), (copying(3), 1.0)))
    with pytest.warns(RuntimeWarning, match="site.sqlite"):
        assert mark_of(ask(gpu())) == ("device", 3)


def test_an_empty_file_is_a_new_database(database):
    database.touch()
    assert ask(gpu()).entry is None
    keep(measured(gpu(), (copying(3), 1.0)))
    assert mark_of(ask(gpu())) == ("device", 3)


def test_reading_makes_no_file(database):
    assert (db_json("show"), db_json("defaults"), db_json("export")["sections"]) == ([], [], [])
    assert not database.exists()


def test_where_the_files_are(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "KERNSMITH_DATABASE", os.pathsep.join(["", "~/site", "", "~/site", "~nobody-at-all/site"])
    )
    own, *sites = paths()
    assert own.parts[-2:] == ("kernsmith", "tuning.sqlite")
    assert sites == [Path.home() / "site", Path("~nobody-at-all/site")]
    monkeypatch.setenv("KERNSMITH_DATABASE", str(odd := tmp_path / "new folder" / "100% #1?.db"))
    keep(measured(gpu(), (copying(3), 1.0)))
    assert odd.exists()
    assert mark_of(ask(gpu())) == ("device", 3)


def test_many_processes_make_and_fill_one_file(tmp_path):
    writers = [python("-c", WRITER, tmp_path / "go", wait=False) for _ in range(6)]
    try:
        assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 6
    finally:
        (tmp_path / "go").touch()
    seen = []
    while any(writer.poll() is None for writer in writers):
        seen.append(sum(len(run.trials) for run in contents()))
    assert [(writer.communicate()[0], writer.returncode) for writer in writers] == [("", 0)] * 6
    assert seen == sorted(seen)
    assert [len(run.trials) for run in contents()] == [6 * 25]


def test_a_killed_writers_transaction_is_undone(database):
    keep(measured(gpu(), (copying(3), 1.0)))
    before, size = contents(), database.stat().st_size
    assert python("-c", KILLED_WRITER, database).returncode == 9
    assert database.stat().st_size > size
    assert mark_of(ask(gpu())) == ("device", 3)
    assert contents() == before


def test_merging_keeps_the_faster_time_and_dethrones_a_wrong_winner():
    keep(measured(gpu(), (copying(1), 2.0), (copying(2), 3.0)))
    keep(measured(gpu(), (copying(1), 4.0), (copying(3), 1.0)))
    (run,) = contents()
    assert (list(run.times.values()), mark_of(ask(gpu()))) == ([2.0, 3.0, 1.0], ("device", 3))
    verdict = measured(gpu(), (copying(2), 3.0))
    verdict.trials[run.winner] = Trial(None, "wrong", "off by one")
    keep(verdict)
    keep(measured(gpu(), (copying(3), 0.5)))
    assert mark_of(ask(gpu())) == ("device", 2)


def test_a_file_of_format_1_opens_whole(database):
    sql(database, (Path(__file__).parent / "data" / "database-format-1.sql").read_text())
    with Store() as store:
        tuned, imported, table, default = map(store.loaded, store.sections())
    config = '{"COPY_DIMX":32,"COPY_DIMY":4,"COPY_VW":2,"COPY_WPT":%d}'
    assert tuned.device == Identity("radeon one", "AMD", "gpu", "gfx1100", "opencl")
    assert tuned.key == ("copy", "float32", "", "flat aligned aligned", (1000, 1024))
    assert (tuned.origin, tuned.driver, tuned.generator, tuned.variant) == ("kernsmith", "driver 1", 1, "")
    assert (tuned.winner, tuned.choice, tuned.seconds) == (config % 3, config % 3, 0.0011)
    assert tuned.trials == {
        config % 1: (0.002, "ok", ""),
        config % 2: (None, "wrong", "off by one"),
        config % 3: (0.001, "ok", ""),
        config % 4: (None, "hung", "no answer"),
    }
    assert (imported.origin, imported.variant, imported.times) == (
        "clblast",
        '{"kernel":"CopyMatrixFast"}',
        {config % 5: 0.003},
    )
    assert imported.details == {"kernel": "CopyMatrixFast", "device": "NVIDIA GeForce 1"}
    assert (table.key.family, table.winner, table.choice) == ("clblast:xdot", '{"WGS1":64}', None)
    assert table.trials == {'{"WGS1":64}': (None, "ok", "")}
    assert default.details["shares"] == {"radeon one (gfx1100) opencl": 1.0}
    targets = gpu("AMD Radeon One"), gpu("Radeon Two"), gpu("NVIDIA GeForce 1", "NVIDIA", "SM8.6")
    assert [mark_of(ask(each)) for each in targets] == [("device", 3), ("architecture", 3), ("device", 5)]
    keep(measured(gpu("Radeon Two"), (copying(2), 1.0)))
    assert sum(len(part["trials"]) for part in json.loads(db("export").stdout)["sections"]) == 7
