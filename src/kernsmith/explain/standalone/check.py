"""Judging what a call left in memory."""

from collections.abc import Mapping, Sequence
from math import sqrt
from typing import Any

import numpy as np

from . import reference_blas, reference_fft
from .arrays import signed, view

_FEW = 16
"""So few results may all be small by chance, and so say nothing of the size of their terms."""


def verdict(call: Mapping[str, Any], before: Sequence[Any], after: Sequence[Any]) -> int:
    """Print the error of each output, and return the exit code."""
    if call["operation"] not in reference_blas.ROUTINES and not reference_fft.knows(call["operation"]):
        print(f"UNCHECKED: there is no reference for {call['operation']}")
        return 2
    outputs, right = [each for each in call["operands"] if each["written"]], True
    with np.errstate(all="ignore"):
        values = {each["name"]: signed(each, view(each, before)) for each in call["operands"]}
        if call["zeroes_output"]:  # a new array has zeros where the routine writes nothing
            values[outputs[-1]["name"]][...] = 0
        expected, floor = _expected(call, values), 0.0
        if call["tolerance"] and expected[-1].size < _FEW:
            sizes = _expected(call, {name: abs(each).astype(each.dtype) for name, each in values.items()})
            floor = _largest(sizes[-1]) / sqrt(call["terms"])
        scale = max(floor, *map(_largest, expected)) or 1.0
        for operand, exact in zip(outputs, expected, strict=True):
            right &= _compare(operand, view(operand, after), exact, scale, call["tolerance"])
    for operand in outputs:
        view(operand, after)[...] = view(operand, before)
    for number, (old, new) in enumerate(zip(before, after, strict=True)):
        if changed := np.count_nonzero(old != new):
            names = ", ".join(each["name"] for each in call["operands"] if each["block"] == number)
            print(f"{changed} bytes changed that are no output's, in or around {names}")
            right = False
    print("passed" if right else "FAILED")
    return 0 if right else 1


def _expected(call: Mapping[str, Any], values: Mapping[str, Any]) -> list[Any]:
    """The outputs, in order."""
    name, options = call["operation"], call["options"]
    scalars = [complex(**each) if each["imag"] else each["real"] for each in call["scalars"]]
    if name in reference_blas.ROUTINES:
        named = dict(zip(call["scalar_names"], map(np.asarray, scalars), strict=True))
        arrays = [each for key, each in values.items() if key not in named]
        named |= {key: each for key, each in values.items() if key in named}
        results = reference_blas.ROUTINES[name](*arrays, **options, **named)
    else:
        results = reference_fft.compute(name, values, options, scalars)
    shapes = [each["shape"] for each in call["operands"] if each["written"]]
    results = results if isinstance(results, tuple) else (results,)
    return [
        np.reshape(result, shape) if np.size(result) == np.prod(shape) else np.broadcast_to(result, shape)
        for result, shape in zip(results, shapes, strict=True)
    ]


def _compare(operand: Mapping[str, Any], stored: Any, exact: Any, scale: float, tolerance: float) -> bool:
    """Two NaNs match, and so do two results that overflow alike."""
    found, rounded = signed(operand, stored), exact.astype(stored.dtype)
    same = (found == rounded) | (np.isnan(found) & np.isnan(exact))
    errors = np.where(same, 0, np.nan_to_num(abs(found * 1.0 - exact) / scale, nan=np.inf, posinf=np.inf))
    wrong = ~same & (errors >= tolerance)
    print(f"error of {operand['name']}: {errors.max():.3g} of the largest result; {tolerance:.3g} is allowed")
    if wrong.any():
        worst = tuple(map(int, np.unravel_index(np.argmax(np.where(wrong, errors, -1)), errors.shape)))
        print(f"{wrong.sum()} of {wrong.size} are wrong; at {worst} is {found[worst]}, not {exact[worst]}")
    return not wrong.any()


def _largest(values: Any) -> float:
    return float(np.max(abs(values * 1.0), where=np.isfinite(values), initial=0))
