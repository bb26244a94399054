"""The host's answer to a matrix product."""

import numpy as np

from ...core.dtypes import DType, HostArray, arithmetic, float64, promote, unit_roundoff
from ..family import Judge

_TF32_ROUNDOFF = 2.0**-11


def judge_product(
    a: HostArray,
    b: HostArray,
    dtype: DType,
    alpha: complex = 1,
    beta: complex = 0,
    old: HostArray | None = None,
    accuracy: str = "highest",
    kept: HostArray | bool = True,
    rounded: bool = False,
) -> Judge:
    """Judge alpha * a @ b + beta * old, stored as `dtype`, element by element. Where `kept` is
    false, the old values must remain. A `rounded` b is a solution, which was itself stored as `dtype`.

    Rounding errors add up like a random walk, so sums of k random terms are held to a few times sqrt(k)
    roundings of their size. The worst-case bound of k roundings would let a dropped term pass.
    """
    wide = promote(float64, a.dtype, b.dtype, dtype)
    a, b = a.astype(wide), b.astype(wide)
    exact = alpha * (a @ b)
    size = abs(alpha) * np.sqrt((abs(a) ** 2) @ (abs(b) ** 2))
    if beta and old is not None:
        exact, size = exact + beta * old.astype(wide), size + abs(beta * old.astype(wide))
    roundings = 16 * (np.sqrt(a.shape[-1]) + 1)
    allowed = roundings * unit_roundoff(arithmetic(dtype)) * (size + abs(exact))
    allowed += 8 * _TF32_ROUNDOFF * size * (accuracy == "tf32")
    allowed += unit_roundoff(dtype) * (abs(exact) + 2.0**-14)  # storing, which in float16 may be subnormal
    if rounded:
        allowed += unit_roundoff(dtype) * abs(alpha) * (abs(a) @ (abs(b) + 2.0**-14))
    before = None if kept is True or old is None else np.where(kept, 0, old)

    def judge(result: HostArray) -> float:
        if before is not None and not np.array_equal(np.where(kept, 0, result), before, equal_nan=True):
            return np.inf
        return float(np.max(abs(result.astype(wide) - exact) / allowed, where=kept, initial=0))

    return judge
