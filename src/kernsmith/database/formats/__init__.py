"""Tuning results in other tools' files and in kernsmith's own exports. They are parsed, never evaluated."""

from .common import Reading
from .files import read_path

__all__ = ["Reading", "read_path"]
