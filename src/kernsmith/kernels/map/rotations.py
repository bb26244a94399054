"""Setting up plane rotations, with the reference BLAS's conventions and without branches."""

from typing import Any

from ...codegen import Complex, Number, Value, both, compute, holds, nonzero, select, some, unless
from ..scalars import largest_part

_RESCALE = 12
"""rotmg keeps its weights between 2 ** (-2 * this) and 2 ** (2 * this)."""


def givens(a: Any, b: Any, *_: Number) -> list[Number]:
    """r, z, c and s. No square overflows or underflows."""
    if isinstance(a, Complex):
        return _complex_givens(a, b)
    a_leads = holds("fabs({}) > fabs({})", a, b)
    leader = select(a_leads, a, b)
    u, v = _over(a, leader), _over(b, leader)
    length = compute("sqrt({0} * {0} + {1} * {1})", u, v)
    c, s = _over(u, length), _over(v, length)
    z = select(a_leads, s, select(nonzero(c), _over(1.0, c), 1.0))
    turned = length * leader, z, c, s
    return [select(nonzero(b), new, old) for new, old in zip(turned, (a, 0.0, 1.0, 0.0), strict=True)]


def _complex_givens(a: Complex, b: Complex) -> list[Number]:
    (phase_a, size_a), (phase_b, size_b) = _polar(a), _polar(b)
    r, _, c, s = givens(size_a, size_b)
    return [select(nonzero(b), phase_a * r, a), b, c, phase_a * phase_b.conj() * s]


def _polar(number: Complex) -> tuple[Complex, Value]:
    """The phase of 0 is 1."""
    largest = largest_part(number)
    x, y = _over(number.real, largest), _over(number.imag, largest)
    length = compute("sqrt({0} * {0} + {1} * {1})", x, y)
    phase = select(nonzero(number), Complex(_over(x, length), _over(y, length)), 1.0)
    return phase, select(nonzero(number), compute("{} * {}", length, largest))


def modified_givens(d1: Any, d2: Any, x1: Any, y1: Any, *_: Number) -> list[Number]:
    """d1, d2, x1, y1, and then flag, h11, h21, h12 and h22, with 0 for each entry that the flag implies."""
    p1, p2 = d1 * x1, d2 * y1
    q1, q2 = p1 * x1, p2 * y1
    keeps = holds("fabs({}) > fabs({})", q1, q2)  # whether the diagonal is the implied one
    h11, h22 = select(unless(keeps), _over(p1, p2), 1.0), select(unless(keeps), _over(x1, y1), 1.0)
    h21, h12 = select(keeps, _over(-y1, x1), -1.0), select(keeps, _over(p2, p1), 1.0)
    u = compute("{} * {} - {} * {}", h11, h22, h12, h21)
    e1, e2, x = _over(select(keeps, d1, d2), u), _over(select(keeps, d2, d1), u), select(keeps, x1, y1) * u

    first, second = _excess(e1), _excess(e2)
    rescaled = some(nonzero(first), nonzero(second))
    diagonal, others = some(rescaled, unless(keeps)), some(rescaled, keeps)
    general = (
        *(_shifted(e1, first * -2.0), _shifted(e2, second * -2.0), _shifted(x, first), y1),
        compute(f"{rescaled} ? -1 : {keeps} ? 0 : 1 + 0 * {{}}", first),
        *(select(diagonal, _shifted(h11, first)), select(others, _shifted(h21, second))),
        *(select(others, _shifted(h12, first)), select(diagonal, _shifted(h22, second))),
    )
    negative = holds("{} < 0", d1)
    idle = both(unless(negative), unless(nonzero(p2)))
    fails = some(negative, both(keeps, holds("{} <= 0", u)), both(unless(keeps), holds("{} < 0", q2)))
    if_idle, if_failed = (d1, d2, x1, y1, -2.0, *[0.0] * 4), (0.0, 0.0, 0.0, y1, -1.0, *[0.0] * 4)
    return [
        select(unless(idle), select(unless(fails), result, failed), kept)
        for result, kept, failed in zip(general, if_idle, if_failed, strict=True)
    ]


def _excess(weight: Value) -> Any:
    """The power of two by which a weight's row grows, so that the weight comes into range."""
    exponent = compute("logb({0}) + (fabs({0}) < 1)", weight)
    steps = compute("trunc(({0} + copysign({1}, {0})) / {2})", exponent, 0.5, 2.0 * _RESCALE)
    return select(holds("{0} != 0 && isfinite({0})", weight), steps * float(_RESCALE))


def _shifted(value: Any, exponent: Any) -> Value:
    return compute("ldexp({}, (int){})", value, exponent)


def _over(top: Any, bottom: Any) -> Value:
    return compute("{} / {}", top, bottom)
