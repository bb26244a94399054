"""Tuning winners, kept for later processes in the disposable cache."""

import json
from collections.abc import Mapping
from typing import Any

from ..core import cache
from ..core.limits import Limits

_unsaved: dict[str, bytes] = {}
"""Winners that the cache could not take still serve this process."""


def recall(device_name: str, limits: Limits, family: str, key: str) -> dict[str, Any] | None:
    entry = _entry(device_name, limits, family, key)
    stored = _unsaved.get(entry) or cache.read(entry)
    return json.loads(stored) if stored else None


def remember(device_name: str, limits: Limits, family: str, key: str, settings: Mapping[str, Any]) -> bool:
    """Says whether later processes will find it."""
    entry, stored = _entry(device_name, limits, family, key), json.dumps(settings).encode()
    _unsaved.pop(entry, None)
    if not (saved := cache.write(entry, stored)):
        _unsaved[entry] = stored
    return saved


def _entry(device_name: str, limits: Limits, family: str, key: str) -> str:
    return f"winner {device_name} {limits} {family} {key}"
