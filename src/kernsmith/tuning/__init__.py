"""Searching for a problem's fastest config."""

from .search import Trial, Tuning, tune

__all__ = ["Trial", "Tuning", "tune"]
