import csv
import json
from collections import defaultdict
from dataclasses import replace
from operator import itemgetter

import pytest
from results import (
    ROOT,
    XGEMM,
    ask,
    contents,
    copying,
    db,
    db_json,
    gpu,
    keep,
    measured,
    posed,
    real,
    settings,
    tuner_json,
    write,
)

from kernsmith.database import Identity, Trial, look_up, shipped
from kernsmith.database.records import spell, unspell

pytestmark = pytest.mark.usefixtures("database")


def default_at(level, *options):
    (row,) = [row for row in db_json("defaults", *options) if row["level"] == level]
    return row


def test_the_default_is_the_shared_config_that_slows_its_devices_least():
    # The third device's times are long, and count no more for that.
    times = [(1, 1.8, 5), (4, 1.8, 1), (1000, 1100, 1200)]
    for number, row in enumerate(times):
        timed = [(copying(mark), seconds) for mark, seconds in enumerate(row, start=1)]
        keep(measured(gpu(f"Radeon {number}"), *timed, *[(copying(9), 0.9)] * (number == 0)))
    row = default_at("architecture")
    assert row["config"] == copying(2)
    assert list(row["shares"].values()) == pytest.approx([0.5, 1 / 1.8, 1 / 1.1], abs=1e-4)
    assert ask(gpu()).config.COPY_WPT == 2
    assert "radeon 0 (gfx1100) opencl: 0.500" in db("defaults").stdout


def test_with_nothing_shared_the_default_is_a_measured_config():
    winners = [
        XGEMM | {"KWG": 32, "MDIMC": 32, "MDIMA": 8},
        XGEMM | {"KWG": 16, "NDIMB": 16},
        XGEMM | {"MWG": 128, "KWG": 32},
    ]
    for number, config in enumerate(winners):
        keep(measured(gpu(f"Radeon {number}"), (config, 1.0), problem="matmul 1024x1024x1024"))
    row = default_at("architecture")
    assert row["config"] in winners
    assert sorted(row["shares"].values(), key=bool) == [None, None, 1.0]


def test_a_config_that_is_illegal_or_failed_somewhere_is_no_default():
    illegal = copying(1) | {"COPY_VW": 3}
    runs = [
        measured(
            gpu(f"Radeon {number}"), (illegal, 1.0), (copying(2), 2.0), *[(copying(3), 3.0)] * (number > 0)
        )
        for number in range(3)
    ]
    runs[0].trials[spell(copying(2))] = Trial(None, "wrong", "off by one")
    keep(*runs)
    assert default_at("architecture")["config"] == copying(3)


def test_imported_and_own_timings_are_never_compared(tmp_path):
    keep(measured(gpu(), (copying(1), 1.0), (copying(2), 1.1)))
    db(
        "import",
        write(tmp_path / "a.json", tuner_json((copying(1), 9), (copying(2), 1), target=gpu("Radeon 2"))),
    )
    rows = [row for row in db_json("defaults") if row["level"] == "vendor"]
    assert {row["origin"]: row["config"]["COPY_WPT"] for row in rows} == {"default": 1, "imported-default": 2}
    db("defaults", "--output", tmp_path / "out.jsonl")
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [json.loads(line)["config"] for line in lines] == [copying(1)] * 3


def test_the_shipped_defaults_follow_from_our_measurements(tmp_path):
    db("import", ROOT / "benchmarks" / "measurements")
    db("defaults", "--output", tmp_path / "shipped.jsonl")
    assert (tmp_path / "shipped.jsonl").read_text() == shipped.PATH.read_text()


def test_the_default_of_four_real_rtx_gpus():
    db("import", real("kernel-tuner-gemm"))
    row = default_at("vendor", "--family", "xgemm")
    assert row["config"] == settings(
        "MWG=128 NWG=128 KWG=32 KWI=2 MDIMC=32 NDIMC=8 MDIMA=32 NDIMB=32 VWM=4 VWN=2 STRM=0 STRN=0 SA=0 SB=1"
    )
    names = "geforce rtx 2080 ti", "geforce rtx 3060 laptop gpu", "geforce rtx 3090", "titan rtx"
    assert row["shares"] == pytest.approx(
        dict(zip(names, (0.941, 0.887, 0.905, 0.915), strict=True)), abs=6e-4
    )


def clblast_rows(version):
    return [
        json.loads(line) for line in real(f"clblast-best-params/{version}.jsonl").read_text().splitlines()
    ]


def count_matches(runs, version):
    """Check that each run's winner is as fast as the config in CLBlast's own table."""
    table = {}
    for row in clblast_rows(version):
        device = Identity.of(row["device"], row["vendor"], row["type"], row.get("architecture", ""))
        table[device, row["family"], row["precision"]] = row["parameters"]
    codes = {"float16": "16", "float32": "32", "float64": "64", "complex64": "3232", "complex128": "6464"}
    for run in runs:
        family = {"gemm": "xgemm"}.get(run.key.family, run.key.family.removeprefix("clblast:"))
        # One row of the oldest table holds all three xgemv kernels' parameters.
        family = "xgemv" if version == "fa797205" and family.startswith("xgemv") else family
        theirs = table[run.device, family, codes[run.key.dtype]]
        ties = [unspell(config) for config, seconds in run.times.items() if seconds == run.times[run.winner]]
        assert any(config.items() <= theirs.items() for config in ties), (run.device, run.key)
    return len(runs)


def test_the_real_adreno_winners_match_clblasts_table():
    db("import", real("clblast-tuner-json/adreno_730"), real("clblast-tuner-json/adreno_740"))
    assert count_matches(contents(), "eeff2514") == 59


def test_every_device_of_clblasts_real_table_gets_a_legal_config(tmp_path):
    rows = [row for row in clblast_rows("eeff2514") if (row["family"], row["precision"]) == ("xgemm", "32")]
    group = '{ kDeviceType%s, "%s", { { "%s", { { Name{"%-50s"}, Params{ %s } } } } } },'
    groups = [
        group
        % (
            *itemgetter("type", "vendor", "architecture", "device")(row),
            str([*row["parameters"].values()])[1:-1],
        )
        for row in rows
    ]
    names = json.dumps(list(rows[0]["parameters"]))[1:-1]
    text = f'Entry e = {{ "Xgemm", Precision::kSingle, {{ {names} }}, {{ {"".join(groups)} }} }};'
    db("import", write(tmp_path / "xgemm_32.hpp", text))
    problem, served, runnable = posed("matmul 1024x1024x1024"), 0, 0
    for row in rows:
        if row["type"] == "GPU" and row["device"] != "default":
            target = gpu(row["device"], row["vendor"], row["architecture"])
            target = target._replace(limits=replace(target.limits, max_threads=1024, shared_bytes=1 << 16))
            config = look_up(problem, target).config
            problem.constrain(config, target.limits)
            runnable += row["parameters"]["GEMMK"] == problem.configure(target.limits).ENGINE == 0
            served += row["parameters"].items() <= (config.settings | {"GEMMK": 0, "KREG": 1}).items()
    # Rows that differ only in spelling are one device's, and the last of them serves.
    assert served >= runnable - 3 > 100


def test_real_timings_from_2016_give_the_winners_of_that_table(tmp_path):
    files = defaultdict(list)
    with real("clblast-raw-2016/iris_k40m.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            parameters = {name[11:]: row.pop(name) for name in list(row) if name.startswith("parameters.")}
            parameters = {name: int(value) for name, value in parameters.items() if value}
            result = {"kernel": row.pop("kernel"), "time": float(row.pop("time")), "parameters": parameters}
            files[tuple(row.items())].append(result)
    for number, (head, results) in enumerate(files.items()):
        write(tmp_path / f"in/{number}.json", dict(head, results=results))
    db("import", tmp_path / "in")
    assert count_matches(contents(), "fa797205") == 54
