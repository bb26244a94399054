import csv
import io
import json

import pytest
from results import (
    LINES,
    XGEMM,
    cache_text,
    contents,
    copying,
    db,
    db_json,
    gpu,
    keep,
    measured,
    tuner_json,
    write,
)

from kernsmith.database import Section, Target, Trial
from kernsmith.database.formats.common import clblast_key
from kernsmith.database.records import spell

pytestmark = pytest.mark.usefixtures("database")

AWKWARD = ["=1+1", "-x", "@sum", "'=quoted", 'a, "b";\r\nc\rd', "größe"]


def rows_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


@pytest.fixture
def filled(tmp_path):
    """One run of each origin, with ties, failures and awkward text."""
    own = measured(gpu("=cmd|' /c calc'!a1", driver="+1"), (copying(1), 1 / 3), (copying(2), 1e-7))
    own.trials |= {spell(copying(3 + n)): Trial(None, "crashed", text) for n, text in enumerate(AWKWARD)}
    unfinished = measured(gpu(), ({"RADICES": (4, 16)}, 1.0), winner=None, choice=None, seconds=None)
    table = Section(gpu(backend="").identity, clblast_key("copy", 32, [0, 0, 0]), "clblast-table")
    table.trials = {spell(copying(mark)): Trial(None) for mark in (2, 1)}
    keep(own, unfinished, table)
    write(tmp_path / "in/a.json", tuner_json((copying(2), 1.5), (copying(1), 1.5), (copying(3), 0.855e3)))
    write(tmp_path / "in/b.json", tuner_json(({"SIZE": 64}, 0.0), family="gemm_routine"))
    write(tmp_path / "in/c.json", cache_text(({"x": 0.5}, 1.0), ({"x": "y"}, "InvalidConfig"), kernel="Blur"))
    db("import", tmp_path / "in")
    return contents()


@pytest.mark.parametrize("name", ["out.json", "out.CSV"])
def test_an_export_brings_everything_to_another_database(filled, name, tmp_path, monkeypatch):
    db("export", file := tmp_path / name)
    defaults = db_json("defaults")
    assert [(tally["new"], tally["refused"]) for tally in db_json("import", file)] == [(0, 0)]
    assert contents() == filled
    monkeypatch.setenv("KERNSMITH_DATABASE", str(tmp_path / "other.sqlite"))
    db("import", file)
    assert contents() == filled
    assert db_json("defaults") == defaults


def test_importing_an_export_keeps_a_winners_final_time(tmp_path):
    keep(measured(gpu(), (copying(1), 1.0), seconds=1.25))
    db("export", tmp_path / "out.json")
    db("import", tmp_path / "out.json")
    assert contents()[0].seconds == 1.25


@pytest.mark.parametrize("command", ["export", "show", "defaults"])
def test_no_cell_of_a_csv_is_a_formula(filled, command):
    cells = [cell for row in rows_of(db(command, "--csv")) for cell in row.values()]
    assert any("=cmd" in cell for cell in cells)
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def resaved(text, change=lambda row: row, **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(map(change, csv.reader(io.StringIO(text))))
    return out.getvalue()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + resaved(text),
        lambda text: text.replace('COPY_VW"":2', 'COPY_VW"":2.0'),
        lambda text: "Results\n\n" + text + ",,,\n" + text,
        lambda text: resaved(text, lambda row: [*row[::-1], "note"], delimiter="\t"),
        lambda text: resaved(text, delimiter=";").replace(";0.25;", ";0,25;"),
    ],
)
def test_a_csv_that_a_spreadsheet_saved(resave, tmp_path, monkeypatch):
    keep(measured(gpu(), (copying(1), 0.25), (copying(2), 0.5)))
    before, text = contents(), db("export", "--csv").stdout
    monkeypatch.setenv("KERNSMITH_DATABASE", str(tmp_path / "other.sqlite"))
    db("import", write(tmp_path / "a.csv", resave(text)))
    assert contents() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5,", "soon,", "line 3: seconds is 'soon'"),
        ('"radeon one"', "", "name of its device"),
        ('"gpu"', "gpu.", "not 'gpu.'"),
        ('"yes"', '"maybe"', "line 2: winner"),
        ('"ok"', '"fine"', "status 'fine'"),
        ('"driver",', '"chauffeur",', "lacks the columns driver"),
    ],
)
def test_a_bad_cell_is_named(old, new, message, tmp_path):
    keep(measured(gpu(), (copying(1), 0.25), (copying(2), 0.5)))
    file = write(tmp_path / "a.csv", db("export", "--csv").stdout.replace(old, new))
    assert message in db("import", file, status=2).stderr


def test_clblasts_results_go_back_as_they_came(tmp_path):
    spelling = {"clblast_device_name": "QUALCOMM Adreno(TM)", "clblast_device_vendor": "QUALCOMM"}
    spelling["clblast_device_architecture"] = "OpenCL C 3.0 Adreno(TM) 730"
    timed = (XGEMM | {"GEMMK": 1, "KREG": 2}, 0.855), (XGEMM | {"GEMMK": 0, "KREG": 1}, 2.5)
    documents = [
        tuner_json((copying(2), 0.123), (copying(1), 7.0), arg_m="512", **spelling),
        tuner_json(*timed, family="xgemm_1", arg_k="64", **spelling),
    ]
    for document in (*documents, tuner_json(({"WGS1": 64}, 1), family="xdot_1")):
        db("import", write(tmp_path / "a.json", document))
    db("export", tmp_path / "out", "--format", "clblast")
    written = sorted((tmp_path / "out").rglob("*.json"))
    assert [file.name for file in written] == ["clblast_copy_32.json", "clblast_xgemm_1_32.json"]
    for file, document in zip(written, documents, strict=True):
        exported = json.loads(file.read_text())
        assert all(isinstance(value, str) for name, value in exported.items() if name != "results")
        assert {name for name in document if exported[name] != document[name]} <= {
            "device",
            "platform_version",
        }
    assert [tally["new"] for tally in db_json("import", tmp_path / "out")] == [0, 0]


def test_only_kernels_that_clblast_has_are_exported_for_it(device, tmp_path):
    here = Target.of(device)
    timed = (XGEMM | {"SPLIT": 4}, 0.001), (XGEMM | {"BAND": 1}, 0.002), (XGEMM | {"BAND": 2}, 0.003)
    keep(
        measured(here, *timed, problem="matmul 256x256x64"),
        measured(here, (copying(1) | {"TILE_X": 0}, 1.0), problem="transpose 512x512"),
    )
    db("export", tmp_path / "out", "--format", "clblast")
    (exported,) = [json.loads(file.read_text()) for file in (tmp_path / "out").rglob("*.json")]
    assert (exported["clblast_device_name"], exported["arg_k"]) == (device.name, "64")
    parameters = XGEMM | {"GEMMK": 0, "KREG": 1, "PRECISION": 32}
    assert exported["results"] == [{"kernel": "Xgemm", "time": 2.0, "parameters": parameters}]


def test_show_in_each_form(device):
    assert db("show").stdout == "No results.\n"
    run = measured(gpu(), (copying(1), 0.0025), (copying(2), 0.5))
    run.trials[spell(copying(3))] = Trial(None, "hung")
    keep(run, measured(Target.of(device), (XGEMM, 1.0), problem="matmul 64x64x64", driver="an old one"))
    first, second = db_json("show")
    assert (first["config"], first["trials"], first["failed"], first["seconds"]) == (copying(1), 3, 1, 0.0025)
    assert (first["note"], second["note"]) == ("", "stale: from the driver an old one")
    (row,) = rows_of(db("show", "--csv", "--name", "AMD Radeon ONE"))
    assert (row["name"], row["config"]) == ("radeon one", "COPY_DIMX=8 COPY_DIMY=4 COPY_VW=2 COPY_WPT=1")
    assert db_json("show", "--family", "Xgemm") == [second]
    assert all(part in db("show", "--family", "copy").stdout for part in ("radeon one", "2.50 ms"))


def test_lookup_in_each_form():
    keep(
        measured(gpu(), (copying(1) | {"COPY_VW": 3}, 1.0)),
        measured(gpu("Radeon Old", "AMD", "Vega"), (copying(2), 1.0)),
    )
    words = "lookup", *LINES.split(), "--name", "Radeon Older", "--architecture", "gfx900"
    answer = db_json(*words)
    assert (answer["level"], answer["source"], answer["stale"]) == ("architecture", "tuned", False)
    assert copying(2).items() <= answer["config"].items()
    (row,) = rows_of(db(*words, "--csv"))
    assert (row["level"], row["why"]) == ("architecture", answer["why"])
    text = db("lookup", *LINES.split(), "--name", "Radeon One").stdout
    assert "level: vendor" in text
    assert "passed over: radeon one (gfx1100) opencl" in text
    assert "COPY_VW is one of" in text


def test_lookup_for_the_device_in_use(device):
    assert db_json("lookup", "copy", "5000")["source"] == "model"
    keep(measured(Target.of(device), (copying(3), 1.0), problem="copy 5000", driver="an old one"))
    answer = db_json("lookup", "copy", "5000", "--device", device.id)
    assert (answer["level"], answer["stale"], answer["config"]["COPY_WPT"]) == ("device", True, 3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("lookup", "name a problem"),
        ("lookup gemm 4x4", "m x n x k"),
        ("show --json --csv", "either --json"),
        ("export --format xml", "unknown format"),
        ("export --format json --csv", "one format"),
        ("export --format clblast", "name a folder"),
        ("export DATABASE", "the database itself"),
        ("defaults --output DATABASE", "the database itself"),
    ],
)
def test_a_wrong_call_exits_with_2_and_changes_nothing(command, message, database):
    keep(measured(gpu(), (copying(1), 1.0)))
    before = database.read_bytes()
    done = db(*(database if word == "DATABASE" else word for word in command.split()), status=2)
    assert (done.stdout, database.read_bytes()) == ("", before)
    assert message in done.stderr
