"""Random data, for checking and timing. Zeros would hide faults, and run faster than real data."""

from collections.abc import Sequence

import numpy as np

from .dtypes import FLOATS, DType, HostArray, arithmetic, is_complex, real_part


def random_values(shape: Sequence[int], dtype: DType, seed: int) -> HostArray:
    """Each real part is uniform between -1 and 1. Integers are small."""
    generator = np.random.default_rng(seed)
    if dtype not in FLOATS:
        return np.asarray(generator.integers(0, 2 if dtype.kind == "b" else 100, shape, dtype))
    parts = generator.random((*shape, 1 + is_complex(dtype)), real_part(arithmetic(dtype)))
    parts *= 2
    parts -= 1
    return parts.view(arithmetic(dtype))[..., 0].astype(dtype, copy=False)
