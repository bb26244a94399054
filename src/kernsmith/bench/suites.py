"""Named sets of problems, sized for the device."""

from collections.abc import Callable, Iterable
from math import isqrt, prod
from random import Random

from ..core.dtypes import DType, complex64, complex128, float16, float32, float64
from ..core.integers import floor_power_of_two, prime_factors, smooth_from
from ..core.limits import Limits
from ..kernels.fft.config import LARGEST_PRIME
from ..runtime import Device
from . import products, routine_suites, wide
from .spec import Spec

SMOOTH_LENGTHS = tuple(n for n in range(2, 4097) if prime_factors(n)[-1] <= LARGEST_PRIME)
GRIDS = (
    *((n, n) for n in (64, 143, 256, 1024, 4096)),
    *((n, n, n) for n in (32, 128, 208, 256)),
    *((1080, 1920), (96, 120), (512, 512), (750, 1250), (64, 64, 64), (90, 100, 110)),
)


def array_bytes(device: Device) -> int:
    """Large enough that no cache holds an input and an output."""
    return min((128 if device.limits.is_cpu else 256) << 20, floor_power_of_two(device.memory // 16))


def _side(limits: Limits) -> int:
    return 1024 if limits.is_cpu else 4096 if limits.compute_units >= 32 else 2048


def _transforms(device: Device, lengths: Iterable[int], dtype: DType) -> list[Spec]:
    return [Spec("fft", (n,), dtype, array_bytes(device) // dtype.itemsize // n) for n in lengths]


def _square(device: Device, dtype: DType) -> int:
    return isqrt(array_bytes(device) // dtype.itemsize) // 256 * 256


def quick(device: Device) -> list[Spec]:
    side, square = _side(device.limits), _square(device, float32)
    return [
        Spec("copy", (square, square), float32),
        Spec("transpose", (square, square), float32),
        Spec("matmul", (side, side, side), float32),
        *_transforms(device, (256, 1001, 4096), complex64),
    ]


def copies(device: Device) -> list[Spec]:
    specs = []
    for dtype in _usable(device, float32, float16, float64):
        square = _square(device, dtype)
        specs += [Spec(op, (n, n), dtype) for op in ("copy", "transpose") for n in (square, square - 1)]
    count = array_bytes(device) // 4
    shapes = [(count // 3, 3), (3, count // 3), (count // 1000, 1000)]
    specs += [Spec("transpose", shape, float32) for shape in shapes]
    specs += [Spec("transpose", (n, n), float32, count // n**2) for n in (4, 20, 100)]
    orders = [(1, 0, 2), (2, 0, 1), (2, 1, 0)]
    return specs + [
        Spec("transpose", (count // 60000, 200, 300), float32, options={"axes": axes}) for axes in orders
    ]


def _products(specs: Callable[[int], list[Spec]]) -> Callable[[Device], list[Spec]]:
    return lambda device: [each for each in specs(_side(device.limits)) if _usable(device, each.dtype)]


def lengths(device: Device) -> list[Spec]:
    types = _usable(device, complex64, complex128)
    return [spec for dtype in types for spec in _transforms(device, SMOOTH_LENGTHS, dtype)]


def _batches(device: Device, op: str, shapes: Iterable[tuple[int, ...]], dtype: DType) -> list[Spec]:
    return [
        Spec(op, shape, dtype, max(1, array_bytes(device) // dtype.itemsize // prod(shape)))
        for shape in shapes
    ]


def _drawn(low: float, high: float, count: int, keep: Callable[[int], int]) -> list[tuple[int, ...]]:
    """One length from each of `count` equal steps between two powers of two, moved up to a wanted one."""
    draw = Random(count).random
    return [(keep(int(2 ** (low + (high - low) * (i + draw()) / count))),) for i in range(count)]


def _smooth(length: int) -> int:
    return min(smooth_from(length, (3, 5, 7, 11, 13) if length % 2 else (3, 5)))


def _prime(length: int) -> int:
    return next(each for each in range(length, 2 * length) if prime_factors(each) == [each])


def rough(device: Device) -> list[Spec]:
    chosen = sorted(Random(0).sample(sorted({*range(2, 4097)} - {*SMOOTH_LENGTHS}), 60))
    return [
        spec
        for dtype in _usable(device, complex64, complex128)
        for spec in _transforms(device, chosen, dtype)
    ]


def medium(device: Device) -> list[Spec]:
    return _batches(
        device,
        "fft",
        [*_drawn(12, 17, 20, _smooth), (16384,), (28561,), (32768,), (65536,), (10**5,)],
        complex64,
    )


def long(device: Device) -> list[Spec]:
    return _batches(
        device, "fft", [*_drawn(17, 24, 10, _smooth), (1 << 20,), (10**6,), (3**14,), (1 << 24,)], complex64
    )


def primes(device: Device) -> list[Spec]:
    return _batches(device, "fft", [*_drawn(13.3, 23.2, 7, _prime), (1000003,)], complex64)


def real(device: Device) -> list[Spec]:
    shapes = [(n,) for n in sorted({256, 1024, 4096, *Random(1).sample(SMOOTH_LENGTHS, 13)})]
    return [spec for op in ("rfft", "dct") for spec in _batches(device, op, shapes, float32)] + _batches(
        device, "irfft", shapes, complex64
    )


def filters(device: Device) -> list[Spec]:
    return _batches(device, "filter", [(n,) for n in (256, 500, 1024, 1440, 2048, 3000, 4096)], complex64)


def convolutions(device: Device) -> list[Spec]:
    side = _square(device, float32) // 2
    pairs = [((side * side,), taps) for taps in (101, 3000, side * side // 4)]
    specs = [Spec("convolve", shape, float32, options={"taps": taps}) for shape, taps in pairs]
    specs += [Spec("convolve", (side, side), float32, options={"taps": (n, n)}) for n in (11, 65, side // 4)]
    return [*specs, Spec("convolve", (5000,), complex64, side // 2, {"taps": 200})]


def for_tuning(limits: Limits) -> list[Spec]:
    """What `kernsmith tune` tunes unless told otherwise."""
    side, square = _side(limits), 2 * _side(limits)
    specs = [Spec("matmul", (n, n, n), float32) for n in (side, side // 4)]
    specs += [Spec(op, (square, square), float32) for op in ("transpose", "copy")]
    return specs + [Spec("fft", (n,), complex64, side * side // n) for n in (1024, 4096)]


def _usable(device: Device, *dtypes: DType) -> list[DType]:
    return [dtype for dtype in dtypes if device.limits.fp64 or dtype not in (float64, complex128)]


def _in_both_precisions(suite: Callable[[int, DType], list[Spec]]) -> Callable[[Device], list[Spec]]:
    return lambda device: [
        spec
        for dtype in _usable(device, float32, float64)
        for spec in suite(array_bytes(device), dtype)
        if device.limits.fp64 or "sdot" not in spec.op
    ]


def routines(device: Device) -> list[Spec]:
    specs = routine_suites.every_routine(array_bytes(device))
    return [spec for spec in specs if device.limits.fp64 or "sdot" not in spec.op]


def wide_suite(device: Device, seed: int = 0, count: int = wide.COUNT) -> list[Spec]:
    """A CPU gets smaller problems, since each is timed in many ways."""
    shrink = 2 if device.limits.is_cpu else 1
    return wide.drawn(
        device.limits, array_bytes(device) // shrink**3, _side(device.limits) // shrink, seed, count
    )


SUITES: dict[str, Callable[[Device], list[Spec]]] = {
    "quick": quick,
    "copy": copies,
    **{name: _products(specs) for name, specs in products.SUITES.items()},
    "blas": routines,
    "level1": _in_both_precisions(routine_suites.level1),
    "gemv": _in_both_precisions(routine_suites.general),
    "structured": _in_both_precisions(routine_suites.structured),
    "trsv": _in_both_precisions(routine_suites.solves),
    "fft": lengths,
    "fft-rough": rough,
    "fft-medium": medium,
    "fft-long": long,
    "fft-primes": primes,
    "fft-grids": lambda device: _batches(device, "fft", GRIDS, complex64),
    "fft-real-grids": lambda device: _batches(device, "rfft", GRIDS, float32),
    "fft-real": real,
    "filter": filters,
    "convolve": convolutions,
    "wide": wide_suite,
}
