import re
import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize("name", ["deconvolution", "condensate", "conjugate_gradient"])
def test_an_example_agrees_with_its_original(name, device, monkeypatch, capsys):
    if name == "conjugate_gradient" and not device.limits.fp64:
        pytest.skip("needs float64")
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "argv", [name, "--size", "48", "--steps", "5"])
    runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    report = capsys.readouterr().out
    assert report.count(" ms") == 2
    assert float(re.search(r"difference +(\S+)", report)[1]) < 1e-5
