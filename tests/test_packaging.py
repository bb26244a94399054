"""The wheel, installed outside the checkout."""

import json
from pathlib import Path

import pytest
from support import python

ROOT = Path(__file__).parent.parent


def files_in(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"
    }


def test_the_installed_wheel_runs_bench(tmp_path, monkeypatch):
    pytest.importorskip("hatchling")
    monkeypatch.chdir(tmp_path)
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    for step in (
        ("wheel", *offline, "--wheel-dir", "wheels", ROOT),
        ("install", *offline, "--no-compile", "--target", "site", "--find-links", "wheels", "kernsmith"),
    ):
        done = python("-m", "pip", *step)
        assert done.returncode == 0, done.stderr
    site = tmp_path / "site"
    installed = files_in(site / "kernsmith")
    assert installed == files_in(ROOT / "src" / "kernsmith")
    assert {Path("py.typed"), Path("database/shipped.jsonl"), Path("bench/page.html")} <= installed

    code = "from kernsmith.database import shipped; print(shipped.PATH, len(shipped._lines()) > 0)"
    found = python("-c", code, PYTHONPATH=site).stdout.split()
    assert found == [str(site / "kernsmith/database/shipped.jsonl"), "True"]
    done = python(site / "bin" / "kernsmith", "bench", "transpose", "99x70", "--json", PYTHONPATH=site)
    assert done.returncode == 0, done.stderr
    assert [each["correct"] for each in json.loads(done.stdout)["results"]] == [True]
