"""Figures as people read them, and text that stays text in a spreadsheet."""

from typing import Any

_LIVE = tuple("=+-@\t\r'")


def inert(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_LIVE) else value


def uninert(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_LIVE) else text


def figure(number: float) -> str:
    """Three significant digits, or all before the point."""
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{figure(seconds * scale)} {unit}"


def amount(nbytes: float) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if nbytes >= size:
            return f"{figure(nbytes / size)} {unit}"
    return f"{nbytes:.0f} bytes"
