"""Integers and conditions on the device. They are pure expressions, printed where they are used."""

from __future__ import annotations

from typing import TypeAlias

from .listing import Symbol

_INT_LIMIT = 1 << 31


class Condition(Symbol):
    pass


class Int(Symbol):
    """An integer. With a `limit` it lies in range(low, limit), which folds guards and divisions away."""

    def __init__(self, code: str, limit: int | None = None, low: int = 0) -> None:
        super().__init__(code)
        self.limit, self.low = limit, low if limit else 0

    @property
    def type(self) -> str:
        return "index" if self.limit is None else "int"

    def __add__(self, other: Index) -> Index:
        if isinstance(other, int) and other <= 0:
            return self - -other
        ours, theirs = self.limit, _limit(other)
        return self._combine("+", other, ours and theirs and ours + theirs - 1, self.low + _low(other))

    def __mul__(self, other: Index) -> Index:
        if isinstance(other, int) and other in (0, 1):
            return self if other else 0
        ours, theirs = self.limit, _limit(other)
        limit = ours and theirs and (ours - 1) * (theirs - 1) + 1
        return self._combine("*", other, limit, self.low * _low(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Index) -> Index:
        if isinstance(other, int) and other <= 0:
            return self + -other if other else self
        return _difference(self, other)

    def __rsub__(self, other: int) -> Index:
        return _difference(other, self)

    # Neither side of a division may be negative, which lets it be the cheaper unsigned one.
    def __floordiv__(self, other: Index) -> Index:
        if isinstance(other, int) and other == 1:
            return self
        if (self < other) is True:
            return 0
        limit = (self.limit - 1) // other + 1 if self.limit and isinstance(other, int) else None
        return Int(f"({self.type})((u{self.type}){self} / {other})", limit)

    def __mod__(self, other: Index) -> Index:
        if isinstance(other, int) and other == 1:
            return 0
        if (self < other) is True:
            return self
        result = Int("", other if isinstance(other, int) and other < _INT_LIMIT else None)
        return Int(f"({result.type})((u{self.type}){self} % {other})", result.limit)

    def __rfloordiv__(self, other: int) -> Index:
        return Int(f"({other} / {self})") if other else 0

    def __rmod__(self, other: int) -> Index:
        return Int(f"({other} % {self})") if other else 0

    def __lt__(self, other: Index) -> Truth:
        if self.limit and isinstance(other, int) and not self.low < other < self.limit:
            return self.limit <= other
        return Condition(f"{self} < {other}")

    def __le__(self, other: Index) -> Truth:
        return self < other + 1 if isinstance(other, int) else Condition(f"{self} <= {other}")

    def __gt__(self, other: Index) -> Truth:
        return self >= other + 1 if isinstance(other, int) else Condition(f"{self} > {other}")

    def __ge__(self, other: Index) -> Truth:
        below = self < other
        return not below if isinstance(below, bool) else Condition(f"{self} >= {other}")

    def _combine(self, operator: str, other: Index, limit: int | None, low: int) -> Int:
        if limit and limit < _INT_LIMIT:
            return Int(f"({self} {operator} {other})", limit, low)
        return _unbounded(self, operator, other)


Index: TypeAlias = int | Int
Truth: TypeAlias = bool | Condition


def _unbounded(left: Index, operator: str, right: Index) -> Int:
    """Whatever has no limit is as wide as a size."""
    is_wide = any(isinstance(each, Int) and each.limit is None for each in (left, right))
    return Int(f"({'' if is_wide else '(index)'}{left} {operator} {right})")


def _limit(index: Index) -> int | None:
    if isinstance(index, Int):
        return index.limit
    return index + 1 if index >= 0 else None


def _low(index: Index) -> int:
    return index.low if isinstance(index, Int) else index


def _difference(left: Index, right: Index) -> Int:
    ours, theirs = _limit(left), _limit(right)
    if ours and theirs and theirs - 1 <= _low(left) and ours < _INT_LIMIT:
        return Int(f"({left} - {right})", ours - _low(right), _low(left) - theirs + 1)
    return _unbounded(left, "-", right)


def within(index: Index, limit: int, low: int = 0) -> Index:
    """The same integer, where a guard has made sure that it lies in range(low, limit)."""
    if isinstance(index, int) or limit >= _INT_LIMIT or (index.limit is None and limit >= _INT_LIMIT >> 1):
        return index
    code = index.code if index.limit else f"(int){index}"
    low = max(low, index.low)
    return Int(code, max(low + 1, min(limit, index.limit or limit)), low)


def both(*truths: Truth) -> Truth:
    if any(truth is False for truth in truths):
        return False
    unknown = [truth.code for truth in truths if isinstance(truth, Condition)]
    return Condition(" && ".join(unknown)) if unknown else True


def some(*truths: Truth) -> Truth:
    if any(truth is True for truth in truths):
        return True
    unknown = [f"({truth})" for truth in truths if isinstance(truth, Condition)]
    return Condition(f"({' || '.join(unknown)})") if unknown else False


def unless(truth: Truth) -> Truth:
    return not truth if isinstance(truth, bool) else Condition(f"!({truth})")


def choose(truth: Truth, yes: Index, no: Index) -> Index:
    if isinstance(truth, bool):
        return yes if truth else no
    first, second = _limit(yes), _limit(no)
    if first and second and max(first, second) < _INT_LIMIT:
        return Int(f"({truth} ? {yes} : {no})", max(first, second), min(_low(yes), _low(no)))
    return Int(f"({truth} ? (index){yes} : {no})")


def greatest(first: Index, second: Index) -> Index:
    return choose(first < second, second, first)


def least(first: Index, second: Index) -> Index:
    result, limits = choose(first < second, first, second), (_limit(first), _limit(second))
    return within(result, min(limits[0], limits[1])) if limits[0] and limits[1] else result
