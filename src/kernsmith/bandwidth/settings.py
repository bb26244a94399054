"""The variables of one run. Each is checked when it is read, so one that is never read had no effect."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .variables import SWITCH, VARIABLES, WITHOUT_EFFECT, flag

_TRUTHS = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}


class Settings:
    def __init__(self, environment: Mapping[str, str], flags: Mapping[str, str] | None = None) -> None:
        """Flags go by their variables' names, and override them."""
        self._flags = flags or {}
        names = [*VARIABLES, *WITHOUT_EFFECT]
        self.given = {name: text for name in names if (text := environment.get(name, "").strip())}
        self.given.update(self._flags)
        self.used: dict[str, Any] = {}

    def number(self, name: str, default: int | None = None) -> int:
        """`default` replaces the variable's own."""
        usual: Any = VARIABLES[name].default if default is None else default
        value: int = self._checked(name, self.given[name]) if name in self.given else usual
        self.used[name] = value
        return value

    def switch(self, name: str, default: bool | None = None) -> bool:
        return bool(self.number(name, None if default is None else int(default)))

    def numbers(self, name: str, default: Sequence[int] | None = None) -> list[int]:
        """In the order given, without repeats."""
        values: Any = VARIABLES[name].default if default is None else default
        if name in self.given:
            values = [
                self._checked(name, item) for item in self.given[name].strip().removesuffix(",").split(",")
            ]
        self.used[name] = unique = list(dict.fromkeys(values))
        return unique

    def text(self, name: str) -> str:
        self.used[name] = text = self.given.get(name, str(VARIABLES[name].default))
        return text

    def spelled(self, name: str) -> str:
        """As the user gave it."""
        return flag(name) if name in self._flags else name

    def fault(self, name: str, cause: str) -> ValueError:
        return ValueError(f"{self.spelled(name)} {cause}")

    def unused(self) -> Iterator[str]:
        for name in self.given:
            if name not in self.used:
                reason = WITHOUT_EFFECT.get(name, "nothing in this run depends on it")
                yield f"{self.spelled(name)} is set but has no effect: {reason}"

    def _checked(self, name: str, text: str) -> int:
        allowed, text = VARIABLES[name].allowed or (), text.strip()
        digits = _TRUTHS.get(text.lower(), text) if allowed is SWITCH else text
        if re.fullmatch(r"[+-]?[0-9]{1,18}", digits) and int(digits) in allowed:
            return int(digits)
        if isinstance(allowed, range):
            kind = "whole numbers" if allowed.step == 1 else f"multiples of {allowed.step}"
            wanted = f"{kind} from {allowed[0]:,} to {allowed[-1]:,}"
        else:
            wanted = f"{', '.join(map(str, allowed[:-1]))} or {allowed[-1]}"
        raise self.fault(name, f"takes {wanted}, not {text[:40]!r}")
