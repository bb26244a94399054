"""CLBlast's tuner JSON of every version, and its merged database.json."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...kernels.family import Key
from ..identity import CUT, Identity
from ..records import Section, spell, unspell
from .common import IMPLIED, PRECISIONS, SHARED, Reading, clblast_key

_OLD_KERNELS = {
    "CopyMatrix": "CopyMatrixFast",
    "PadMatrix": "CopyPadMatrix",
    "TransposeMatrix": "TransposeMatrixFast",
    "PadTransposeMatrix": "TransposePadMatrix",
    "XaxpyFast": "XaxpyFastest",
}
_OLD_FAMILIES = {"xgemv_2": "xgemv_fast", "xgemv_3": "xgemv_fast_rot"}
_EXPORTED = {
    "gemm": ("Xgemm", "KWG KWI MDIMA MDIMC MWG NDIMB NDIMC NWG SA SB STRM STRN VWM VWN"),
    "copy": ("CopyMatrixFast", "COPY_DIMX COPY_DIMY COPY_VW COPY_WPT"),
}
_LONGEST_NAME = 50


def read_tuner_output(document: Mapping[str, Any], reading: Reading) -> None:
    sections: dict[str, Section] = {}
    for result in document["results"]:
        kernel = result.get("kernel", document.get("kernel", ""))
        if kernel not in sections:
            reading.sections.append(sections.setdefault(kernel, _section(document, kernel)))
        parameters = result["parameters"]
        reading.add_timed(
            sections[kernel], {name: int(value) for name, value in parameters.items()}, result["time"]
        )


def read_database(document: Mapping[str, Any], reading: Reading) -> None:
    for part in document["sections"]:
        if "default" in (part.get("clblast_device_name"), part.get("device")):
            continue  # computed from the others
        if "parameter_names" not in part:
            read_tuner_output(part, reading)
            continue
        reading.sections.append(section := _section(part, part["kernel"]))
        for values, time in part["results"]:
            parameters = dict(zip(part["parameter_names"], map(int, values.split(",")), strict=True))
            reading.add_timed(section, parameters, time)


def identity_of(name: str, vendor: str, type: str, architecture: str) -> Identity:
    """CLBlast cuts long names short."""
    return Identity.of(name.strip() + CUT * (len(name.strip()) == _LONGEST_NAME), vendor, type, architecture)


def _section(document: Mapping[str, Any], kernel: str) -> Section:
    def field(*names: str) -> str:
        return str(next((document[name] for name in names if document.get(name)), ""))

    family = _OLD_FAMILIES.get(document["kernel_family"]) or re.sub(r"_\d+$", "", document["kernel_family"])
    extra = field("device_extra_info")
    name = field("clblast_device_name", "device")
    if not name.strip():
        raise KeyError("device")
    device = identity_of(
        name,
        field("clblast_device_vendor", "device_vendor", "vendor"),
        field("clblast_device_type", "device_type", "type"),
        field("clblast_device_architecture") or extra * extra.startswith("SM"),
    )
    key = clblast_key(
        family, document["precision"], [int(document.get(f"arg_{size}") or 0) for size in "mnk"]
    )
    arguments = {
        name: str(complex(str(value).replace("i", "j")))
        for name, value in document.items()
        if name.startswith("arg_") and name not in ("arg_m", "arg_n", "arg_k")
    }
    kernel = _OLD_KERNELS.get(kernel, kernel)
    hardware = {name: field(name) for name in ("device_core_clock", "device_compute_units")}
    variant = spell({"kernel": kernel, **arguments, **hardware})
    details = {"kernel": kernel, "device": name, **hardware}
    return Section(device, key, "clblast", field("platform_version"), variant=variant, details=details)


def tuner_output(section: Section) -> dict[str, Any] | None:
    """What CLBlast's tuner would have written, if the section has timings of a kernel that the two share."""
    key, device = section.key, section.device
    precision = next((code for code, dtype in PRECISIONS.items() if dtype == key.dtype), None)
    if key.family not in _EXPORTED or precision is None or not (times := dict(_shared_times(section))):
        return None
    kernel, ranked = _EXPORTED[key.family][0], sorted(times, key=times.__getitem__)
    best = unspell(ranked[0]) | {"PRECISION": precision}
    name = section.details.get("device", device.name)
    architecture = re.sub(r"^sm_(\d+)(\d)$", r"SM\1.\2", device.architecture)
    kind = device.type if device.type == "accelerator" else device.type.upper()
    return {
        "kernel_family": next(name for name, family in SHARED.items() if family == key.family)
        + "_1" * (key.family == "gemm"),
        "precision": str(precision),
        "best_kernel": kernel,
        "best_time": f"{times[ranked[0]] * 1000:.2f}",
        "best_parameters": " ".join(f"{name}={value}" for name, value in sorted(best.items())),
        **_arguments(key),
        "clblast_device_type": kind,
        "clblast_device_vendor": device.vendor,
        "clblast_device_architecture": architecture,
        "clblast_device_name": name,
        "device": name,
        "platform_vendor": device.vendor,
        "platform_version": section.driver,
        "device_vendor": device.vendor,
        "device_type": kind,
        **{name: section.details.get(name, "0") for name in ("device_core_clock", "device_compute_units")},
        "device_extra_info": architecture * architecture.startswith("SM"),
        "results": [
            {
                "kernel": kernel,
                "time": float(f"{times[config] * 1000:.9g}"),
                "parameters": unspell(config) | {"PRECISION": precision},
            }
            for config in ranked
        ],
    }


def _shared_times(section: Section) -> Iterator[tuple[str, float]]:
    """Slowest first. A split K or a tile makes a kernel that CLBlast does not have."""
    family, times = section.key.family, section.times
    for text in sorted(times, key=times.__getitem__, reverse=True):
        config = unspell(text)
        if config.get("SPLIT", 1) == 1 and not config.get("TILE_X") and section.key.shape[3:] in ((), (1,)):
            kept = {
                name: value
                for name, value in config.items()
                if name in (*_EXPORTED[family][1].split(), *IMPLIED)
            }
            yield spell(IMPLIED | kept if family == "gemm" else kept), times[text]


def _arguments(key: Key) -> dict[str, str]:
    sizes = zip("mnk", key.shape if key.family == "gemm" else key.shape[::-1], strict=False)
    two = "2.00+0.50i" if "complex" in key.dtype else "2.000000" if key.dtype == "float16" else "2.00"
    scalars = ("alpha", "beta") if key.family == "gemm" else ("alpha",)
    return {f"arg_{name}": str(size) for name, size in sizes} | {f"arg_{name}": two for name in scalars}
