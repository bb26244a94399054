"""Finding the tuning files under a path, and telling their formats by their contents."""

import csv
import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from . import clblast, kernel_tuner, own
from .clblast_tables import read_tables
from .common import Reading, UnknownFormatError

MOST_BYTES = 1 << 30
"""Of one file, unpacked. A cache of a million configs takes about that."""
_SUFFIXES = (".json", ".gz", ".csv", ".h", ".hpp", ".zip")
_GZIP, _ZIP = b"\x1f\x8b", (b"PK\3\4", b"PK\5\6")


def read_path(path: Path) -> Iterator[Reading]:
    """A file, or the files in a folder or a zip archive. A bad file's reading has the cause."""
    if not path.is_dir():
        yield from _read_file(str(path), partial(path.open, "rb"), named=True)
        return
    for file in sorted(path.rglob("*")):
        if file.is_file() and _may_hold_results(file.relative_to(path).as_posix()):
            yield from _read_file(str(file), partial(file.open, "rb"), named=False)


def _may_hold_results(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not any(
        part.startswith((".", "__MACOSX")) for part in name.split("/") if part != "."
    )


def _read_file(name: str, open_file: Callable[[], IO[Any]], named: bool, depth: int = 0) -> Iterator[Reading]:
    reading = Reading(name)
    try:
        with open_file() as file:
            data = file.read(4)
            if data in _ZIP and depth < 2:
                with zipfile.ZipFile(file) as archive:
                    for member in sorted(filter(_may_hold_results, archive.namelist())):
                        yield from _read_file(
                            f"{name}:{member}", partial(archive.open, member), False, depth + 1
                        )
                return
            data += file.read(MOST_BYTES)
        if data.startswith(_GZIP) and len(data) <= MOST_BYTES:
            data = _gunzip(data)
        if len(data) > MOST_BYTES:
            raise ValueError(f"it is larger than the {MOST_BYTES:,} bytes allowed")
        _parse(data.decode("utf-8-sig"), reading)
    except UnicodeDecodeError:
        is_text = named or name.lower().endswith((".json", ".csv"))
        reading = Reading(name, error="it is not UTF-8 text") if is_text else Reading(name, skipped=True)
    except UnknownFormatError:
        reason = "it is not a tuning file of CLBlast, Kernel Tuner or kernsmith"
        reading = Reading(name, error=reason) if named else Reading(name, skipped=True)
    except KeyError as error:
        reading = Reading(name, error=f"it lacks {error}")
    except (TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        reading = Reading(name, error=f"its structure is not that of its format ({error})")
    except OSError as error:
        reading = Reading(name, error=error.strerror or str(error))
    except (EOFError, zipfile.BadZipFile, zlib.error) as error:
        reading = Reading(name, error=f"its packing is damaged ({str(error) or 'it ends too soon'})")
    except (ValueError, RuntimeError, csv.Error) as error:
        reading = Reading(name, error=str(error))
    yield reading


def _gunzip(packed: bytes) -> bytes:
    """As much as there is of a file that was cut short, and little more than is allowed of a large one."""
    data = io.BytesIO()
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file, suppress(EOFError):
        while data.tell() <= MOST_BYTES and (chunk := file.read1(1 << 20)):
            data.write(chunk)
    return data.getvalue()


def _parse(text: str, reading: Reading) -> None:
    if "Precision::k" in text and not text.lstrip().startswith("{"):
        read_tables(text, reading)
    elif not text.lstrip().startswith("{"):
        own.read_csv(text, reading)
    else:
        document = _load_json(text, reading)
        if document.get("format") == own.FORMAT:
            own.read_json(document, reading)
        elif "tune_params_keys" in document:
            kernel_tuner.read_cache(document, reading)
        elif "kernel_family" in document:
            clblast.read_tuner_output(document, reading)
        elif "sections" in document:
            clblast.read_database(document, reading)
        else:
            raise UnknownFormatError


def _load_json(text: str, reading: Reading) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if (document := kernel_tuner.close_cache(text, reading)) is None:
            raise ValueError(f"it is not valid JSON: {error}") from None
        return document
    except ValueError:
        raise ValueError("it holds a number of thousands of digits") from None
