"""The defaults that come with kernsmith: a JSON object a line, from `kernsmith db defaults --output`."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ..kernels.family import Key
from .identity import Identity
from .records import DEFAULT_OF_MEASURED, Section, spell

PATH = Path(__file__).with_name("shipped.jsonl")


def shipped_sections(key: Key) -> list[Section]:
    """Those for the key's family, type and layout. No other line is parsed."""
    start = json.dumps({"key": key[:4]})[:-2]
    return [_section(line) for line in _lines() if line.startswith(start)]


def as_text(defaults: Iterable[Section]) -> str:
    rows = (
        {
            "key": each.key,
            "for": each.device[1:4],
            "generator": each.generator,
            **each.details,
            "config": json.loads(each.choice),
        }
        for each in defaults
        if each.choice and each.origin == DEFAULT_OF_MEASURED
    )
    return "".join(sorted(json.dumps(row) + "\n" for row in rows))


@cache
def _lines() -> list[str]:
    return PATH.read_text().splitlines()


def _section(line: str) -> Section:
    row = json.loads(line)
    *what, shape = row.pop("key")
    device, config = Identity("", *row.pop("for")), spell(row.pop("config"))
    key = Key(*what, tuple(shape))  # type: ignore[call-arg]
    return Section(
        device,
        key,
        DEFAULT_OF_MEASURED,
        generator=row.pop("generator"),
        details=row,
        winner=config,
        choice=config,
    )
