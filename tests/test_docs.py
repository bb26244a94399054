import re
from pathlib import Path

import pytest

from kernsmith.plans import forget_bindings

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNSMITH_CACHE", str(tmp_path))
    names = {}
    exec("\n".join(PAGES[page]), names)
    forget_bindings()
    assert "ks" in names or "Step" in names
