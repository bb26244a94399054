import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, database):
    names = {}
    try:
        exec("\n".join(PAGES[page]), names)
    except ModuleNotFoundError as error:
        if error.name != "dask":
            raise
        pytest.skip("the last example needs Dask")
    assert "ks" in names or "Step" in names
