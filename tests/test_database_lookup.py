import json
import os
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from results import LINES, XGEMM, ask, copying, db, gpu, keep, mark_of, measured, posed, tuner_json, write
from support import assert_product, random

import kernsmith as ks
from kernsmith.core.limits import Limits
from kernsmith.database import Identity, Section, Store, Target, lookup
from kernsmith.database.records import DEFAULT_OF_MEASURED, spell

pytestmark = pytest.mark.usefixtures("database")

HOPPER = gpu("NVIDIA H200", "NVIDIA", "sm_90", "cuda")._replace(
    limits=Limits("cuda", "sm_90", 132, 1024, 227 << 10)
)
FMA_HOPPER = HOPPER._replace(limits=replace(HOPPER.limits, architecture="generic"))
"""Without its tensor cores, so that results for the portable engine serve it."""
LARGE = "matmul 4096x4096x4096"


def test_each_level_answers_before_the_broader_ones():
    me, mine = gpu(), (copying(1), 1.0)
    assert mark_of(ask(me)) == ("global", None)
    keep(
        measured(gpu("Arc", "Intel", ""), (copying(4), 1.0)),
        measured(gpu("Mali", "ARM", ""), (copying(4), 1.0)),
    )
    assert mark_of(ask(me)) == ("global", 4)
    keep(measured(gpu("Radeon Old", architecture="gfx900"), (copying(3), 1.0)))
    assert mark_of(ask(me)) == ("vendor", 3)
    keep(measured(gpu("Radeon Two"), (copying(2), 1.0)))
    assert mark_of(ask(me)) == ("architecture", 2)
    keep(measured(me, mine))
    assert mark_of(ask(me)) == ("device", 1)


def test_one_vendors_results_are_no_global_default():
    keep(measured(gpu("Arc", "Intel", ""), (copying(4), 1.0)))
    answer = ask(gpu())
    assert answer.entry is None
    assert "one vendor" in answer.passed_over[0][1]


def test_a_result_serves_only_its_type_layout_and_kind_of_device():
    keep(measured(gpu(), (copying(3), 1.0)))
    cpu = gpu()._replace(identity=gpu().identity._replace(type="cpu"))
    assert ask(gpu()).entry
    assert not ask(gpu(), "transpose 1024x1024").entry
    assert not lookup.look_up(posed(LINES, "float64"), gpu()).entry
    assert not ask(cpu).entry


def ship_portable(monkeypatch, problem):
    """The defaults that are really shipped are for tensor cores, which would pass over any rival here."""
    key, where = posed(problem).key.bucketed, ["NVIDIA", "gpu", "sm_90"]
    row = {"key": key, "for": where, "generator": 3, "vendors": 1, "config": XGEMM | {"MWG": 128}}
    monkeypatch.setattr("kernsmith.database.shipped._lines", lambda: [json.dumps(row)])


def test_the_users_results_come_before_shipped_ones(monkeypatch):
    assert ask(HOPPER, LARGE).entry.kind == "shipped"
    ship_portable(monkeypatch, LARGE)
    assert (ask(FMA_HOPPER, LARGE).level, ask(FMA_HOPPER, LARGE).entry.kind) == ("architecture", "shipped")
    keep(measured(gpu("H100", "NVIDIA", "sm_90", "cuda"), (XGEMM, 1.0), problem=LARGE))
    answer = ask(FMA_HOPPER, LARGE)
    assert (answer.level, answer.entry.kind, answer.config.MWG) == ("architecture", "tuned", 64)


def test_a_search_of_the_portable_engine_alone_does_not_displace_tensor_cores():
    keep(measured(HOPPER, (XGEMM, 1.0), problem=LARGE))
    answer = ask(HOPPER, LARGE)
    assert answer.config.ENGINE > 0
    assert "did not include the engine" in answer.passed_over[0][1]
    keep(measured(HOPPER, (XGEMM | {"ENGINE": 0}, 0.5), problem=LARGE, driver="newer"))
    assert ask(HOPPER._replace(driver="newer"), LARGE).config.ENGINE == 0


def test_a_winner_at_a_lower_precision_never_serves_a_higher_one():
    rounding = posed(f"{LARGE} precision=tf32").configure(HOPPER.limits)
    keep(measured(HOPPER, (rounding.settings, 1.0), problem=f"{LARGE} precision=tf32"))
    assert (ask(HOPPER, f"{LARGE} precision=tf32").level, rounding.PLANES) == ("device", 1)
    assert [ask(HOPPER, LARGE + each).config.PLANES for each in (" precision=high", "")] == [2, 3]


def test_the_nearest_shape_answers_unless_it_is_far_off():
    sizes = {1: 64, 2: 1024, 3: 1200, 4: 16384}
    keep(*(measured(gpu(), (copying(mark), 1.0), problem=f"copy {n}x1024") for mark, n in sizes.items()))
    marks = [mark_of(ask(gpu(), f"copy {n}x1024"))[1] for n in (100, 900, 1300, 2048, 9000, 2)]
    assert marks == [1, 2, 3, 3, 4, None]


def test_a_skinny_and_a_large_winner_are_both_kept_and_each_used():
    skinny = XGEMM | {"MWG": 32, "NWG": 16}
    keep(measured(gpu(), (skinny, 1e-5), problem="matmul 255x2048x16"))
    keep(measured(gpu(), (XGEMM, 1e-2), problem=LARGE))
    for problem, config in [("matmul 255x2048x16", skinny), ("matmul 253x2000x16", skinny), (LARGE, XGEMM)]:
        answer = ask(gpu(), problem)
        assert answer.level == "device"
        assert config.items() <= answer.config.settings.items()


def test_the_same_back_end_comes_first():
    cuda, opencl = (gpu("GeForce 1", "NVIDIA", "sm_86", backend) for backend in ("cuda", "opencl"))
    keep(measured(cuda, (copying(1), 1.0)))
    assert mark_of(ask(opencl)) == ("device", 1)
    keep(measured(opencl, (copying(2), 1.0)))
    assert [mark_of(ask(each)) for each in (cuda, opencl)] == [("device", 1), ("device", 2)]


def test_site_files_follow_the_first_and_are_never_written(database, tmp_path, monkeypatch):
    sites = [tmp_path / "site.sqlite", tmp_path / "campus.sqlite"]
    keep(measured(gpu(), (copying(2), 1.0)), path=sites[0])
    keep(measured(gpu(), (copying(3), 1.0)), measured(HOPPER, (copying(4), 1.0)), path=sites[1])
    before = [site.read_bytes() for site in sites]
    sites[0].chmod(0o444)
    absent = tmp_path / "absent.sqlite"
    monkeypatch.setenv("KERNSMITH_DATABASE", os.pathsep.join(map(str, [database, absent, *sites])))
    assert [mark_of(ask(each)) for each in (gpu(), HOPPER)] == [("device", 2), ("device", 4)]
    assert not database.exists()
    keep(measured(gpu(), (copying(1), 9.0)))
    assert (mark_of(ask(gpu())), ask(gpu()).entry.source) == (("device", 1), str(database))
    assert [site.read_bytes() for site in sites] == before
    assert not absent.exists()


@pytest.mark.parametrize(
    "spellings",
    [
        [("NVIDIA TITAN RTX", "NVIDIA Corporation", "GPU", "SM7.5"), ("Titan  RTX ", "", "gpu", "sm_75")],
        [("NVIDIA GeForce RTX 5080", "NVIDIA", "GPU", "SM12.0"), ("GeForce RTX 5080", "", "GPU", "sm_120a")],
        [
            ("AMD Radeon(TM) RX 5700", "Advanced Micro Devices, Inc.", "GPU", "gfx1010:xnack-"),
            ("Radeon RX 5700", "AMD", "gpu", "gfx1010"),
        ],
        [("AMD Radeon Pro 580", "Apple", "GPU", "Fiji"), ("AMD Radeon Pro 580", "AMD", "GPU", "gfx803")],
        [
            ("pthread-Intel(R) Core(TM) i7 CPU   920", "GenuineIntel", "CPU", "default"),
            ("cpu-nehalem-Intel(R) Core(TM) i7 CPU 920", "GenuineIntel", "CPU", ""),
            ("Intel(R) Core(TM) i7 CPU 920", "Intel(R) Corporation", "cpu", ""),
        ],
        [
            ("QUALCOMM Adreno(TM)", "QUALCOMM", "GPU", "OpenCL C 3.0 Adreno(TM) 730"),
            ("Qualcomm Adreno", "Qualcomm", "gpu", "Adreno(TM) 730"),
        ],
    ],
)
def test_spellings_of_one_device_are_one_identity(spellings):
    (identity,) = {Identity.of(*each) for each in spellings}
    assert Identity.of(*identity) == identity


def test_a_name_that_clblast_cut_short_is_found(tmp_path):
    name = "Intel(R) HD Graphics 5500 SomeLake U-Processor GT2 Mobile"
    long = gpu(name, "Intel", "")
    db(
        "import",
        write(tmp_path / "a.json", tuner_json((copying(3), 1), target=long, clblast_device_name=name[:50])),
    )
    assert mark_of(ask(long)) == ("device", 3)
    assert ask(gpu("Intel(R) HD Graphics 5500", "Intel", "")).level == "vendor"


def test_two_gpus_with_one_name_are_kept_apart(tmp_path):
    adrenos = [gpu("QUALCOMM Adreno(TM)", "QUALCOMM", each) for each in ("Adreno 730", "Adreno 740", "")]
    for mark, adreno in enumerate(adrenos, start=1):
        db("import", write(tmp_path / "a.json", tuner_json((copying(mark), 1), target=adreno)))
    assert [mark_of(ask(each)) for each in adrenos[:2]] == [("device", 1), ("device", 2)]


@pytest.mark.parametrize(
    ("old", "reason"), [({"driver": "driver 0"}, "driver 0"), ({"generator": 0}, "generator 0")]
)
def test_a_stale_entry_serves_until_there_is_a_fresh_one(old, reason):
    fresh, stale = measured(gpu(), (copying(1), 2.0)), measured(gpu(), (copying(2), 1.0), **old)
    keep(stale)
    assert mark_of(ask(gpu())) == ("device", 2)
    assert reason in ask(gpu()).entry.stale
    keep(fresh, measured(gpu(), (copying(3), 1.0), **old, variant="newer"))
    assert (mark_of(ask(gpu())), ask(gpu()).entry.stale) == (("device", 1), "")


def test_an_unfinished_run_is_not_used():
    keep(measured(gpu(), (copying(3), 1.0), winner=None, choice=None, seconds=None))
    assert ask(gpu()).entry is None


@pytest.mark.parametrize(
    ("choice", "reason"),
    [
        (spell(copying(1) | {"COPY_VW": 3}), "COPY_VW"),
        (spell(copying(1) | {"COPY_DIMX": 128}), "512 work-items"),
        (spell({"COLOUR": 1}), "unknown parameter"),
        (spell({"COPY_VW": "wide"}), "whole number"),
        ("{", "damaged"),
        ("[]", "damaged"),
    ],
)
def test_an_illegal_default_is_passed_over(choice, reason):
    keep(measured(gpu("Radeon Old", architecture="gfx900"), (copying(3), 1.0)))
    level, problem = gpu().identity._replace(name="", backend=""), posed(LINES)
    with Store(writable=True) as store:
        default = Section(
            level, problem.key, DEFAULT_OF_MEASURED, "", problem.version, winner=choice, choice=choice
        )
        store.replace_sections([], [default])
    answer = ask(gpu())
    assert mark_of(answer) == ("vendor", 3)
    assert reason in answer.passed_over[0][1]


def test_the_best_imported_config_that_can_run_is_used(tmp_path):
    timed = (
        (XGEMM | {"GEMMK": 1, "KREG": 4}, 1),
        (XGEMM | {"KWI": 3}, 2),
        (XGEMM | {"GEMMK": 0, "KREG": 1}, 3),
    )
    db("import", write(tmp_path / "a.json", tuner_json(*timed, family="xgemm_1")))
    for target in (gpu(), gpu(backend="cuda"), gpu("Radeon Two")):
        answer = ask(target, "matmul 1024x1024x1024")
        assert answer.entry.kind == "imported"
        assert XGEMM.items() <= answer.config.settings.items()


def test_imports_never_displace_our_own_measurements(tmp_path, monkeypatch):
    ship_portable(monkeypatch, "matmul 1024x1024x1024")
    db("import", write(tmp_path / "a.json", tuner_json((copying(1), 0.001))))
    assert mark_of(ask(gpu())) == ("device", 1)
    keep(measured(gpu("Radeon Two"), (copying(2), 5.0)))
    assert mark_of(ask(gpu())) == ("architecture", 2)
    keep(measured(gpu(), (copying(3), 5.0), problem="copy 4096x1024"))
    db("import", write(tmp_path / "a.json", tuner_json((copying(4), 0.0001))))
    assert mark_of(ask(gpu())) == ("device", 3)
    db("import", write(tmp_path / "a.json", tuner_json((XGEMM, 0.1), family="xgemm_1", target=HOPPER)))
    assert ask(FMA_HOPPER, "matmul 1024x1024x1024").entry.kind == "shipped"


def test_imports_never_displace_a_faster_algorithm(tmp_path):
    cpu = Target(
        Identity.of("Xeon", "Intel", "cpu", "simd256"), Limits("opencl", "simd256", 8, 256, 32768, True, 32)
    )
    files = [
        write(tmp_path / "a.json", tuner_json((XGEMM, 100), family="xgemm_1", target=cpu)),
        write(tmp_path / "b.json", tuner_json((copying(1), 1))),
    ]
    db("import", *files)
    assert "register tile" in ask(cpu, "matmul 1024x1024x1024").passed_over[0][1]
    assert ask(gpu(), "transpose 1024x1024").config.TILE_X > 0


def test_imported_results_configure_the_kernels_that_run(device, tmp_path):
    small = device.restricted(max_threads=256, shared_bytes=16384, simd_bytes=0, architecture="generic")
    target, sizes = Target.of(small), {"arg_m": "128", "arg_n": "128", "arg_k": "128"}
    write(tmp_path / "in/a.json", tuner_json((XGEMM, 1), family="xgemm_1", target=target, **sizes))
    write(tmp_path / "in/b.json", tuner_json((copying(3), 1), target=target, arg_n="16"))
    db("import", tmp_path / "in")
    a, b = random((125, 131)), random((131, 127), seed=1)
    with ks.device(small):
        product, copy = ks.plan(ks.matmul, a, b), ks.plan(ks.copy, a)
        assert XGEMM.items() <= product.config.items()
        assert copying(3).items() <= copy.config.items()
        assert [step.threads for step in copy.steps] == [32]
        assert_product(product(a, b), a, b)
        assert np.array_equal(copy(a), a)


def test_a_warm_call_does_not_touch_the_database(device, monkeypatch):
    keep(measured(Target.of(device), (copying(3), 1.0), problem="copy 4096"))
    x = ks.asarray(random(4096))
    assert ks.plan(ks.copy, x).config["COPY_WPT"] == 3
    others = ks.asarray(random(100)), random(4096)
    for each in (x, *others):
        ks.copy(each)
    touched = []
    monkeypatch.setattr(lookup, "paths", lambda: touched.append("paths") or [])
    monkeypatch.setattr(sqlite3, "connect", lambda *_, **__: touched.append("connect"))
    for each in (x, *others, x):
        assert np.array_equal(ks.asarray(ks.copy(each)).numpy(), ks.asarray(each).numpy())
    assert touched == []
    ks.plan(ks.copy, x)
    assert "paths" in touched
