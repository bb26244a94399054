"""CLBlast's tuner JSON of every version, and its merged database.json."""

import re
from collections.abc import Mapping
from typing import Any

from ..identity import CUT, Identity
from ..records import Section, spell
from .common import Reading, clblast_key, parts, text_of, whole

_OLD_KERNELS = {
    "CopyMatrix": "CopyMatrixFast",
    "PadMatrix": "CopyPadMatrix",
    "TransposeMatrix": "TransposeMatrixFast",
    "PadTransposeMatrix": "TransposePadMatrix",
    "XaxpyFast": "XaxpyFastest",
}
_OLD_FAMILIES = {"xgemv_2": "xgemv_fast", "xgemv_3": "xgemv_fast_rot"}
_SIZES = ("arg_m", "arg_n", "arg_k")
_LONGEST_NAME = 50


def read_tuner_output(document: Mapping[str, Any], reading: Reading) -> None:
    sections: dict[str, Section] = {}
    for result in document["results"]:
        kernel = result.get("kernel", document.get("kernel", ""))
        if kernel not in sections:
            reading.sections.append(sections.setdefault(kernel, _section(document, kernel)))
        parameters = {name: whole(name, value) for name, value in result["parameters"].items()}
        reading.add_timed(sections[kernel], parameters, result["time"])


def read_database(document: Mapping[str, Any], reading: Reading) -> None:
    for part in document["sections"]:
        if "default" in (part.get("clblast_device_name"), part.get("device")):
            continue  # computed from the others
        if "parameter_names" not in part:
            read_tuner_output(part, reading)
            continue
        reading.sections.append(section := _section(part, part["kernel"]))
        for record in part["results"]:
            values, time = parts(record, "values", "time")
            if len(names := part["parameter_names"]) != len(numbers := values.split(",")):
                raise ValueError(f"the record {values} does not have one value each for {', '.join(names)}")
            reading.add_timed(section, dict(zip(names, map(whole, names, numbers), strict=True)), time)


def identity_of(name: str, vendor: str, type: str, architecture: str) -> Identity:
    """CLBlast cuts long names short."""
    return Identity.of(name.strip() + CUT * (len(name.strip()) == _LONGEST_NAME), vendor, type, architecture)


def _section(document: Mapping[str, Any], kernel: str) -> Section:
    def field(*names: str) -> str:
        return str(next((document[name] for name in names if document.get(name)), "")).strip()

    family = _OLD_FAMILIES.get(document["kernel_family"]) or re.sub(r"_\d+$", "", document["kernel_family"])
    extra = field("device_extra_info")
    name = field("clblast_device_name", "device")
    if not name:
        raise KeyError("device")
    architecture = field("clblast_device_architecture") or extra * extra.startswith("SM")
    device = identity_of(
        name,
        field("clblast_device_vendor", "device_vendor", "vendor"),
        field("clblast_device_type", "device_type", "type"),
        architecture,
    )
    sizes = [whole(each, field(each) or 0) for each in _SIZES]
    key = clblast_key(family, document["precision"], sizes)
    arguments = {
        name: _scalar(field(name)) for name in document if name.startswith("arg_") and name not in _SIZES
    }
    kernel = text_of("kernel", kernel).strip()
    kernel = _OLD_KERNELS.get(kernel, kernel)
    hardware = {name: field(name) for name in ("device_core_clock", "device_compute_units")}
    variant = spell({"kernel": kernel, **arguments, **hardware})
    details = {"kernel": kernel, "device": name, "architecture": architecture, **hardware}
    return Section(device, key, "clblast", field("platform_version"), variant=variant, details=details)


def _scalar(text: str) -> str:
    """Versions write 2.00 or 2.000000, and 2.00+0.50i or 2+0.5i."""
    try:
        return str(complex(text.replace("i", "j")))
    except ValueError:
        return text
