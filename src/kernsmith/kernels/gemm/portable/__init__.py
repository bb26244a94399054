"""The portable engine, with CLBlast's Xgemm parameters."""

from .engine import Portable

__all__ = ["Portable"]
