"""Tuning results in other tools' files and in kernsmith's own exports. They are parsed, never evaluated."""

from .files import Reading, read_path

__all__ = ["Reading", "read_path"]
