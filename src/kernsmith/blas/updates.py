"""Adding outer products to a matrix. Leading axes are batches, and those of the vectors broadcast."""

from collections.abc import Callable
from typing import Any

from ..core.dtypes import DType
from ..core.layout import Layout
from ..kernels.update import Update
from ..plans import Call, Operation, operation, per_item
from .arguments import batch_of, floating, over, require_length
from .storage import Operand, general, matrix_name, reader


@operation
def ger(x: Any, y: Any, a: Any, *, alpha: Any = 1) -> Call:
    """a += alpha * outer(x, y). Nothing is conjugated."""
    return _GER, (), (x, y, a), (alpha,)


@operation
def gerc(x: Any, y: Any, a: Any, *, alpha: Any = 1) -> Call:
    """a += alpha * outer(x, conj(y))."""
    return _GERC, (), (x, y, a), (alpha,)


@operation
def syr(x: Any, a: Any, *, alpha: Any = 1, uplo: str = "U") -> Call:
    """a += alpha * outer(x, x), on one triangle of a."""
    return _SYR, (uplo,), (x, a), (alpha,)


@operation
def spr(x: Any, ap: Any, *, alpha: Any = 1, uplo: str = "U", layout: str = "col") -> Call:
    """syr for a packed triangle."""
    return _SPR, (uplo, "N", "N", layout), (x, ap), (alpha,)


@operation
def syr2(x: Any, y: Any, a: Any, *, alpha: Any = 1, uplo: str = "U") -> Call:
    """a += alpha * (outer(x, y) + outer(y, x)), on one triangle of a."""
    return _SYR2, (uplo,), (x, y, a), (alpha,)


@operation
def spr2(x: Any, y: Any, ap: Any, *, alpha: Any = 1, uplo: str = "U", layout: str = "col") -> Call:
    """syr2 for a packed triangle."""
    return _SPR2, (uplo, "N", "N", layout), (x, y, ap), (alpha,)


@operation
def her(x: Any, a: Any, *, alpha: Any = 1, uplo: str = "U") -> Call:
    """a += alpha * outer(x, conj(x)) for a real alpha, on one triangle of a. The diagonal comes out real."""
    return _HER, (uplo,), (x, a), (alpha,)


@operation
def hpr(x: Any, ap: Any, *, alpha: Any = 1, uplo: str = "U", layout: str = "col") -> Call:
    """her for a packed triangle."""
    return _HPR, (uplo, "N", "N", layout), (x, ap), (alpha,)


@operation
def her2(x: Any, y: Any, a: Any, *, alpha: Any = 1, uplo: str = "U") -> Call:
    """a += alpha * outer(x, conj(y)) and its conjugate transpose, on one triangle of a."""
    return _HER2, (uplo,), (x, y, a), (alpha,)


@operation
def hpr2(x: Any, y: Any, ap: Any, *, alpha: Any = 1, uplo: str = "U", layout: str = "col") -> Call:
    """her2 for a packed triangle."""
    return _HPR2, (uplo, "N", "N", layout), (x, y, ap), (alpha,)


geru = ger


def _update(name: str, vectors: str, read: Callable[..., Operand], reals: tuple[str, ...] = ()) -> Operation:
    matrix, count = matrix_name(name), len(vectors)

    def result(*arguments: Any) -> tuple[DType, tuple[int, ...]]:
        named, a = dict(zip(vectors, arguments, strict=False)), arguments[count]
        form, _ = read(*arguments[count:])
        for (each, vector), length in zip(named.items(), form.shape, strict=False):
            require_length(each, vector, length, "{} is {} x {}".format(matrix, *form.shape))
        batch = batch_of(**{each: (vector, 1) for each, vector in named.items()}, **{matrix: (a, form.axes)})
        return floating(**named, **{matrix: a}), (*batch, *a.shape[-form.axes :])

    def pose(*arguments: Any, alpha: Layout | None = None) -> Update:
        form, a = read(*arguments[count:])
        batch = a.shape[: -form.axes]
        x, *others = (over(batch, each, 1) for each in arguments[:count])
        y = others[0].conjugated(name == "gerc") if others else None
        return Update.of(form, x, y, per_item("alpha", alpha, batch), a)

    return Operation(
        name, (*vectors, matrix), result, pose, ("alpha",), updates=True, array_scalars=True, reals=reals
    )


_GER, _GERC = (_update(name, "xy", general) for name in ("ger", "gerc"))
_SYR, _SPR = (_update(name, "x", reader(name)) for name in ("syr", "spr"))
_HER, _HPR = (_update(name, "x", reader(name), ("alpha",)) for name in ("her", "hpr"))
_SYR2, _SPR2, _HER2, _HPR2 = (_update(name, "xy", reader(name)) for name in ("syr2", "spr2", "her2", "hpr2"))
