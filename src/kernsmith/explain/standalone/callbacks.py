"""A transform's `load` and `store` functions, if it has any, as they were traced. A `scale` is a store."""

from collections.abc import Sequence
from typing import Any

import numpy as np

CALLBACKS: dict[str, Any] = {}


def element(array: Any, indices: Sequence[Any]) -> Any:
    """Negative indices count from the end. What lies outside the array is NaN, or a whole 0."""
    inside, wrapped = np.True_, []
    for index, extent in zip(indices, array.shape, strict=True):
        inside = inside & (-extent <= index) & (index < extent)
        wrapped.append(index % extent)
    found = array[tuple(wrapped)]
    if array.dtype.kind in "biu":
        return np.where(inside, found, False).astype(bool if array.dtype.kind == "b" else np.int64)
    return np.where(inside, found, np.nan)
