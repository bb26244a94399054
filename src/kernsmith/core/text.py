"""Text that stays text in a spreadsheet."""

from typing import Any

_LIVE = tuple("=+-@\t\r'")


def inert(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_LIVE) else value


def uninert(text: str) -> str:
    return text[1:] if text.startswith("'") and text[1:].startswith(_LIVE) else text
