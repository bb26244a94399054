"""The tables of winners in CLBlast's C++ headers. They are nested braces, and hold no timings."""

import math
import re
import reprlib
from collections.abc import Iterator
from typing import Any

from ..records import Section, Trial
from .clblast import identity_of
from .common import Reading, UnknownFormatError, clblast_key, config_of

_BITS = {"Half": 16, "Single": 32, "Double": 64, "ComplexSingle": 3232, "ComplexDouble": 6464}
_PRECISIONS = {f"Precision::k{name}": bits for name, bits in _BITS.items()}
_ENTRY = re.compile(r'\{\s*"\w+"\s*,\s*Precision::k(?:Half|Single|Double|Complex)')
_TOKEN = re.compile(r'//[^\r\n]*|/\*.*?\*/|"([^"\n]*)"|([{}])|(\d+(?:\s*\*\s*\d+)+|[\w:]+)', re.DOTALL)
_WRAPPERS = ("Name", "Params")
_CONSTANT = re.compile(r"k(?:DeviceType|DeviceVendor|DeviceName|(?=Default))|CL_DEVICE_TYPE_")
"""What a named constant, such as kDeviceVendorAMD, has before the text that it stands for."""


def read_tables(text: str, reading: Reading) -> None:
    starts = [found.start() for found in _ENTRY.finditer(text)]
    if not starts:
        raise UnknownFormatError
    for start in starts:
        try:
            _read_table(_braces(text, start), reading)
        except ValueError as error:
            raise ValueError(f"the table on line {text.count(chr(10), 0, start) + 1} {error}") from None


def _read_table(table: list[Any], reading: Reading) -> None:
    if len(table) not in (3, 4) or table[1] not in _PRECISIONS:
        raise ValueError("must hold a kernel, a precision, perhaps parameters' names, and vendors")
    family, precision, *names, groups = table
    family = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", family).lower()
    key = clblast_key(family, _PRECISIONS[precision], [0, 0, 0])
    for kind, vendor, rows in _lists(groups, "a type", "a vendor", "devices"):
        for architecture, name, values in _rows(rows):
            device = identity_of(name, vendor, kind, architecture)
            if names and len(values) < len(names[0]):
                raise ValueError(f"has too few values in the row for {device}")
            # Rows are padded.
            pairs = zip(names[0], values, strict=False) if names else _lists(values, "a name", "a value")
            parameters = {name: _product(name, value) for name, value in pairs}
            reading.sections.append(section := Section(device, key, "clblast-table"))
            section.add(config_of(section, parameters), Trial(None))


def _lists(lists: list[Any], *names: str) -> list[Any]:
    for each in lists:
        if not isinstance(each, list) or len(each) != len(names):
            raise ValueError(f"has {reprlib.repr(each)} where braces should hold {', '.join(names)}")
    return lists


def _product(name: str, value: Any) -> int:
    if not (isinstance(value, str) and re.fullmatch(r"\d{1,18}(\s*\*\s*\d{1,18})*", value)):
        raise ValueError(f"has {reprlib.repr(value)} for {name}, not a whole number")
    return math.prod(map(int, value.split("*")))


def _rows(rows: list[Any]) -> Iterator[tuple[str, str, list[Any]]]:
    """Older tables list devices, and newer ones architectures that list devices."""
    for label, content in _lists(rows, "a name", "its rows or values"):
        if content and isinstance(content[0], list) and isinstance(content[0][1], list):
            for name, values in _lists(content, "a device", "its values"):
                yield label, name[0] if isinstance(name, list) else name, values
        elif content:
            yield "", label, content


def _braces(text: str, start: int) -> list[Any]:
    """The list that opens at `start`, as nested lists of strings."""
    stack: list[list[Any]] = [[]]
    for found in _TOKEN.finditer(text, start):
        quoted, brace, word = found.groups()
        if brace == "{":
            stack.append([])
        elif brace:
            closed = stack.pop()
            if len(stack) == 1:
                return closed
            stack[-1].append(closed)
        elif quoted is not None:
            stack[-1].append(quoted)
        elif word and word not in _WRAPPERS:
            meaning = _CONSTANT.sub("", word, count=1)
            stack[-1].append("default" if meaning.lower() in ("all", "default", "defaultdevice") else meaning)
    raise ValueError("is never closed")
