"""Kernel Tuner's cache files."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ...kernels.family import Key
from ..identity import Identity
from ..records import Section, Trial, spell
from .common import Reading, as_numbers, clblast_key, config_of, text_of

_FAILED_TIME = 1e20
"""Older versions record a failure as this, and newer ones by its name."""
_CPU = re.compile(r"\bcpu\b|xeon|epyc|ryzen|core\(tm\)", re.IGNORECASE)
"""A cache has the device's name and nothing else."""


def close_cache(text: str, reading: Reading) -> Any:
    """An interrupted run leaves the cache open, perhaps within a record. None if the text is no cache."""
    opening = re.search(r'"cache"\s*:\s*\{', text)
    if not opening or '"tune_params_keys"' not in text[: opening.start()]:
        return None
    end = len(text) + 1
    for _ in range(8):  # a record may hold a few objects of its own
        end = max(text.rfind("}", 0, end - 1) + 1, opening.end())
        try:
            document = json.loads(text[:end] + "}}")
        except json.JSONDecodeError:
            continue
        if rest := text[end:].strip(",} \r\n"):
            reading.refused.append(f"the cache is cut short in the record {rest[:60]!r}")
        return document
    return None


def read_cache(document: Mapping[str, Any], reading: Reading) -> None:
    names, sections = document["tune_params_keys"], dict[Any, Section]()
    is_xgemm = document["kernel_name"] == "Xgemm" and {"MWG", "NWG", "KWG"} <= set(names)
    for record in document["cache"].values():
        parameters = {name: record[name] for name in names}
        if is_xgemm:
            parameters = as_numbers(parameters)
        precision = parameters.get("PRECISION", 32) if is_xgemm else None
        if precision not in sections:
            reading.sections.append(sections.setdefault(precision, _section(document, precision)))
        section = sections[precision]
        if failure := _failure(record, parameters):
            section.add(config_of(section, parameters), Trial(None, "failed", failure))
        else:
            reading.add_timed(section, parameters, record.get("time"))


def _section(document: Mapping[str, Any], precision: Any) -> Section:
    """Of CLBlast's Xgemm if there is a precision, and else of a kernel that kernsmith does not know."""
    name, size = document["device_name"], document.get("problem_size")
    kernel = text_of("kernel_name", document["kernel_name"])
    if not (name and text_of("device_name", name).strip()):
        raise KeyError("device_name")
    given = size if isinstance(size, list) else [size]
    sizes = [int(found[1]) for each in given if (found := re.fullmatch(r"([1-9]\d*)(\.0)?", str(each)))]
    if precision is None:
        key = Key(f"kernel-tuner:{kernel}", "", "", "", tuple(sizes))
    else:
        key = clblast_key("xgemm", precision, [*sizes, *sizes[:1] * 2, 0, 0, 0][:3])  # k goes unrecorded
    device = Identity.of(name, type="cpu" if _CPU.search(name) else "gpu")
    details = {"kernel": kernel, "device": name}
    return Section(device, key, "kernel-tuner", variant=spell({"kernel": kernel}), details=details)


def _failure(record: Mapping[str, Any], parameters: Mapping[str, Any]) -> str:
    """Its name, such as InvalidConfig, stands in place of the objective, which need not be the time."""
    if record.get("time") == _FAILED_TIME:
        return "failed"
    results = (value for name, value in record.items() if name not in parameters)
    return next((value for value in results if isinstance(value, str) and value.endswith("Config")), "")
