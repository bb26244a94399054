"""Integer arithmetic that tiling and factoring share."""

from collections.abc import Sequence
from functools import lru_cache
from math import isqrt


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


def round_up(total: int, multiple: int) -> int:
    return ceil_div(total, multiple) * multiple


def ceil_power_of_two(number: int) -> int:
    return 1 << max(0, number - 1).bit_length()


def floor_power_of_two(number: int) -> int:
    return 1 << (max(1, number).bit_length() - 1)


def smooth_from(target: int, odd_primes: Sequence[int]) -> list[int]:
    """The numbers in range(target, 2 * target) that have no other odd prime factors, in no order."""
    odds = [1]
    for prime in odd_primes:
        for odd in odds:  # which grows meanwhile
            if odd * prime < 2 * target:
                odds.append(odd * prime)
    return [odd * ceil_power_of_two(ceil_div(target, odd)) for odd in odds]


@lru_cache(maxsize=4096)
def prime_factors(number: int) -> list[int]:
    """The prime factors with their repeats, smallest first."""
    factors, trial = [], 2
    while trial * trial <= number:
        if number % trial:
            trial += 1
        else:
            factors.append(trial)
            number //= trial
    return [*factors, number] if number > 1 else factors


def largest_prime(number: int) -> int:
    """Of its factors. 1 has none, and gives 1."""
    return max(prime_factors(number), default=1)


@lru_cache(maxsize=256)
def divisors(number: int) -> tuple[int, ...]:
    small = [trial for trial in range(1, isqrt(number) + 1) if number % trial == 0]
    return tuple(sorted({*small, *(number // trial for trial in small)}))
