"""How fast this machine moves data, in TransferBench's terms.

text or preset -> Survey of Cases -> Rig -> Outcomes -> text, records or a plot
"""

from .catalogue import ABSENT_PRESETS, PRESETS
from .machine import Machine
from .settings import Settings
from .survey import Outcome, Survey

__all__ = ["ABSENT_PRESETS", "PRESETS", "Machine", "Outcome", "Settings", "Survey"]
