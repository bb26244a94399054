"""Kernel Tuner's cache files."""

import json
from collections.abc import Mapping
from typing import Any

from ...kernels.family import Key
from ..identity import Identity
from ..records import Section, Trial, spell
from .common import Reading, clblast_key, config_of

_FAILED_TIME = 1e20
"""Older versions record a failure as this, and newer ones by its name."""


def close_cache(text: str) -> Any:
    """An interrupted run leaves the cache open, perhaps within a record. None if the text is no cache."""
    start = text.find('"cache"')
    if start < 0 or '"tune_params_keys"' not in text[:start]:
        return None
    end = len(text)
    for _ in range(8):  # a record may hold a few objects of its own
        end = text.rfind("}", start, end)
        try:
            return json.loads((text[: end + 1] if end > 0 else text[: text.find("{", start) + 1]) + "}}")
        except json.JSONDecodeError:
            if end < 0:
                break
    return None


def read_cache(document: Mapping[str, Any], reading: Reading) -> None:
    names, kernel, size = document["tune_params_keys"], document["kernel_name"], document.get("problem_size")
    sizes = [
        each for each in (size if isinstance(size, list) else [size]) if isinstance(each, int) and each > 0
    ]
    if kernel == "Xgemm" and {"MWG", "NWG", "KWG"} <= set(names):
        precision = document["tune_params"].get("PRECISION", [32])[0]
        key = clblast_key("xgemm", precision, [*sizes, *sizes[:1] * 2, 0, 0, 0][:3])  # k goes unrecorded
    else:
        key = Key(f"kernel-tuner:{kernel}", "", "", "", tuple(sizes))
    details = {"kernel": kernel, "device": document["device_name"]}
    device = Identity.of(document["device_name"], type="gpu")
    section = Section(device, key, "kernel-tuner", variant=spell({"kernel": kernel}), details=details)
    reading.sections.append(section)
    for record in document["cache"].values():
        parameters, time = {name: record[name] for name in names}, record.get("time", record.get("__error__"))
        if (isinstance(time, str) and time.endswith("Config")) or time == _FAILED_TIME:
            section.add(config_of(section, parameters), Trial(None, "failed", str(time)))
        else:
            reading.add_timed(section, parameters, time)
