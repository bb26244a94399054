"""The statements of the kernel being written, to which operators on device values append."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

from .dialects import Dialect


class Listing:
    def __init__(self, dialect: Dialect, wide: bool) -> None:
        self.dialect = dialect
        self.wide = wide
        """Whether sizes and offsets need 64 bits."""
        self.lines: list[str] = []
        self._depth = 1
        self._numbers = count()

    def line(self, text: str, position: int | None = None) -> None:
        self.lines.insert(len(self.lines) if position is None else position, "  " * self._depth + text)

    def name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def define(self, type_name: str, expression: str, stem: str = "t") -> str:
        name = self.name(stem)
        self.line(f"{type_name} {name} = {expression};")
        return name

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(head + " {")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)


_active: ContextVar[Listing] = ContextVar("listing")
current = _active.get


class Symbol:
    """Something whose value is known only on the device."""

    def __init__(self, code: str) -> None:
        self.code = code

    def __repr__(self) -> str:
        return self.code

    def __bool__(self) -> bool:
        raise TypeError(f"{self.code} is known only on the device; branch on it with k.when")
