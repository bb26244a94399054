"""What the readers share."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...kernels.family import Key
from ..records import PENALISED, Section, Trial, spell

PRECISIONS = {16: "float16", 32: "float32", 64: "float64", 3232: "complex64", 6464: "complex128"}
SHARED = {"xgemm": "gemm", "copy": "copy"}
"""CLBlast's families whose parameters are kernsmith's."""
IMPLIED = {"GEMMK": 0, "KREG": 1}
"""Newer Xgemm results spell these out, and older ones mean them."""


class UnknownFormatError(ValueError):
    pass


@dataclass
class Reading:
    """One file's contents."""

    name: str
    sections: list[Section] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    """Single records, each with its cause."""
    error: str | None = None
    """Why none of it could be read."""
    skipped: bool = False
    """It lay in a folder or archive, and is no tuning file."""

    def add_timed(self, section: Section, parameters: Any, milliseconds: Any) -> None:
        config = config_of(section, parameters)
        try:
            seconds = float(milliseconds) / 1000
        except (TypeError, ValueError, OverflowError):
            seconds = math.nan
        if is_time(seconds, section.key):
            section.add(config, Trial(seconds))
        else:
            settings = " ".join(f"{name}={value}" for name, value in parameters.items())
            self.refused.append(f"the record {settings} has the time {milliseconds}")


def is_time(seconds: float, key: Key) -> bool:
    return 0 < seconds < math.inf or (seconds == 0 and key.family == PENALISED)


def whole(name: str, value: Any) -> int:
    """A whole number, written as a number or as text."""
    with suppress(TypeError, ValueError, OverflowError):
        if (number := float(value)).is_integer():
            return int(number)
    raise ValueError(f"{name} is {reprlib.repr(value)}, not a whole number")


def parts(record: Any, *names: str) -> list[Any]:
    """A list with one item for each of the names."""
    if not isinstance(record, list) or len(record) != len(names):
        raise ValueError(f"expected a list of {', '.join(names)}, not {reprlib.repr(record)}")
    return record


def text_of(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{name} is {reprlib.repr(value)}, not text")
    return value


def as_numbers(config: Mapping[str, Any]) -> dict[str, Any]:
    """Other programs may have saved 8 as 8.0 or "8". What is no whole number stays as it is."""
    numbers = dict(config)
    for name, value in numbers.items():
        if isinstance(value, float | str):
            with suppress(ValueError):
                numbers[name] = whole(name, value)
    return numbers


def clblast_key(family: str, precision: Any, sizes: Sequence[int | None]) -> Key:
    """With m, n and k where they are known. CLBlast tunes at 1024 unless told otherwise."""
    if (precision := whole("the precision", precision)) not in PRECISIONS:
        raise ValueError(f"the precision {precision} is unknown")
    m, n, k = (size or 1024 for size in sizes)
    shape = {"xgemm": (m, n, k, 1), "copy": (n, m)}.get(family) or tuple(filter(None, sizes))
    if min(shape, default=1) < 1:
        raise ValueError(f"the sizes {shape} are not positive")
    return Key(SHARED.get(family, f"clblast:{family}"), PRECISIONS[precision], "", "", shape)


def config_of(section: Section, parameters: Mapping[str, Any]) -> str:
    """Without what only repeats the section's key or says nothing, so that all versions' configs compare."""
    dropped = {"PRECISION"} if section.key.dtype else set()
    if section.key.family == "gemm" and all(
        parameters.get(name, value) == value for name, value in IMPLIED.items()
    ):
        dropped |= IMPLIED.keys()
    if not section.trials:
        section.details["constants"] = {
            name: parameters[name] for name in sorted(dropped & parameters.keys())
        }
    return spell({name: value for name, value in parameters.items() if name not in dropped})
