"""Fresh problems for every operation, drawn from a seed."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import isqrt, prod
from random import Random
from typing import Any, TypeAlias

from ..core.dtypes import FLOATS, HALVES, DType, complex128, float32, float64, is_complex, real_part
from ..core.integers import floor_power_of_two, prime_factors
from ..core.layout import Layout
from ..core.limits import Limits
from .routines import COMPLEX_ROUTINES, ROUTINES
from .spec import FROM_HALF, TRANSFORMS, Spec, spell_settings

Shape: TypeAlias = tuple[int, ...]

_COMMON = {
    "matmul": 30,
    "gemm": 14,
    "copy": 6,
    "transpose": 10,
    "filter": 6,
    "convolve": 8,
    **dict.fromkeys(TRANSFORMS, 3),
    "fft": 17,
    "ifft": 7,
    "rfft": 10,
    "irfft": 7,
    "gemv": 6,
    "axpy": 3,
    "dot": 2,
    "nrm2": 2,
    "trsm": 3,
    "syrk": 2,
}
_DECK = [op for op, count in (dict.fromkeys(ROUTINES, 1) | _COMMON).items() for _ in range(count)]
"""Every operation, and the common ones several times."""
COUNT = len(_DECK)

_FEWEST_BYTES = 256
_LONGEST_TRANSFORM = 1 << 22
"""Points in single precision. The host's reference takes seconds beyond it, and sooner in double."""
_LONGEST_BAND = 1 << 17
_LONGEST_TRIANGULAR_BAND = 1 << 14
"""These are serial, in some peers or by nature."""


def kind_of_operation(spec: Spec) -> str:
    if routine := ROUTINES.get(spec.op):
        words = routine.signature.split()
        if routine.computes or "x" not in words:
            return "level 3" if routine.computes else "copy"
        return "level 2" if {"a", "ap"} & {*words} else "level 1"
    if spec.family == "fft":
        return "convolution" if spec.op in ("filter", "convolve") else "transform"
    return "product" if spec.family == "gemm" else "copy"


def drawn(limits: Limits, nbytes: int, side: int, seed: int, count: int = COUNT) -> list[Spec]:
    """With arrays of up to about `nbytes`, and no more operations than a product of cubes with this side."""
    random = Random(seed)

    def dealt() -> Iterator[str]:
        while True:
            yield from (op for op in random.sample(_DECK, COUNT) if limits.fp64 or "sdot" not in op)

    return [_Draw(random, op, limits, nbytes, side**3).spec() for op in islice(dealt(), count)]


class _Draw:
    def __init__(self, random: Random, op: str, limits: Limits, nbytes: int, most_terms: int) -> None:
        self._random, self._op, self._options = random, op, dict[str, Any]()
        self._dtype = self._type(limits)
        self._is_round, self._is_strided = self._chance(0.35), self._chance(0.35)
        count = self._between(_FEWEST_BYTES, nbytes >> self._is_strided) // self._dtype.itemsize
        batches = op != "convgemm" and self._chance(0.7 if op in (*TRANSFORMS, "filter") else 0.25)
        self._batch = max(1, round(count ** random.uniform(0.1, 0.8))) if batches else 1
        self._item = max(4, count // self._batch)
        """Elements of the largest array, in one item of the batch."""
        self._most_terms = most_terms // self._batch // (4 if is_complex(self._dtype) else 1)

    def spec(self) -> Spec:
        op = self._op
        if op in ROUTINES:
            shape = self._routine()
        elif op in ("gemm", "matmul"):
            shape = self._product()
        elif op in ("copy", "transpose"):
            shape = self._copy()
        else:
            shape = self._transform()
        spec = Spec(op, shape, self._dtype, self._batch, self._options)
        return Spec.read(f"{spec} {spell_settings(self._placement(spec))}")

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _between(self, low: float, high: float) -> int:
        """Log-uniform."""
        return round(float(low * (max(low, high) / low) ** self._random.random()))

    def _maybe(self, probability: float, name: str, values: Sequence[Any]) -> None:
        if self._chance(probability):
            self._options[name] = self._random.choice(values)

    def _type(self, limits: Limits) -> DType:
        op, types = self._op, [each for each in FLOATS if limits.fp64 or each not in (float64, complex128)]
        if "sdot" in op:
            return float32
        if op in ("fft", "ifft", "filter", *FROM_HALF, *COMPLEX_ROUTINES):
            types = [each for each in types if is_complex(each)]
        elif op in ("rfft", "ihfft", "rotm"):
            types = [each for each in types if not is_complex(each)]
        weights = [3 if each == float32 else 1 if each in HALVES else 2 for each in types]
        return self._random.choices(types, weights)[0]

    def _size(self, about: float) -> int:
        """Any number, or in a round problem, one with two significant bits."""
        size = max(2, int(about))
        unit = max(1, floor_power_of_two(size) // 2) if self._is_round else 1
        return size // unit * unit

    def _sides(self, count: int, elements: float) -> list[float]:
        """With this product. Half the time they are about equal."""
        spread = self._random.choice([0.08, 0.6])
        weights = [self._random.uniform(1 - spread, 1 + spread) for _ in range(count)]
        return [elements ** (each / sum(weights)) for each in weights]

    def _box(self, count: int, elements: float) -> Shape:
        return tuple(map(self._size, self._sides(count, elements)))

    def _cuboid(self, letters: str) -> Shape:
        """The sizes of a product, of which two may be one and the same, as in "nnk"."""
        named = dict(zip(dict.fromkeys(letters), self._sides(3, self._item**1.5), strict=False))
        _, middle, longest = sizes = sorted(named[each] for each in letters)
        shrink = min((self._item / (middle * longest)) ** 0.5, (self._most_terms / prod(sizes)) ** (1 / 3))
        return tuple(self._size(each * shrink) for each in named.values())

    def _scalars(self, names: Sequence[str]) -> None:
        turned = is_complex(self._dtype) and self._op not in ("her", "hpr", "herk")
        if "alpha" in names:  # of size 1, so that an output which is scaled at each call keeps its size
            self._maybe(0.3, "alpha", [-1, 0.6 + 0.8j] if turned else [-1])
        if "beta" in names:
            self._maybe(0.4, "beta", [1, 0.5])

    def _product(self) -> Shape:
        if self._op == "gemm":
            self._scalars(["alpha", "beta"])
            for name in ("transa", "transb"):
                self._maybe(0.5, name, "TC" if is_complex(self._dtype) else "T")
        return self._cuboid("mnk")

    def _copy(self) -> Shape:
        rank = self._random.choice([1, 2, 3] if self._op == "copy" else [2, 2, 3, 4])
        if self._op == "transpose" and rank > 2:
            self._options["axes"] = tuple(self._random.sample(range(rank), rank))
        return self._box(rank, self._item)

    def _length(self, about: float) -> int:
        """A power of two in a round problem. Otherwise it is smooth more often than not."""
        length = max(2, int(about))
        if self._is_round:
            return floor_power_of_two(length)
        if self._chance(0.6):
            return next(each for each in range(length, 1, -1) if prime_factors(each)[-1] <= 7)
        return length

    def _transform(self) -> Shape:
        op, rank = self._op, self._random.choice([1, 1, 1, 2, 2, 3])
        longest = _LONGEST_TRANSFORM >> 2 * (real_part(self._dtype) == float64) >> ("fft" not in op)
        if self._item > longest:
            self._batch, self._item = self._batch * self._item // longest, longest
        shape = tuple(map(self._length, self._sides(rank, self._item)))
        if op == "convolve":
            self._options["taps"] = tuple(self._between(2, max(2, each // 2)) for each in shape)
            self._maybe(0.6, "mode", ["same", "valid"])
        elif op != "filter":
            self._maybe(0.2, "norm", ["ortho", "forward"])
            if rank > 1:
                self._maybe(0.2, "axis", range(rank - 1))
            if "fft" not in op:
                self._maybe(0.4, "type", [1, 3, 4])
        return shape

    def _routine(self) -> Shape:
        op, routine, options, item = self._op, ROUTINES[self._op], self._options, self._item
        keywords, conjugates = routine.keywords, is_complex(self._dtype)
        self._scalars(list(keywords))
        flips = {"syrk": "T", "syr2k": "T", "herk": "C", "her2k": "C"}.get(op, "TC" if conjugates else "T")
        letters = {"uplo": "L", "side": "R", "diag": "U"} | dict.fromkeys(
            ("trans", "transa", "transb"), flips
        )
        for name in (name for name in letters if name in keywords):
            self._maybe(0.25 if name == "diag" else 0.5, name, letters[name])
        if "padding" in keywords:
            return self._images()
        if "a" in routine.signature.split():
            self._maybe(0.5, "order", "F")
        if routine.computes:
            sided = "mnn" if options.get("side") == "R" else "mmn"
            return self._cuboid("nnk" if routine.sizes == "n k" else sided)
        if op[1] == "b":
            longest = _LONGEST_TRIANGULAR_BAND if op[0] == "t" else _LONGEST_BAND
            width = self._between(max(2, item // longest), isqrt(item))
            n = self._size(min(longest, item / width))
            if op == "gbmv":
                options["kl"] = self._random.randrange(width)
                options["ku"] = width - 1 - options["kl"]
            else:
                options["k"] = width - 1
            return (n,) * len(routine.sizes.split())
        if routine.sizes == "m n":
            return self._box(2, item)
        is_square = {"a", "ap"} & {*routine.signature.split()}
        return (self._size(isqrt(item) if is_square else item),)

    def _images(self) -> Shape:
        kernel = self._random.choice([1, 3, 3, 5])
        self._maybe(0.5, "padding", [1, 2])
        self._maybe(0.3, "stride", [2])
        if self._op != "convgemm":
            self._options["kernel"] = kernel
            channels, *size = self._box(3, self._item / kernel**2)
            return channels, *(max(kernel, each) for each in size)
        images, channels, *size = self._box(4, min(self._item, self._most_terms / kernel**2 / 16))
        height, width = (max(kernel, each) for each in size)
        most = self._most_terms // (images * channels * height * width * kernel**2)
        return images, channels, height, width, self._size(self._between(2, min(most, 2 * channels))), kernel

    def _placement(self, spec: Spec) -> dict[str, Any]:
        """Views, as slicing and transposing make them."""
        words: dict[str, Any] = {}
        if spec.family == "gemm":
            words |= {"order": "F"} if self._chance(0.15) else {}
        if not self._is_strided:
            return words
        is_blas, choice = spec.family in ("gemm", "routine"), self._random.choice
        layouts = {name: layout for name, (layout,) in spec.operands.items() if name != "param"}
        for name, layout in list(layouts.items())[: None if is_blas else 1]:
            shape = layout.shape[spec.batch > 1 :]
            if shape and self._chance(0.4):
                words[f"off{name}"] = self._random.randrange(1, 9)
            if not is_blas:
                words |= self._sliced(shape)
            elif len(shape) == 1 and name != "ap" and self._chance(0.7):
                words[f"inc{name}"] = choice([2, 2, 3, -1, -2])
            elif len(shape) == 2 and name != "col" and self._chance(0.7):
                by_columns = "F" in (words.get("order"), spec.options.get("order"))
                words[f"ld{name}"] = shape[not by_columns] + choice([1, 3, 8, 16])
        return words

    def _sliced(self, shape: Shape) -> dict[str, Any]:
        """The first input with padded rows, with every other element, or with its axes reversed."""
        whole = (self._batch, *shape)
        way = self._random.choice(["padded", "stepped", "reversed"])
        if way == "reversed":
            strides = Layout.contiguous(self._dtype, whole[::-1]).strides[::-1]
        else:
            row = 2 * shape[-1] if way == "stepped" else shape[-1] + self._random.choice([1, 3, 8])
            strides = (
                *Layout.contiguous(self._dtype, (*whole[:-1], row)).strides[:-1],
                1 + (way == "stepped"),
            )
        return {"istrides": strides[1:]} | ({"idist": strides[0]} if self._batch > 1 else {})
