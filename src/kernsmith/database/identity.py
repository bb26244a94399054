"""Who a device is, however a driver or a tuner spells it."""

import re
from typing import NamedTuple

CUT = "..."
"""Ends a name of which only the start is known."""

_VENDORS = {
    "NVIDIA": r"nvidia|geforce|tesla|quadro|titan|\b[gr]tx\b|\b[ahv][12]00\b",
    "AMD": r"\bamd|authenticamd|advanced micro|radeon|instinct",
    "Intel": r"intel",
    "Apple": r"\bapple",
    "ARM": r"\barm\b|\bmali",
    "QUALCOMM": r"qualcomm|adreno",
}
_ARCHITECTURES = {"default": "", "generic": "", "fiji": "gfx803", "vega": "gfx900"}


class Identity(NamedTuple):
    """An empty field is unknown. A default for many devices has no name, and only the fields they share."""

    name: str
    vendor: str
    type: str
    architecture: str
    backend: str = ""

    @staticmethod
    def of(
        name: str, vendor: str = "", type: str = "", architecture: str = "", backend: str = ""
    ) -> "Identity":
        name = name.replace("\0", "")  # which a tuner may have copied from OpenCL's answer
        type = "" if type.strip().lower() in ("default", "all") else type.strip().lower()
        vendor = _vendor(vendor.strip(), name.strip())
        return Identity(_name(name, type), vendor, type, _architecture(architecture), backend.strip().lower())

    @property
    def level(self) -> str:
        if self.name:
            return "device"
        if self.architecture:
            return "architecture"
        return "vendor" if self.vendor else "global"

    def covers(self, device: "Identity") -> bool:
        """Whether what is known under this identity speaks of the device."""
        if self.type not in ("", device.type):
            return False
        if not self.name:
            return self.vendor in ("", device.vendor) and self.architecture in ("", device.architecture)
        named = (
            device.name.startswith(self.name[: -len(CUT)])
            if self.name.endswith(CUT)
            else device.name == self.name
        )
        return named and (
            self.architecture == device.architecture or not (self.architecture and device.architecture)
        )

    def __str__(self) -> str:
        if self.name:
            return " ".join(
                filter(None, (self.name, self.architecture and f"({self.architecture})", self.backend))
            )
        return " ".join(filter(None, ("any", self.vendor, self.architecture, self.type or "device")))


def _vendor(vendor: str, name: str) -> str:
    """The name's first word goes first, since some drivers give the platform's vendor as the device's."""
    vendor = "" if vendor.lower() == "default" else vendor
    clues = name.partition(" ")[0], vendor or name
    found = (known for clue in clues for known, mark in _VENDORS.items() if re.search(mark, clue, re.I))
    return next(found, vendor)


def _name(name: str, type: str) -> str:
    if type == "cpu":  # PoCL puts its driver and LLVM's name for the CPU first
        name = re.sub(r"^([a-z][a-z0-9_]*-)+(?=[A-Z0-9])", "", name.strip())
    name = " ".join(re.sub(r"\((r|tm)\)", " ", name.lower()).split())
    return "" if name == "default" else re.sub(r"^nvidia |^amd (?=radeon|instinct)", "", name)


def _architecture(text: str) -> str:
    text = text.strip().lower().split(":")[0]
    if found := re.fullmatch(r"sm_?(\d+)\.?(\d)a?", text):
        return f"sm_{found[1]}{found[2]}"
    if found := re.search(r"adreno\D*(\d+\w*)", text):
        return f"adreno {found[1]}"
    return _ARCHITECTURES.get(text, text)
