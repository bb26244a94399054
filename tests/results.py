"""Made-up tuning results, and ways to store them and to ask the database about them."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kernsmith.bench import Spec
from kernsmith.cli.commands import app
from kernsmith.core.limits import Limits
from kernsmith.database import Identity, Section, Store, Target, Trial, levels, look_up
from kernsmith.database.records import COMPUTED, MEASURED, spell

ROOT = Path(__file__).parent.parent
DRIVER = "driver 1"

LINES = "copy 1024x1024"


def settings(text):
    return {name: int(value) for name, value in (word.split("=") for word in text.split())}


XGEMM = settings(
    "MWG=64 NWG=64 KWG=16 KWI=2 MDIMC=8 NDIMC=8 MDIMA=8 NDIMB=8 VWM=2 VWN=2 STRM=0 STRN=0 SA=1 SB=1"
)


def real(name):
    if not (path := ROOT.parent / "shared" / "data" / name).exists():
        pytest.skip(f"needs real tuning files in ../shared/data/{name}")
    return path


def copying(mark):
    """One of sixteen legal configs, which `mark_of` tells apart."""
    return {"COPY_DIMX": 8, "COPY_DIMY": 4, "COPY_VW": 2, "COPY_WPT": mark}


def gpu(name="Radeon One", vendor="AMD", architecture="gfx1100", backend="opencl", driver=DRIVER):
    identity = Identity.of(name, vendor, "gpu", architecture, backend)
    return Target(identity, Limits(backend, identity.architecture, 32, 256, 32 << 10), driver)


def posed(text, dtype=None):
    return Spec.read(f"{text} --dtype {dtype}" if dtype else text).posed()[0]


def measured(target, *timed, problem=LINES, **fields):
    """A finished run of kernsmith's tuner, from pairs of a config and its seconds."""
    problem = posed(problem) if isinstance(problem, str) else problem
    trials = {spell(config): Trial(seconds) for config, seconds in timed}
    best = min(trials, key=lambda config: trials[config].seconds)
    fields = {"driver": target.driver, "generator": problem.version} | fields
    crown = {"winner": best, "choice": best, "seconds": trials[best].seconds}
    return Section(target.identity, problem.key, MEASURED, trials=trials, **crown | fields)


def keep(*sections, path=None):
    with Store(path, writable=True) as store, store.transaction():
        for section in sections:
            store.merge(section)
        levels.refresh(store)


def ask(target, problem=LINES):
    return look_up(posed(problem), target)


def mark_of(answer):
    """Where it is from, and which `copying` config it is."""
    return answer.level, answer.entry and answer.config.COPY_WPT


def contents(path=None):
    """Every run, with its trials, in an order and a form that two databases can be compared by."""
    with Store(path) as store:
        runs = [store.loaded(each) for each in store.sections() if each.origin not in COMPUTED]
    for run in runs:
        run.id = 0
    return sorted(runs, key=lambda run: (run.device, run.key, run.origin, run.driver, run.variant))


def db(*words, status=0):
    done = CliRunner().invoke(app, ["db", *map(str, words)])
    assert done.exit_code == status, done.output
    return done


def db_json(*words):
    return json.loads(db(*words, "--json").stdout)


def tuner_json(*timed, family="copy", target=None, **fields):
    """What a recent CLBlast tuner writes, from pairs of a config and its milliseconds."""
    device = (target or gpu()).identity
    kernel = {"copy": "CopyMatrixFast", "xgemm": "Xgemm"}.get(family.split("_")[0], family.title())
    return {
        "kernel_family": family,
        "precision": "32",
        "arg_m": "1024",
        "arg_n": "1024",
        "arg_alpha": "2.00",
        **({"arg_k": "1024", "arg_beta": "2.00"} if kernel == "Xgemm" else {}),
        "clblast_device_type": device.type.upper(),
        "clblast_device_vendor": device.vendor,
        "clblast_device_architecture": device.architecture,
        "clblast_device_name": device.name,
        "device": device.name,
        "platform_version": "OpenCL 3.0 branch: ",
        "device_core_clock": "1000",
        "device_compute_units": "32",
        "results": [
            {"kernel": kernel, "time": time, "parameters": config | {"PRECISION": 32}}
            for config, time in timed
        ],
    } | fields


def cache_text(*timed, kernel="Xgemm", name="NVIDIA GeForce RTX 9000", closed=True):
    """A Kernel Tuner cache, which grows by a line and a comma for each record."""
    names = list(timed[0][0])
    head = {
        "device_name": name,
        "kernel_name": kernel,
        "problem_size": [2048, 2048],
        "tune_params_keys": names,
        "tune_params": {each: list(dict.fromkeys(config[each] for config, _ in timed)) for each in names},
    }
    records = "".join(
        f'\n"{",".join(map(str, config.values()))}": {json.dumps(config | {"time": time, "env": {"a": 1}})},'
        for config, time in timed
    )
    text = json.dumps(head, indent="")[:-2] + ',\n"cache": {' + records
    return text[:-1] + "}\n}" if closed else text


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = json.dumps(content, indent=1) if isinstance(content, dict) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
