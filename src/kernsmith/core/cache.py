"""The disposable on-disk cache. Whatever is missing, damaged or unwritable is simply made again."""

import hashlib
import os
import random
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

MOST_BYTES = 512 << 20
_TRIMS = 200
"""Of the folder, for each time that writes could fill it. Listing it takes longer than a write."""
_SUFFIX = ".kscache"
_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    return Path(os.environ.get("KERNSMITH_CACHE") or platformdirs.user_cache_dir("kernsmith")).expanduser()


def read(key: str) -> bytes | None:
    path = _path(key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    if hashlib.sha256(payload).digest() != digest:
        return None
    with suppress(OSError):
        os.utime(path)
    return payload


def write(key: str, payload: bytes) -> bool:
    """Store an entry in one atomic step, and say whether that worked."""
    path = _path(key)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A file that a killed writer leaves behind has the suffix too, and so ages out.
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=_SUFFIX, delete=False) as file:
            file.write(hashlib.sha256(payload).digest() + payload)
        os.replace(file.name, path)
        if random.SystemRandom().random() * MOST_BYTES < _TRIMS * len(payload):
            _trim(path.parent)
    except OSError:
        return False
    return True


def _trim(directory: Path) -> None:
    """Delete the entries that have gone unused longest, until the rest fit."""
    entries = []
    for entry in os.scandir(directory):
        if entry.name.endswith(_SUFFIX):
            with suppress(FileNotFoundError):
                status = entry.stat()
                entries.append((status.st_mtime, status.st_size, entry.path))
    excess = sum(size for _, size, _ in entries) - MOST_BYTES
    for _, size, path in sorted(entries) if excess > 0 else ():
        Path(path).unlink(missing_ok=True)
        excess -= size
        if excess <= 0:
            break


def _path(key: str) -> Path:
    return folder() / (hashlib.sha256(generator_version() + key.encode()).hexdigest()[:40] + _SUFFIX)


@cache
def generator_version() -> bytes:
    """A digest of the code that writes kernels. It stands for their source in each key."""
    package, digest = Path(__file__).parent.parent, hashlib.sha256()
    for layer in ("core", "codegen", "kernels"):
        for path in sorted((package / layer).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()
