"""Element-wise functions for callbacks, with NumPy's meanings. On anything else they are NumPy's own."""

import math
from functools import partial
from typing import Any

from .kernels.tracing import apply as _apply

e, pi = math.e, math.pi
abs, angle, conj, imag, real, sign = (
    partial(_apply, name) for name in ("absolute", "angle", "conjugate", "imag", "real", "sign")
)
sqrt, exp, log, log2, log10, power = (
    partial(_apply, name) for name in ("sqrt", "exp", "log", "log2", "log10", "power")
)
sin, cos, tan, sinh, cosh, tanh, arctan2, hypot = (
    partial(_apply, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "arctan2", "hypot")
)
floor, ceil, rint, minimum, maximum = (
    partial(_apply, name) for name in ("floor", "ceil", "rint", "minimum", "maximum")
)
isnan, isfinite, where = (partial(_apply, name) for name in ("isnan", "isfinite", "where"))


def clip(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)
