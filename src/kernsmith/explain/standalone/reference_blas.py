"""Each routine by its definition, in NumPy and double precision.

A function takes the operands, with the outputs as they are before the call, and returns the outputs. Leading
axes are batches, and a scalar is an array over them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import isqrt
from typing import Any

import numpy as np


def times(scalar: Any, array: Any, axes: int = 1) -> Any:
    """Where the scalar is 0, the array is not read."""
    scalar = scalar[(..., *[None] * axes)]
    return np.where(scalar == 0, 0, scalar * array)


def op(a: Any, trans: str) -> Any:
    return a if trans == "N" else a.mT if trans == "T" else a.mT.conj()


def triangle(n: int, uplo: str) -> Any:
    return np.tri(n, dtype=bool) if uplo == "L" else np.tri(n, dtype=bool).T


def packed(count: int, uplo: str, layout: str) -> Any:
    """The row and the column of each element of a packed triangle."""
    stored = triangle(isqrt(2 * count), uplo)
    return np.nonzero(stored) if layout == "row" else np.nonzero(stored.T)[::-1]


def whole(name: str, a: Any, uplo: str, diag: str = "N", layout: str = "col") -> Any:
    """The matrix that a triangle stands for. A routine's name tells its structure and then its storage."""
    if name[1] == "p":
        elements, n = a, isqrt(2 * a.shape[-1])
        a = np.zeros((*a.shape[:-1], n, n), a.dtype)
        a[..., *packed(elements.shape[-1], uplo, layout)] = elements
    diagonal = np.eye(a.shape[-1], dtype=bool)
    off = np.where(triangle(a.shape[-1], uplo) & ~diagonal, a, 0)
    mirror = {"s": off.mT, "h": off.mT.conj(), "t": 0}[name[0]]
    return np.where(diagonal, 1 if diag == "U" else a.real if name[0] == "h" else a, off + mirror)


def diagonals(name: str, a: Any, lengths: tuple[int, int], options: Any) -> Iterator[tuple[Any, Any, Any]]:
    """The rows, columns and values of each diagonal of op(a), for a band, where op(a) has this shape."""
    by_rows, trans = options["layout"] == "row", options.get("trans", "N")
    (m, n), count = lengths[:: 1 if trans == "N" else -1], a.shape[-1 if by_rows else -2]
    above = options["ku"] if name == "gbmv" else (count - 1) * (options["uplo"] == "U")
    for distance in range(above - count + 1, above + 1):
        rows = np.arange(max(0, -distance), min(m, n - distance))
        columns = rows + distance
        values = a[..., rows, count - 1 - above + distance] if by_rows else a[..., above - distance, columns]
        if distance == 0:
            values = (
                values.real
                if name[0] == "h"
                else np.ones(len(rows))
                if options.get("diag") == "U"
                else values
            )
        elif name[0] in "sh":
            yield columns, rows, values.conj() if name[0] == "h" else values
        yield (
            (rows, columns, values)
            if trans == "N"
            else (columns, rows, values.conj() if trans == "C" else values)
        )


def times_vector(name: str, a: Any, x: Any, length: int, options: Any) -> Any:
    if name[1] != "b":
        return (_operand(name, a, options) @ x[..., None])[..., 0]
    batch = np.broadcast_shapes(a.shape[:-2], x.shape[:-1])
    result = np.zeros((*batch, length), np.result_type(a, x, 1.0))
    for rows, columns, values in diagonals(name, a, (length, x.shape[-1]), options):
        result[..., rows] += values * x[..., columns]
    return result


def _operand(name: str, a: Any, options: Any) -> Any:
    if name[0] != "g":
        a = whole(name, a, options["uplo"], options.get("diag", "N"), options.get("layout", "col"))
    return op(a, options.get("trans", options.get("transa", "N")))


def matvec(name: str, a: Any, x: Any, y: Any, alpha: Any, beta: Any, **options: Any) -> Any:
    return times(alpha, times_vector(name, a, x, y.shape[-1], options)) + times(beta, y)


def trmv(name: str, a: Any, x: Any, **options: Any) -> Any:
    return times_vector(name, a, x, x.shape[-1], options)


def trsv(name: str, a: Any, x: Any, **options: Any) -> Any:
    if name[1] != "b":
        return np.linalg.solve(_operand(name, a, options), x[..., None])[..., 0]
    n, bands = x.shape[-1], list(diagonals(name, a, (x.shape[-1],) * 2, options))
    elements, places = np.zeros((*x.shape, len(bands)), x.dtype), np.zeros((n, len(bands)), int)
    for which, (rows, columns, values) in enumerate(bands):
        elements[..., rows, which], places[rows, which] = values, columns
    solution, middle = np.zeros_like(x), 0 if options["uplo"] == "U" else -1
    for row in range(n)[:: 1 if (options["uplo"] == "L") == (options["trans"] == "N") else -1]:
        known = (elements[..., row, :] * solution[..., places[row]]).sum(-1)
        solution[..., row] = (x[..., row] - known) / elements[..., row, middle]
    return solution


def rank_update(name: str, *arrays: Any, alpha: Any, uplo: str = "U", layout: str = "col") -> Any:
    *vectors, a = arrays
    mirror = np.conj if name[0] == "h" or name == "gerc" else np.asarray
    change = times(alpha, vectors[0][..., None] * mirror(vectors[-1])[..., None, :], 2)
    if name[0] == "g":
        return a + change
    change = change + mirror(change.mT) if len(vectors) == 2 else change
    rows, columns = packed(a.shape[-1], uplo, layout) if name[1] == "p" else np.indices(a.shape[-2:])
    result = a + change[..., rows, columns]
    result = np.where((rows == columns) & (name[0] == "h"), result.real, result)
    return np.where(triangle(change.shape[-1], uplo)[rows, columns], result, a)


def gemm(a: Any, b: Any, c: Any, alpha: Any, beta: Any, transa: str, transb: str, **_: Any) -> Any:
    return times(alpha, op(a, transa) @ op(b, transb), 2) + times(beta, c, 2)


def gemmt(a: Any, b: Any, c: Any, uplo: str, **options: Any) -> Any:
    return np.where(triangle(c.shape[-1], uplo), gemm(a, b, c, **options), c)


def symm(name: str, a: Any, b: Any, c: Any, alpha: Any, beta: Any, side: str, uplo: str, **_: Any) -> Any:
    a = whole(name, a, uplo)
    return times(alpha, a @ b if side == "L" else b @ a, 2) + times(beta, c, 2)


def syrk(name: str, *arrays: Any, alpha: Any, beta: Any, uplo: str, trans: str, **_: Any) -> Any:
    (*factors, c), turn = arrays, "C" if name[0] == "h" else "T"
    factors = [each if trans == "N" else op(each, turn) for each in factors]
    change = times(alpha, factors[0] @ op(factors[-1], turn), 2)
    result = (change + op(change, turn) if len(factors) == 2 else change) + times(beta, c, 2)
    result = np.where(np.eye(c.shape[-1], dtype=bool) & (turn == "C"), result.real, result)
    return np.where(triangle(c.shape[-1], uplo), result, c)


def trmm(name: str, a: Any, b: Any, alpha: Any, side: str, **options: Any) -> Any:
    apply, a = np.linalg.solve if name == "trsm" else np.matmul, _operand(name, a, options)
    return times(alpha, apply(a, b) if side == "L" else apply(a.mT, b.mT).mT, 2)


def _windows(image: Any, options: Any) -> tuple[Any, list[Any], Any]:
    """A padded image, what each tap of the kernel sees of it, and the image within it."""
    kernel, stride, padding, gaps = (
        np.resize(options[each], 2) for each in ("kernel", "stride", "padding", "dilation")
    )
    padded: Any = np.pad(image, [(0, 0)] * (image.ndim - 2) + [(each, each) for each in padding])
    room = padded.shape[-2:] - gaps * (kernel - 1)
    seen = [
        padded[..., *map(slice, gaps * tap, gaps * tap + room, stride)]
        for tap in product(*map(range, kernel))
    ]
    inner = padded[..., *map(slice, padding, padding + image.shape[-2:])]
    return padded, seen[:: -1 if options["mode"] == "convolution" else 1], inner


def im2col(im: Any, col: Any, **options: Any) -> Any:
    return np.stack(_windows(im, options)[1], -3).reshape(col.shape)


def col2im(col: Any, im: Any, **options: Any) -> Any:
    _, seen, inner = _windows(im, options)
    col = col.reshape(*col.shape[:-2], im.shape[-3], len(seen), *seen[0].shape[-2:])
    for tap, pixels in enumerate(seen):
        pixels += col[..., tap, :, :]
    return inner


def convgemm(im: Any, weights: Any, out: Any, **options: Any) -> Any:
    patches = np.stack(_windows(im, options | {"kernel": weights.shape[2:]})[1], 2)
    return weights.reshape(len(weights), -1) @ patches.reshape(len(im), -1, out[0, 0].size)


def rotm(x: Any, y: Any, param: Any) -> Any:
    flag, h11, h21, h12, h22 = np.moveaxis(param, -1, 0)[..., None]
    h11, h22 = (np.where((flag == 0) | (flag == -2), 1, each) for each in (h11, h22))
    h21, h12 = (np.select([flag == -2, flag == 1], [0, one], each) for one, each in ((-1, h21), (1, h12)))
    return h11 * x + h12 * y, h21 * x + h22 * y


def rotg(a: Any, b: Any, *_: Any) -> Any:
    length = np.hypot(abs(a), abs(b))
    if a.dtype.kind == "c":
        return a / abs(a) * length, b, abs(a) / length, a / abs(a) * b.conj() / length
    r = np.sign(np.where(abs(a) > abs(b), a, b)) * length
    return r, np.where(abs(a) > abs(b), b / r, r / a), a / r, b / r


def rotmg(d1: Any, d2: Any, x1: Any, y1: Any, _: Any) -> Any:
    """For positive weights that need no rescaling."""
    p1, p2, zero = d1 * x1, d2 * y1, np.zeros_like(d1)
    keeps = abs(p1 * x1) > abs(p2 * y1)
    u = 1 + np.where(keeps, p2 * y1 / (p1 * x1), p1 * x1 / (p2 * y1))
    forms = (zero, zero, -y1 / x1, p2 / p1, zero), (zero + 1, p1 / p2, zero, zero, x1 / y1)
    param = np.moveaxis(np.where(keeps, *forms), 0, -1)
    return np.where(keeps, d1, d2) / u, np.where(keeps, d2, d1) / u, np.where(keeps, x1, y1) * u, y1, param


def size(x: Any) -> Any:
    return abs(x.real) + abs(x.imag)


def extreme(name: str, x: Any, out: Any) -> Any:
    keys = size(x) if name[1] == "a" or x.dtype.kind == "c" else x
    return (keys.argmax(-1) if name.endswith("max") else keys.argmin(-1)) if x.size else np.zeros_like(out)


def _named(function: Callable[..., Any], names: str) -> dict[str, Callable[..., Any]]:
    return {name: partial(function, name) for name in names.split()}


ROUTINES: dict[str, Callable[..., Any]] = {
    "copy": lambda x, y: x,
    "transpose": lambda a, out, axes: a.transpose(axes),
    "matmul": lambda a, b, out, **_: (a * 1.0) @ b,
    "swap": lambda x, y: (y, x),
    "scal": lambda x, alpha: alpha[..., None] * x,
    "axpy": lambda x, y, alpha: times(alpha, x) + y,
    "had": lambda x, y, z, alpha, beta: times(alpha, x * y) + times(beta, z),
    "rot": lambda x, y, c, s: (times(c, x) + times(s, y), times(c, y) - times(s.conj(), x)),
    "omatcopy": lambda a, b, alpha, trans: times(alpha, op(a, trans), 2),
    **dict.fromkeys(("dot", "dsdot"), lambda x, y, out: (x * y).sum(-1)),
    "dotc": lambda x, y, out: (x.conj() * y).sum(-1),
    "sdsdot": lambda x, y, out, sb: sb + (x * y).sum(-1),
    "nrm2": lambda x, out: np.linalg.norm(x, axis=-1),
    "asum": lambda x, out: size(x).sum(-1),
    "sum": lambda x, out: x.sum(-1),
    **_named(extreme, "iamax iamin imax imin"),
    **{each.__name__: each for each in (gemm, gemmt, convgemm, im2col, col2im, rotm, rotg, rotmg)},
    **_named(matvec, "gemv gbmv symv sbmv spmv hemv hbmv hpmv"),
    **_named(trmv, "trmv tbmv tpmv"),
    **_named(trsv, "trsv tbsv tpsv"),
    **_named(rank_update, "ger gerc syr spr her hpr syr2 spr2 her2 hpr2"),
    **_named(symm, "symm hemm"),
    **_named(syrk, "syrk herk syr2k her2k"),
    **_named(trmm, "trmm trsm"),
}
