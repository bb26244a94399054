"""The ways to cut a length into stages that are worth weighing."""

from functools import lru_cache
from itertools import permutations, product
from math import log2

from ...core.integers import divisors, prime_factors
from .config import LARGEST_PRIME, LARGEST_RADIX
from .model import Work

Radices = tuple[int, ...]

_SHORT_RUN = 512
"""Bytes. Where a stage would touch memory in shorter runs, a stage that only moves data may pay."""


def largest_prime(length: int) -> int:
    return max(prime_factors(length), default=1)


def radix_choices(work: Work, largest: int) -> list[Radices]:
    """Few, even stages, in every order of the first and last, with radices of 1 where they may pay."""
    form = work.form
    if max(map(largest_prime, form.lengths)) > LARGEST_RADIX:
        return []
    if form.lengths == (1,):
        return [(1,)]
    first, *others = form.lengths
    slowest = _real_orders(first, largest) if form.real else _orders(first, largest)
    if others:
        slowest = sorted(slowest, key=lambda each: (len(each), sum(each)))[:6]
    rests = list(
        product(*(sorted(_orders(n, largest), key=lambda each: (len(each), sum(each)))[:3] for n in others))
    )
    choices = []
    for order in (sum(rest, head) for head in slowest for rest in rests):
        sequence = form.sequence(order)
        sides = (work.sink, work.source) if form.way == "back" else (work.source, work.sink)
        heads, tails = (
            [(), (1,)]
            if not side.columns
            and dimension == len(others)
            and form.lengths[-1] * side.itemsize // radix < _SHORT_RUN
            else [()]
            for side, (dimension, radix) in zip(sides, (sequence[0], sequence[-1]), strict=True)
        )
        if form.real and not others and form.way != "back" and 8 < first < 4 * order[0]:
            heads = heads[-1:]  # each work-item would read a line of its own
        choices += [head + order + tail for head in heads for tail in (tails if form.way != "both" else [()])]
    return choices


def rader_choices(work: Work, largest: int) -> list[tuple[Radices, Radices]]:
    """Values of RADICES and RADER."""
    (length, *others), _, real, way = work.form
    prime = largest_prime(length)
    if others or real or way != "there" or not LARGEST_PRIME < prime < 1 << 16:
        return []
    if largest_prime(prime - 1) > LARGEST_RADIX:
        return []
    rest = length // prime
    outer = [(d, prime, rest // d) for d in divisors(rest) if max(d, rest // d) <= LARGEST_RADIX]
    outer = sorted(outer, key=lambda each: each[0] + each[2])[:4]
    return list(
        product(outer, sorted(_orders(prime - 1, largest), key=lambda each: (len(each), sum(each)))[:8])
    )


def effort(length: int) -> float:
    """Of a transform, for each point, in no particular unit."""
    if largest_prime(length) > LARGEST_RADIX:
        return 4 * log2(length)
    arithmetic = sum(1 if prime == 2 else (prime + 2.2) / 2.8 for prime in prime_factors(length))
    return arithmetic + 2.5 * fewest(length, 25) if 1 < length < 1 << 15 else 1.6 * arithmetic


def fewest(length: int, largest: int) -> int:
    """Stages, of radices up to `largest` or with a large prime."""
    return next(count for count in range(1, 64) if factorings(length, count, largest, LARGEST_RADIX))


@lru_cache(maxsize=4096)
def factorings(length: int, count: int, largest: int, exceptional: int = 0) -> tuple[Radices, ...]:
    """Every way to write `length` as `count` falling factors from 2 to `largest`.

    Those that have a prime factor past the smooth ones may be as large as `exceptional`.
    """

    def allowed(factor: int) -> bool:
        return 1 < factor <= largest or (factor <= exceptional and largest_prime(factor) > LARGEST_PRIME)

    if count == 1:
        return ((length,),) if allowed(length) else ()
    return tuple(
        (first, *rest)
        for first in divisors(length)
        if first < length <= first**count and allowed(first)
        for rest in factorings(length // first, count - 1, min(first, largest), min(first, exceptional))
    )


@lru_cache(maxsize=1024)
def _orders(length: int, largest: int) -> list[Radices]:
    counts = range(fewest(length, largest), fewest(length, 13) + 1 + (length < 200))
    orders = []
    for count in counts:
        for factors in sorted(factorings(length, count, largest, LARGEST_RADIX), key=sum)[:3]:
            for first, last in dict.fromkeys(permutations(factors, 2)) or [(length, 0)]:
                middle = list(factors)
                for radix in filter(None, (first, last)):
                    middle.remove(radix)
                orders.append(tuple(filter(None, (first, *middle, last))))
    return orders


def _real_orders(length: int, largest: int) -> list[Radices]:
    """The first radix holds half as many registers, and the larger it is, the more the symmetry saves."""
    firsts = [radix for radix in divisors(length) if 1 < radix <= LARGEST_RADIX]
    firsts = [
        radix for radix in firsts if radix <= 2 * largest and 3 * radix > min(firsts[-1], 2 * largest)
    ] or firsts
    orders = [
        (first, *rest)
        for first in firsts
        for rest in (sorted(_orders(length // first, largest), key=len)[:2] if first < length else [()])
    ]
    return orders
