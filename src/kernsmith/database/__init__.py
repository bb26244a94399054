"""What is known about which configs are fast: the user's measurements, imported ones and shipped defaults."""

from .identity import Identity
from .lookup import Answer, Target, look_up
from .records import Section, Trial
from .store import DatabaseError, Store

__all__ = ["Answer", "DatabaseError", "Identity", "Section", "Store", "Target", "Trial", "look_up"]
