"""The ways to cut a length into stages that are worth weighing."""

from functools import lru_cache
from itertools import permutations, product
from math import log2

from ...core.integers import divisors, largest_prime, prime_factors
from .config import LARGEST_PRIME, LARGEST_RADIX, RADER_PRIMES
from .work import Side, Work

Radices = tuple[int, ...]

_SHORT_RUN = 512
"""Bytes. Where a stage would touch memory in shorter runs, a stage that only moves data may pay."""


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
        slowest = _briefest(slowest, 6)
    rests = list(product(*(_briefest(_orders(length, largest), 3) for length in others)))

    def movers(side: Side, dimension: int, radix: int) -> list[Radices]:
        """What may stand between a side and the stage next to it."""
        is_short = dimension == len(others) and form.lengths[-1] * side.itemsize // radix < _SHORT_RUN
        return [(), (1,)] if is_short and not side.columns else [()]

    (time, frequency), choices = work.ends, []
    for order in (sum(rest, head) for head in slowest for rest in rests):
        sequence = form.sequence(order)
        heads = movers(time, *sequence[0])
        tails = [()] if form.way == "both" else movers(frequency, *sequence[-1])
        if form.real and not others and form.way != "back" and 8 < first < 4 * order[0]:
            heads = heads[-1:]  # each work-item would read a line of its own
        choices += [head + order + tail for head in heads for tail in tails]
    return choices


def rader_choices(work: Work, largest: int) -> list[tuple[Radices, Radices]]:
    """Values of RADICES and RADER."""
    (length, *others), _, real, way = work.form
    prime = largest_prime(length)
    if others or real or way != "there" or prime <= LARGEST_PRIME or prime not in RADER_PRIMES:
        return []
    if largest_prime(prime - 1) > LARGEST_RADIX:
        return []
    rest = length // prime
    outer = [(d, prime, rest // d) for d in divisors(rest) if max(d, rest // d) <= LARGEST_RADIX]
    outer = sorted(outer, key=lambda each: each[0] + each[2])[:4]
    return list(product(outer, _briefest(_orders(prime - 1, largest), 8)))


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
    """The most even factorings, each with every choice of its first and last radix."""
    counts = range(fewest(length, largest), fewest(length, LARGEST_PRIME) + 1 + (length < 200))
    orders = []
    for count in counts:
        for factors in sorted(factorings(length, count, largest, LARGEST_RADIX), key=sum)[:3]:
            if count == 1:
                orders.append(factors)
            for first, last in dict.fromkeys(permutations(factors, 2)):
                middle = list(factors)
                middle.remove(first)
                middle.remove(last)
                orders.append((first, *middle, last))
    return orders


def _real_orders(length: int, largest: int) -> list[Radices]:
    """The first radix holds half as many registers, and the larger it is, the more the symmetry saves."""
    firsts = [radix for radix in divisors(length) if 1 < radix <= LARGEST_RADIX]
    firsts = [
        radix for radix in firsts if radix <= 2 * largest and 3 * radix > min(firsts[-1], 2 * largest)
    ] or firsts
    return [
        (first, *rest)
        for first in firsts
        for rest in (sorted(_orders(length // first, largest), key=len)[:2] if first < length else [()])
    ]


def _briefest(orders: list[Radices], count: int) -> list[Radices]:
    """Those with the fewest stages, and then the most even ones."""
    return sorted(orders, key=lambda each: (len(each), sum(each)))[:count]
