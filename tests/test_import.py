import gzip
import io
import zipfile

import pytest
from results import XGEMM, ask, cache_text, contents, copying, db, db_json, gpu, mark_of, tuner_json, write

from kernsmith.database import Identity
from kernsmith.database.formats import files
from kernsmith.database.records import spell, unspell

pytestmark = pytest.mark.usefixtures("database")

TIMED = (copying(1), 2.5), (copying(2), 1.5), (copying(3), 3.5)
TIMES = {spell(config): time / 1000 for config, time in TIMED}
CACHED = [(XGEMM | {"MWG": size, "PRECISION": 32}, time) for size, time in ((16, 3.0), (32, 1.0), (64, 2.0))]

NAMES = '{"COPY_DIMX", "COPY_DIMY", "COPY_VW", "COPY_WPT"},'
PAIRS = '{ {"COPY_WPT",%d}, {"COPY_DIMX",8}, {"COPY_DIMY",4}, {"COPY_VW",2} }'
ROW, PADDED = "{ 8, 4, 2, %d }", "Params{ 8, 4, 2, %d" + ", 0" * 12 + " }"
TABLES = {
    "constants": ("", "kDeviceVendorAMD", "kDeviceVendorAll", '"Radeon One"', "kDefaultDevice", PAIRS, "%s"),
    "pairs": ("", '"AMD"', '"default"', '"Radeon One"', '"default"', PAIRS, "%s"),
    "names": (NAMES, '"AMD"', '"default"', '"Radeon One"', '"default"', ROW, "%s"),
    "architectures": (
        NAMES,
        '"AMD"',
        '"default"',
        '"Radeon One"',
        '"default"',
        ROW,
        '{ "default", { %s } },',
    ),
    "padded": (
        *(NAMES, '"AMD"', '"default"', f'Name{{"{"Radeon One":50}"}}', "kDeviceNameDefault"),
        *(PADDED, '{ "default", { %s } },'),
    ),
}


def table(style, first=1):
    """A header as CLBlast's versions lay it out."""
    names, vendor, any_vendor, device, any_device, values, group = TABLES[style]
    rows = f"{{ {device}, {values % first} }},\n{{ {any_device}, {values % 2} }},"
    return f"""// A "table" {{ made up for this test
        namespace clblast {{
        const DatabaseEntry CopySingle = {{
          "Copy", Precision::kSingle, {names} {{
            {{ // AMD's GPUs }}
              kDeviceTypeGPU, {vendor}, {{ {group % rows} }} }},
            {{ /* none {{ yet */ kDeviceTypeAccelerator, "Intel", {{ {group % ""} }} }},
            {{ kDeviceTypeAll, {any_vendor}, {{ {group % f"{{ {any_device}, {values % 3} }},"} }} }},
          }}
        }};
        }}"""


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def load(tmp_path, content, name="a.json"):
    """Import a file, and check that a second import changes nothing."""
    (tally,) = db_json("import", file := write(tmp_path / name, content))
    once = contents()
    assert db_json("import", file) == [tally | {"new": 0}]
    assert contents() == once
    return tally, once


def test_tuner_json(tmp_path):
    tally, (run,) = load(tmp_path, tuner_json(*TIMED, (copying(1), 9.0), arg_m="512"))
    assert (tally["records"], tally["new"], tally["not_runnable"]) == (3, 3, 0)
    assert (run.device, run.key) == (gpu(backend="").identity, ("copy", "float32", "", "", (1024, 512)))
    assert (run.times, unspell(run.winner)) == (TIMES, copying(2))


@pytest.mark.parametrize(
    ("fields", "architecture"),
    [
        ({"vendor": "NVIDIA Corporation", "type": "GPU"}, ""),
        ({"device_vendor": "NVIDIA Corporation", "device_type": "GPU", "arg_alpha": "2.000000"}, ""),
        ({"device_vendor": "NVIDIA", "device_type": "GPU", "device_extra_info": "SM3.5"}, "sm_35"),
        ({"clblast_device_vendor": "Apple", "clblast_device_type": "GPU", "arg_alpha": ""}, ""),
    ],
)
def test_older_tuner_json(tmp_path, fields, architecture):
    results = [{"kernel": "CopyMatrix", "time": time, "parameters": config} for config, time in TIMED]
    document = {"kernel_family": "copy", "precision": "64", "device": "Tesla K1", "results": results}
    _, (run,) = load(tmp_path, document | fields)
    assert run.device == Identity("tesla k1", "NVIDIA", "gpu", architecture)
    assert (run.key.dtype, run.details["kernel"], run.times) == ("float64", "CopyMatrixFast", TIMES)


def test_the_stages_and_versions_of_one_run_are_merged(tmp_path):
    write(tmp_path / "in/1.json", tuner_json((XGEMM, 3), family="xgemm", arg_alpha="2+0.5i"))
    spelled_out = XGEMM | {"GEMMK": 0, "KREG": 1}
    write(tmp_path / "in/2.json", tuner_json((spelled_out, 2), family="xgemm_2", arg_alpha="2.00+0.50i"))
    second = XGEMM | {"GEMMK": 1, "KREG": 4}
    write(tmp_path / "in/3.json", tuner_json((second, 1), family="xgemm_11", arg_alpha="2.00+0.50i"))
    assert [tally["not_runnable"] for tally in db_json("import", tmp_path / "in")] == [0, 0, 1]
    (run,) = contents()
    assert run.times == {spell(XGEMM): 0.002, spell(second): 0.001}
    assert (run.winner, run.choice) == (spell(second), spell(XGEMM))
    assert "GEMMK=1" in db_json("show")[0]["note"]


def test_another_family_is_kept_and_reported(tmp_path):
    tally, (run,) = load(tmp_path, tuner_json(({"WGS1": 64}, 1), ({"WGS1": 32}, 2), family="xdot_1"))
    assert (tally["not_runnable"], run.key.family, run.winner, run.choice) == (
        2,
        "clblast:xdot",
        '{"WGS1":64}',
        None,
    )
    assert "cannot run them" in db("import", tmp_path / "a.json").stdout


@pytest.mark.parametrize("time", ["0.000", "-1.0", "NaN", "null", '"soon"'])
def test_an_impossible_time_is_refused_by_name_and_the_rest_load(tmp_path, time):
    file = write(tmp_path / "a.json", tuner_json(*TIMED, (copying(4), 777)))
    write(file, file.read_text().replace("777", time))
    (line,) = db("import", file).stderr.splitlines()
    assert line.startswith(f"refused: {file}: ")
    assert "COPY_WPT=4" in line
    assert [run.times for run in contents()] == [TIMES]


def test_a_penalty_may_be_zero(tmp_path):
    tally, (run,) = load(
        tmp_path, tuner_json(({"SIZE": 64}, 0.5), ({"SIZE": 128}, 0.0), family="gemm_routine")
    )
    assert (tally["refused"], run.winner) == (0, '{"SIZE":128}')
    assert all(list(row["shares"].values()) == [1.0] for row in db_json("defaults"))


@pytest.mark.parametrize("compressed", [True, False])
def test_database_json(tmp_path, compressed):
    section = tuner_json(*TIMED, kernel="CopyMatrixFast")
    if compressed:
        section["parameter_names"] = list(copying(1))
        section["results"] = [[",".join(map(str, config.values())), time] for config, time in TIMED]
    else:
        section["results"] = [{"parameters": config, "time": time} for config, time in TIMED]
    _, (run,) = load(tmp_path, {"sections": [section, section | {"clblast_device_name": "default"}]})
    assert run.times == TIMES
    assert db_json("import", write(tmp_path / "b.json", tuner_json(*TIMED)))[0]["new"] == 0


@pytest.mark.parametrize("style", TABLES)
def test_tables_of_winners(tmp_path, style):
    tally, runs = load(tmp_path, table(style), "copy.hpp")
    assert tally["records"] == 3
    assert [str(run.device) for run in runs] == ["any device", "any AMD gpu", "radeon one"]
    targets = gpu(), gpu("Radeon Two"), gpu("Mali", "ARM", "")
    assert [mark_of(ask(each)) for each in targets] == [("device", 1), ("vendor", 2), ("global", 3)]


def test_a_later_table_replaces_an_earlier_one_and_timings_come_first(tmp_path):
    for mark in (8, 4, 6):
        load(tmp_path, table("padded", mark), "copy.hpp")
        assert mark_of(ask(gpu())) == ("device", mark)
    load(tmp_path, tuner_json((copying(5), 1), target=gpu(architecture="")))
    assert mark_of(ask(gpu())) == ("device", 5)


def test_an_illegal_row_of_a_table_is_kept_but_never_used(tmp_path):
    tally, _ = load(tmp_path, table("padded", first=0), "copy.hpp")
    assert (tally["not_runnable"], mark_of(ask(gpu()))) == (1, ("vendor", 2))


def test_a_source_tree(tmp_path):
    selection = (
        '{"Selection", Precision::kHalf, {"SIZE"}, {{kDeviceTypeAll, "default", {{"default", {2*3 * 4}}}}}}'
    )
    tree = {
        "src/database/kernels/copy/copy_32.hpp": table("padded").replace(
            '"default", { { Name', '"gfx1100", { { Name'
        ),
        "src/database/selection.hpp": f"const DatabaseEntry Half = {selection};",
        "src/database/fallback.hpp": "const DatabaseEntry Any = " + selection.replace("kHalf", "kAny"),
        "src/utilities.hpp": "auto precision = Precision::kSingle;",
        "include/latin.h": "// caf\xe9".encode("latin-1"),
        "doc/settings.json": {"colour": "red"},
        ".git/broken.json": "{",
        "README.md": "# Title",
    }
    for name, content in tree.items():
        write(tmp_path / "tree" / name, content)
    assert "skipped: 4." in db("import", tmp_path / "tree").stdout
    assert [run.winner for run in contents() if run.key.family == "clblast:selection"] == ['{"SIZE":24}']
    assert mark_of(ask(gpu("Radeon Two"))) == ("architecture", 2)


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize(
    "pack", [bytes, gzip.compress, lambda b: gzip.compress(b[:500]) + gzip.compress(b[500:])]
)
def test_a_kernel_tuner_cache(tmp_path, closed, pack):
    failures = [
        (CACHED[0][0] | {"KWI": depth}, time) for depth, time in ((4, "RuntimeFailedConfig"), (8, 1e20))
    ]
    tally, (run,) = load(tmp_path, pack(cache_text(*CACHED, *failures, closed=closed).encode()))
    assert (tally["records"], tally["refused"], len(run.times)) == (5, 0, 3)
    assert (run.key.family, run.key.shape, run.seconds) == ("gemm", (2048, 2048, 2048, 1), 0.001)
    assert ask(gpu("GeForce RTX 9000", "NVIDIA", "sm_86", "cuda"), "matmul 2048x2048x2048").config.MWG == 32


@pytest.mark.parametrize(
    "pack", [bytes, lambda data: gzip.compress(data + b" " * 9, compresslevel=0)[: 15 + len(data)]]
)
def test_a_cache_cut_anywhere_gives_its_whole_records(tmp_path, pack):
    text = cache_text(*CACHED)
    for end in range(text.index('"cache": {') + 10, len(text)):
        (reading,) = files.read_path(write(tmp_path / "a.json", pack(text[:end].encode())))
        count = text[:end].count('"a": 1}}')
        assert (reading.error, sum(len(run.trials) for run in reading.sections)) == (None, count)
        assert len(reading.refused) == (text[:end].count('\n"', text.index('"cache"')) > count)


@pytest.mark.parametrize("save", [float, str])
def test_whole_numbers_that_another_program_saved(tmp_path, save):
    config = {name: save(value) for name, value in XGEMM.items()}
    _, (run,) = load(tmp_path, cache_text((config, 1.0)).replace("2048", "512.0"))
    assert (run.choice, run.key.shape) == (spell(XGEMM), (512, 512, 512, 1))


def test_a_cache_of_two_precisions_is_two_runs(tmp_path):
    _, runs = load(tmp_path, cache_text(CACHED[0], (CACHED[0][0] | {"PRECISION": 64}, 8.0)))
    assert [(run.key.dtype, run.seconds) for run in runs] == [("float32", 0.003), ("float64", 0.008)]


def test_a_cache_of_another_kernel_with_another_objective(tmp_path):
    timed = ({"block": 32, "type": "half"}, 1.0), ({"block": 64, "type": "half"}, "InvalidConfig")
    text = cache_text(*timed, kernel="blur", name="Intel Xeon 1").replace('"time": "Inv', '"GB/s": "Inv')
    tally, (run,) = load(tmp_path, text)
    assert (tally["not_runnable"], tally["refused"], run.key.family) == (2, 0, "kernel-tuner:blur")
    assert (run.device.type, [trial.status for trial in run.trials.values()]) == ("cpu", ["ok", "failed"])


def test_archives(tmp_path):
    tuner = write(tmp_path / "tuner.json", tuner_json(*TIMED)).read_bytes()
    inner = zipped(**{"cache.json.gz": gzip.compress(cache_text(*CACHED).encode())})
    members = {
        "a/COPY.JSON": b"\xef\xbb\xbf" + tuner,
        "__MACOSX/a/._COPY.JSON": "\0",
        "b.zip": inner,
        "log.txt": "x",
    }
    archive = write(tmp_path / "in/all.zip", zipped(**members))
    tallies = db_json("import", tmp_path / "in")
    assert [(each["file"], each["new"]) for each in tallies] == [
        (f"{archive}:a/COPY.JSON", 3),
        (f"{archive}:b.zip:cache.json.gz", 3),
    ]
    assert [each["new"] for each in db_json("import", archive)] == [0, 0]


BAD = {
    "empty": ("", "not a tuning file"),
    "other JSON": ({"colour": "red"}, "not a tuning file"),
    "binary": (bytes(range(256)), "not UTF-8"),
    "UTF-16": (cache_text(*CACHED).encode("utf-16"), "not UTF-8"),
    "cut JSON": ('{"kernel_family": "copy", "results": [{', "not valid JSON"),
    "cut head": (cache_text(*CACHED)[:200], "not valid JSON"),
    "no device": (tuner_json(*TIMED, device="", clblast_device_name=" "), "lacks 'device'"),
    "no parameters": (
        tuner_json(results=[*tuner_json(*TIMED)["results"], {"time": 1}]),
        "lacks 'parameters'",
    ),
    "fraction": (tuner_json(*TIMED, (copying(1.5), 1)), "COPY_WPT is 1.5"),
    "precision": (tuner_json(*TIMED, precision="8"), "precision 8"),
    "size": (tuner_json(*TIMED, arg_m="-4"), "not positive"),
    "structure": (tuner_json(results=7), "structure"),
    "short record": (
        {"sections": [tuner_json(kernel="K", parameter_names=["A", "B"], results=[["1", 1]])]},
        "A, B",
    ),
    "open table": (table("padded")[:-40], "never closed"),
    "short row": (table("names").replace("8, 4, 2, 2", "8, 4"), "too few values"),
    "newer export": ({"format": "kernsmith tuning results", "version": 2}, "newer kernsmith"),
    "gzip": (b"\x1f\x8b\x08" + b"\0" * 7 + b"\xff" * 50, "decompressing"),
    "zip": (zipped(**{"a.json": "{}"})[:40], "zip file"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_file_is_named_with_its_cause_and_changes_nothing(case, tmp_path, database):
    content, cause = BAD[case]
    bad = write(tmp_path / "bad.json", content)
    message = db("import", bad, status=2).stderr
    assert message.startswith(f"error: {bad}: ")
    assert cause in message
    assert not database.exists()
    db("import", bad, write(tmp_path / "good.json", cache_text(*CACHED)), status=2)
    assert [run.origin for run in contents()] == ["kernel-tuner"]


def test_a_missing_file_and_a_folder_without_results(tmp_path):
    assert "absent.json: No such file" in db("import", tmp_path / "absent.json", status=2).stderr
    assert "no tuning file" in db("import", tmp_path, status=2).stderr


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zipped(**{"a.json": data})])
def test_the_size_limit_is_on_what_is_unpacked(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(files, "MOST_BYTES", 5000)
    file = write(tmp_path / "a.json", pack(cache_text(*CACHED).encode() + b" " * 5000))
    assert "larger than the 5,000 bytes" in db("import", file, status=2).stderr
