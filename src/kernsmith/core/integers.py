"""Integer arithmetic that tiling and factoring share."""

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


@lru_cache(maxsize=256)
def divisors(number: int) -> tuple[int, ...]:
    small = [trial for trial in range(1, isqrt(number) + 1) if number % trial == 0]
    return tuple(sorted({*small, *(number // trial for trial in small)}))
