import re
import shlex
from pathlib import Path

import pytest
import typer

from kernsmith.bench import Spec
from kernsmith.cli.commands import app

ROOT = Path(__file__).parent.parent
FILES = ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))
PAGES = {
    page.name: blocks
    for page in FILES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}
COMMANDS = [
    command
    for page in FILES
    for block in re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    for command in re.findall(r"\bkernsmith ([^#\n]*?)(?: > \S+| *#.*)?$", block, re.MULTILINE)
]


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


@pytest.mark.parametrize("line", COMMANDS)
def test_the_commands_take_the_options_and_problems_shown(line):
    command, words = typer.main.get_command(app), shlex.split(line)
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    assert not hasattr(command, "commands")
    given = command.make_context(command.name, words).params
    if command.name != "bandwidth" and given.get("words"):
        assert Spec.parse(given["words"], given["dtype"], given["batch"]).posed()[0].traffic > 0


@pytest.mark.parametrize("page", FILES, ids=lambda page: page.name)
def test_the_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^):#]+)[#)]", re.sub(r"(?s)```.*?```", "", page.read_text()))
    assert [each for each in targets if not (page.parent / each).exists()] == []
