"""The matvec family: a matrix of any storage and structure times a vector."""

from .problem import Matvec

__all__ = ["Matvec"]
