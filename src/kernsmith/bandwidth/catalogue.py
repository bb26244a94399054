"""The presets by name."""

from collections.abc import Callable

from .combinations import rsweep, sweep
from .gfxsweep import gfxsweep, hbm
from .machine import Machine
from .presets import a2a, p2p, scaling, schmoo
from .settings import Settings
from .survey import Survey

PRESETS: dict[str, Callable[[int, Settings, Machine], Survey]] = {
    preset.__name__: preset for preset in (gfxsweep, p2p, a2a, scaling, schmoo, sweep, rsweep, hbm)
}

_ABSENT = {
    "it needs NICs or several nodes": "a2a_n nica2a nicp2p nicrings poda2a podp2p rings",
    "it needs AMD's hardware": "healthcheck wallclock bmasweep tdmsweep",
    "it measures latency": "empty p2p_latency one2all_latency a2a_latency ring_latency",
    "it measures storage": "nvme",
    "gfxsweep with several transfers in GFX_TRANSFER does the same": "a2asweep",
    "a config file can list its tests": "one2all",
    "sweep verifies every combination of transfers": "smoketest",
}
ABSENT_PRESETS = {name: reason for reason, names in _ABSENT.items() for name in names.split()}
"""TransferBench's others, and why each is missing."""
