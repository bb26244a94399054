"""An array as Hopper's tensor copy engine sees it."""

from dataclasses import dataclass, field

import numpy as np

from ..core.layout import Layout
from .values import Value

DECLARATION = "struct alignas(64) TensorMap { char opaque[128]; };"


@dataclass(frozen=True)
class TensorMap:
    """A kernel argument that the driver encodes for each call, since it holds the array's address.

    Boxes land in shared memory swizzled over the length of their rows, which is 64 or 128 bytes. What lies
    outside the array reads as zeros.
    """

    name: str
    box: tuple[int, ...]
    rounds: bool
    """Whether float32 arrives rounded to TF32."""
    layout: Layout = field(repr=False, kw_only=True)
    """Its last stride is 1. Its first element and its other strides are aligned."""

    @property
    def pointer(self) -> Value:
        return Value(f"&{self.name}", np.dtype("u8"))
