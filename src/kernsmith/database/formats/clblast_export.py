"""Timings of the two kernels that kernsmith shares with CLBlast, as CLBlast's tuners write theirs."""

import re
from collections.abc import Iterator
from typing import Any

from ...kernels.family import Key
from ..records import Section, spell, unspell
from .common import IMPLIED, PRECISIONS

_KERNELS = {
    "gemm": (
        "xgemm_1",
        "Xgemm",
        "GEMMK KREG KWG KWI MDIMA MDIMC MWG NDIMB NDIMC NWG SA SB STRM STRN VWM VWN",
    ),
    "copy": ("copy", "CopyMatrixFast", "COPY_DIMX COPY_DIMY COPY_VW COPY_WPT"),
}
"""CLBlast's names for the tuner, the kernel and its parameters."""
_CODE_NAMES = {"gfx803": "Fiji", "gfx900": "Vega"}


def tuner_output(section: Section, name: str = "") -> dict[str, Any] | None:
    """None if CLBlast has no such kernel. It matches names exactly: `name` is the driver's spelling."""
    key, device, details = section.key, section.device, section.details
    precision = next((code for code, dtype in PRECISIONS.items() if dtype == key.dtype), None)
    if precision is None or not _is_shared(key) or not (times := dict(_shared_times(section))):
        return None
    tuner, kernel, _ = _KERNELS[key.family]
    results = [
        (float(f"{times[config] * 1000:.9g}"), unspell(config) | {"PRECISION": precision})
        for config in sorted(times, key=times.__getitem__)
    ]
    best_time, best = results[0]
    name = details.get("device") or name or device.name
    architecture = details.get("architecture") or _architecture(device.architecture)
    kind = device.type if device.type == "accelerator" else device.type.upper()
    return {
        "kernel_family": tuner,
        "precision": str(precision),
        "best_kernel": kernel,
        "best_time": f"{best_time:.2f}",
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
        **{name: details.get(name, "0") for name in ("device_core_clock", "device_compute_units")},
        "device_extra_info": architecture * architecture.startswith("SM"),
        "results": [{"kernel": kernel, "time": time, "parameters": config} for time, config in results],
    }


def _is_shared(key: Key) -> bool:
    """CLBlast tunes one product, and a copy of contiguous lines."""
    if key.family == "gemm":
        return key.shape[3:] == (1,)
    return key.family == "copy" and not key.layout.startswith(("transposed", "strided"))


def _shared_times(section: Section) -> Iterator[tuple[str, float]]:
    """Slowest first. A split K makes a kernel that CLBlast does not have."""
    family, times = section.key.family, section.times
    names = _KERNELS[family][2].split()
    for text in sorted(times, key=times.__getitem__, reverse=True):
        config = IMPLIED | unspell(text)
        if config.get("SPLIT", 1) == 1 and config.keys() >= set(names):
            yield spell({name: config[name] for name in names}), times[text]


def _architecture(ours: str) -> str:
    if ours.startswith("simd"):  # CLBlast gives CPUs none
        return ""
    return _CODE_NAMES.get(ours) or re.sub(r"^sm_(\d+)(\d)$", r"SM\1.\2", ours)


def _arguments(key: Key) -> dict[str, str]:
    sizes = zip("mnk", key.shape if key.family == "gemm" else key.shape[::-1], strict=False)
    two = "2.00+0.50i" if "complex" in key.dtype else "2.000000" if key.dtype == "float16" else "2.00"
    scalars = ("alpha", "beta") if key.family == "gemm" else ("alpha",)
    return {f"arg_{name}": str(size) for name, size in sizes} | {f"arg_{name}": two for name in scalars}
