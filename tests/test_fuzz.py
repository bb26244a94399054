"""Whatever is typed or imported, a command either works or exits with 2 and the cause in one plain line."""

import io
import json
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from results import XGEMM, cache_text, copying, db, db_json, gpu, measured, tuner_json, write
from test_import import CACHED, TABLES, TIMED, table, zipped
from typer.testing import CliRunner

from kernsmith.bench.routines import ROUTINES
from kernsmith.bench.spec import _OPERATIONS
from kernsmith.cli.commands import app_of
from kernsmith.database.formats import own
from kernsmith.kernels.gemm.engine import Engine

APPS = {name: app_of([name]) for name in ("explain", "bandwidth", "db", "tune")}
INTERNAL = re.compile(
    "--debug shows|Traceback|not supported between|unsupported operand|object (is not|has no|cannot be)|"
    r"invalid literal for|values to unpack|unhashable|zip\(\)|(positional|keyword) argument|int\(\)|"
    "can't multiply|can only concatenate|arg is an empty|math domain|Exceeds the limit"
)
"""Python's own words, which name no cause that a user could mend."""
ODD_WORDS = (
    *("0", "1", "2", "3", "-1", "7", "64", "4096", "2147483648", "9" * 20, "9" * 5000, "1.5", "1e400", "nan"),
    *("1j", "1+2j", "2x3", "3x", "0x0", "-1x-2", "1,0", "2x2x2x2", "x", "=", "T", "L", "u", "true", "None"),
    *("row", "planar", "ortho", "high", "same", "\N{ARABIC-INDIC DIGIT THREE}", "\N{SUPERSCRIPT TWO}", "\0"),
)


def answer(*words):
    """The exit code."""
    done = CliRunner().invoke(APPS[words[0]], list(map(str, words)))
    assert done.exit_code in (0, 2) or "is out of memory" in done.stderr, done.output
    assert done.exit_code == 0 or re.search(r"(?i)error: \S", done.stderr)
    causes = [line for line in done.stderr.splitlines() if "its structure is not" not in line]
    assert not INTERNAL.search("\n".join(causes)), done.stderr
    return done.exit_code


def edited(text, pieces):
    """With a few stretches replaced."""

    def apply(edits):
        result = text
        for start, length, piece in edits:
            result = result[:start] + piece + result[start + length :]
        return result

    return st.lists(
        st.tuples(st.integers(0, len(text)), st.sampled_from([0, 1, 1, 2, 9]), pieces), min_size=1, max_size=3
    ).map(apply)


LINES = "2 4 (G0->G0->G1) (C0G*->D[0,1]->N)", "-1 (R0C0->G0.1->G[0..1] 2 4M) # remark", "1 0 N C0 P0H0"
SYMBOLS = (*"GCDNRIMF*[]().,#->+ \t\r\n\ufeff→", "..", "->", "K", "GiB", "[0..99999]", "G*G*G*G*", "")


@given(st.sampled_from(LINES).flatmap(lambda line: edited(line, st.sampled_from(SYMBOLS + ODD_WORDS))))
def test_transfers(line):
    answer("bandwidth", "dryrun", "1M", line)


NAMES = (
    *("alpha", "beta", "transa", "transb", "precision", "order", "lda", "ldb", "ldc", "offa", "offx", "incx"),
    *("incy", "dista", "istrides", "ostrides", "idist", "odist", "ilayout", "olayout", "inplace", "n", "s"),
    *("axis", "axes", "norm", "type", "taps", "mode", "workers", "orthogonalize", "overwrite_x", "MWG"),
    *("SPLIT", "RADICES", "PADDED", "ROWS", "THREADS", "ENGINE", "2.ROWS", "0.X", ".", "COPY_VW"),
)


@st.composite
def problems(draw):
    op = draw(st.sampled_from([*ROUTINES, *sorted(_OPERATIONS.keys() - ROUTINES) * 4, "fft2", "zgemm", "?"]))
    routine = ROUTINES.get(op)
    count = len(routine.sizes.split()) if routine else 3 if "m" in op else draw(st.integers(1, 3))
    sizes = st.sampled_from(["1", "2", "3", "5", "12", "17"] * 40 + [*ODD_WORDS])
    words = [op, "x".join(draw(sizes) for _ in range(count))]
    names = st.sampled_from([*NAMES, *(list(routine.keywords) * 12 if routine else ())])
    words += [f"{draw(names)}={draw(st.sampled_from(ODD_WORDS))}" for _ in range(draw(st.integers(0, 2)))]
    for flag, values in (("--dtype", ["float16", "complex128", "int8"]), ("--batch", ["3", "0", "9" * 20])):
        words += draw(st.sampled_from([[]] * 9 + [[flag, each] for each in values]))
    return words


@settings(max_examples=4 * settings().max_examples)
@given(problems(), st.sampled_from(["sm_90", "opencl:sm_75"]))
def test_problems(words, target):
    answer("explain", "--no-compiler", "--target", target, *words)


def exported(writer):
    writer([measured(gpu(), (copying(1), 1e-3), (copying(2), 2e-3))], file := io.StringIO())
    return file.getvalue()


TUNED = tuner_json((XGEMM, 3), (XGEMM | {"MWG": 32}, 2), family="xgemm")
PACKED = {**TUNED, "kernel": "Xgemm", "parameter_names": list(XGEMM)}
PACKED["results"] = [[",".join(map(str, XGEMM.values())), 1.5]]
DOCUMENTS = {
    "tuner": tuner_json(*TIMED),
    "database": {"sections": [TUNED, PACKED]},
    "cache": json.loads(cache_text(*CACHED)),
    "export": json.loads(exported(own.write_json)),
}
TEXTS = {
    "csv": exported(own.write_csv),
    "open cache": cache_text(*CACHED, closed=False),
    **{style: table(style) for style in TABLES},
}
ODD_VALUES = (
    *(None, True, 0, -1, 3, 0.5, 1e308, 5e-324, float("nan"), float("inf"), 1 << 63, 10**400),
    *([], [1], [[]], ["a"], {}, {"a": {}}),
    *("", " ", "\ud800", "gemm", "fft", "default", "kernsmith", "clblast", *ODD_WORDS),
)


@st.composite
def spoilt(draw, tree):
    """With one value, at any depth, replaced or left out."""
    if not (tree and isinstance(tree, dict | list)) or draw(st.integers(0, 9)) == 9:
        return draw(st.sampled_from(ODD_VALUES))
    copy, places = tree.copy(), list(tree) if isinstance(tree, dict) else range(len(tree))
    place = draw(
        st.sampled_from([p for p in places for _ in range(1 + 8 * isinstance(tree[p], dict | list))])
    )
    if draw(st.integers(0, 9)) == 9:
        del copy[place]
    else:
        copy[place] = draw(spoilt(tree[place]))
    return copy


def take(content):
    """What is imported must not spoil the commands that read the database afterwards."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERNSMITH_DATABASE", f"{folder}/tuning.sqlite")
        (file := Path(folder, "input")).write_bytes(content)
        answer("tune", "--replay", file, "--evaluations", 3)
        if answer("db", "import", file) == 0:
            for words in (
                ["show"],
                ["defaults"],
                ["export", f"{folder}/again.csv"],
                ["lookup", "copy", "1024x1024"],
            ):
                assert answer("db", *words) == 0


@pytest.mark.parametrize("name", DOCUMENTS)
@given(data=st.data())
def test_documents(name, data):
    take(json.dumps(data.draw(spoilt(DOCUMENTS[name]))).encode())


@given(st.data())
def test_texts(data):
    pieces = st.sampled_from([*'{}[]",;:\n\r/*\\', "", '""', *ODD_WORDS])
    take(data.draw(edited(data.draw(st.sampled_from(list(TEXTS.values()))), pieces)).encode())


@given(edited(zipped(**{"a.json": json.dumps(DOCUMENTS["tuner"])}), st.binary(max_size=2)))
def test_archives(content):
    take(content)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("dst 3x12 --batch 99999999999999999999", "32 PiB"),
        ("trsm 30000000x1", "too many steps"),
        ("dst 2x5 axis=1,0", "axes several"),
    ],
)
def test_a_mistyped_problem_is_refused(words, cause, monkeypatch):
    monkeypatch.setattr("kernsmith.plans.tree._MOST_PARTS", 50)
    done = CliRunner().invoke(APPS["explain"], ["explain", "--target", "sm_90", *words.split()])
    assert (done.exit_code, cause in done.stderr) == (2, True)


@pytest.mark.parametrize("words", ["trmm 1000000x1000000", "matmul 1000000x1000000x1000000"])
def test_a_huge_product_is_refused_without_trying_each_panel(words, monkeypatch):
    tried, scratch_bytes = [], Engine.scratch_bytes
    monkeypatch.setattr(Engine, "scratch_bytes", lambda *args: tried.append(args) or scratch_bytes(*args))
    monkeypatch.setattr("kernsmith.plans.tree._MOST_PARTS", 1000)
    done = CliRunner().invoke(APPS["explain"], ["explain", "--target", "sm_90", *words.split()])
    assert (done.exit_code, "too many steps" in done.stderr) == (2, True)
    assert len(tried) < 500  # some thousands, if the panels of one shape are not weighed together


def test_a_huge_triangle_is_explained_without_listing_its_tiles(monkeypatch):
    monkeypatch.setattr("kernsmith.kernels.gemm.tiling.triangle_order", None)
    words = "explain syrk 1000000x2 --target sm_90 --no-compiler --json"
    done = CliRunner().invoke(APPS["explain"], words.split())
    tiles = json.loads(done.stdout)["steps"][-1]["launch"]["groups"]
    assert 10**12 / 2 / 256**2 < tiles < 10**12 / 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("names").replace("kDeviceTypeGPU,", ""), "the table on line 3 has .* a type, a vendor"),
        (table("names").replace("8, 4", "8, u4"), "'u4' for COPY_DIMY"),
        (exported(own.write_json).replace('"ok", ', ""), "a list of config, seconds, status, detail"),
        (cache_text(*CACHED, kernel=None), "kernel_name is None"),
        (zipped(**{"a.json": "{}"})[:-30], "packing is damaged"),
    ],
    ids=["braces", "number", "trial", "kernel", "archive"],
)
def test_a_damaged_file_is_refused_with_the_place(content, cause, tmp_path, database):
    assert re.search(cause, db("import", write(tmp_path / "input", content), status=2).stderr)


def test_stray_characters_in_a_file_change_nothing(tmp_path, database):
    db("import", write(tmp_path / "a", tuner_json(*TIMED)), write(tmp_path / "b", table("padded")))
    spaced = json.dumps(tuner_json(*TIMED, clblast_device_name="radeon one\0")).replace('Fast"', 'Fast "')
    files = write(tmp_path / "a", spaced), write(tmp_path / "b", table("padded").replace("\n", "\r"))
    assert [(each["records"], each["new"]) for each in db_json("import", *files)] == [(3, 0), (3, 0)]


def test_a_replay_takes_any_value_for_a_parameter(tmp_path):
    configs = [{"P": value, "Q": tiny} for value in ({"a": 1}, [[1]], 10**400) for tiny in (0, 5e-324)]
    cache = {str(number): config | {"time": 1 + number} for number, config in enumerate(configs)}
    document = {"device_name": "GPU", "kernel_name": "k", "tune_params_keys": ["P", "Q"], "cache": cache}
    assert answer("tune", "--replay", write(tmp_path / "cache", document)) == 0
