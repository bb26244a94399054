"""Titled lists of facts, nested, as plain text and as HTML for a notebook."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

_LEFT = 'style="text-align: left; vertical-align: top; padding-right: 1em"'
_RIGHT = 'style="text-align: right; padding-left: 1em; white-space: nowrap"'


class Section(NamedTuple):
    title: str
    facts: Sequence[tuple[str, str]]
    parts: Sequence["Section"] = ()

    def lines(self) -> Iterator[str]:
        yield _printable(self.title)
        width = max((len(label) for label, _ in self.facts), default=0)
        for label, text in self.facts:
            yield _printable(f"  {label:{width}}  {text}")
        for part in self.parts:
            yield ""
            yield from (f"  {line}".rstrip() for line in part.lines())

    def html(self) -> str:
        rows = "".join(
            f"<tr><th {_LEFT}>{escape(label)}</th><td {_LEFT}>{escape(text)}</td></tr>"
            for label, text in self.facts
        )
        parts = "".join(part.html() for part in self.parts)
        return (
            f"<details open><summary><b>{escape(self.title)}</b></summary>"
            f'<div style="margin-left: 1.5em"><table style="margin-left: 0">{rows}</table>{parts}</div>'
            "</details>"
        )


def table_lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first row is the head. The first column is text, and the others are figures."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()


def table_html(rows: Sequence[Sequence[str]]) -> str:
    def row(tag: str, name: str, *cells: str) -> str:
        first = f'<{tag} style="text-align: left; white-space: pre">{escape(name)}</{tag}>'
        return f"<tr>{first}{''.join(f'<{tag} {_RIGHT}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{row('th', *rows[0])}{''.join(row('td', *each) for each in rows[1:])}</table>"


def _printable(text: str) -> str:
    """A driver's text must not end a line of a comment, or steer a terminal."""
    return "".join(each if each.isprintable() else " " for each in text)
