"""Writing a reproducer."""

import hashlib
import io
import json
import os
import re
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path

import numpy as np

from ..fft.operands import Fusion
from ..kernels.tracing import Program
from .explanation import Explanation
from .manifest import manifest, table_key
from .standalone.arrays import PATTERNS

_SCRIPTS = "run", "arrays", "check", "reference_blas", "reference_fft", "callbacks"
_DIGESTS = ".exported.json"
"""Of the files as they were written, by which a later export tells those that were edited."""


def export(explanation: Explanation, folder: Path, data: str, seed: int) -> Path:
    if data not in PATTERNS:
        raise ValueError(f"data must be one of {', '.join(PATTERNS)}, not {data!r}")
    if not isinstance(seed, int) or seed < 0:
        raise ValueError(f"the seed must be a whole number from 0, not {seed!r}")
    subject, sites, sources = explanation._subject, explanation._sites, explanation.sources
    if not sites:
        raise ValueError("the result is empty, so there is nothing to reproduce")
    contents = {name: text.encode() for name, text in sources.items()}

    tables = {}
    for site in sites:
        for table in site.step.tables:
            if (key := table_key(table)) not in tables:
                tables[key] = name = f"table_{site.number}_{table.name}.npy"
                np.save(stored := io.BytesIO(), table.compute(*table.inputs), allow_pickle=False)
                contents[name] = stored.getvalue()

    kernels = dict(zip(explanation._kernels, sources, strict=True))
    call = {"data": data, "seed": seed} | manifest(subject, sites, kernels, tables)
    contents["call.json"] = _compact(json.dumps(call, indent=2)).encode()
    contents["explain.txt"] = f"{explanation}\n".encode()
    for module in (*_SCRIPTS, f"on_{subject.device.limits.backend}"):
        text = (files(__package__) / "standalone" / f"{module}.py").read_text()
        contents[f"{module}.py"] = text.replace("from . import", "import").replace("from .", "from ").encode()
    for fusion in (each for each in subject.binding.options if isinstance(each, Fusion)):
        for name, program in (("load", fusion.load), ("store", fusion.store)):
            contents["callbacks.py"] += "".join(_callback(name, program)).encode() if program else b""
    _write(folder.expanduser(), contents)
    return folder.expanduser() / "run.py"


def _compact(text: str) -> str:
    """With each innermost list or object on one line."""
    return re.sub(r"[{[]\n[^][{}]*\n *[]}]", lambda found: re.sub(r"\n *", " ", found[0]), text) + "\n"


def _callback(name: str, program: Program) -> Iterator[str]:
    """A traced function as Python. Each of its operations is NumPy's of the same name."""
    yield f"\n\ndef {name}(value, index, scalars, arrays):\n"
    for number, node in enumerate(program.nodes):
        operands, (first, second, *_) = ", ".join(f"t{each}" for each in node.operands), (*node.detail, 0, 0)
        special = {
            "value": "value",
            "index": f"index[{first}]",
            "integer": str(first),
            "scalar": f"scalars[{first}]" + f" + 1j * scalars[{first + 1}]" * (second == 2),
            "element": f"element(arrays[{first}], [{operands}])",
            "extent": f"arrays[{first}].shape[{second}]",
        }
        yield f"    t{number} = {special.get(node.name, f'np.{node.name}({operands})')}\n"
    yield f"    return t{len(program.nodes) - 1}\n\n\nCALLBACKS[{name!r}] = {name}\n"


def _write(folder: Path, contents: Mapping[str, bytes]) -> None:
    """All or nothing. An earlier export's files are replaced or removed only as it left them."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, not a folder")
    try:
        earlier = dict(json.loads((folder / _DIGESTS).read_text()))
    except (FileNotFoundError, ValueError, TypeError):
        earlier = {}
    digests = {name: _digest(content) for name, content in contents.items()}
    found = {
        path.name: _digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else ""
        for path in (folder.iterdir() if folder.exists() else ())
        if path.name in contents or path.name in earlier
    }
    ours = {name for name, digest in found.items() if digest in (earlier.get(name), digests.get(name))}
    if edited := sorted(contents.keys() & found.keys() - ours):
        raise FileExistsError(
            f"{folder} holds files that were edited or are not an export's: {', '.join(edited)}; "
            "move them away, or choose another folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in ours - contents.keys():
        os.remove(folder / name)
    for name, content in {**contents, _DIGESTS: json.dumps(digests, indent=2).encode()}.items():
        (folder / name).write_bytes(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
