"""From a call's layouts and options to its result's type and shape, and to its problem."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice
from math import prod
from typing import Any, ClassVar

from ..core.dtypes import FLOATS, HALVES, DType, complex64, float32, float64, is_complex, promote, real_part
from ..core.layout import Layout
from ..kernels.composite import Chain
from ..kernels.copy import Copy
from ..kernels.family import Problem
from ..kernels.fft import Fft
from ..kernels.fft.callback import Called, check_indices, kinds_in
from ..kernels.fft.cosine import period
from ..kernels.fft.ports import Port, Stored, padded
from ..plans import Operation
from . import arguments
from .operands import Fusion


class Posing(ABC):
    """The arguments of Operation's two functions, sorted out. A subclass sets `shape` and `is_real`."""

    names: ClassVar[tuple[str, ...]]
    shape: tuple[int, ...]
    is_real: bool
    """Whether the values are, before any store."""

    def __init__(self, layouts: Sequence[Layout], fusion: Fusion | None) -> None:
        self.fusion = fusion = fusion or Fusion((1,) * (len(self.names) + 1))
        rest = iter(layouts)
        self.inputs = [
            _checked(name, tuple(islice(rest, count)))
            for name, count in zip(self.names, fusion.planes, strict=False)
        ]
        self._load_arrays, self._store_arrays = (
            list(islice(rest, each.arrays if each else 0)) for each in fusion[1:3]
        )
        self.outputs = tuple(rest)
        stored = (plane.dtype if plane.dtype in FLOATS else float64 for each in self.inputs for plane in each)
        self._least = real_part(fusion.dtype or promote(float32, *stored))
        self.dtype = promote(complex64, self._least, *(each.dtype for each in self.outputs))
        """Of the arithmetic."""
        self._stored_kind = "c" if is_complex(self.inputs[0][0].dtype) or len(self.inputs[0]) > 1 else "f"
        self.has_complex_points = self._stored_kind == "c"
        if fusion.load:
            self.has_complex_points = (
                kinds_in(fusion.load, self._stored_kind, self._load_arrays)[-1][1] == "c"
            )

    @classmethod
    def operation(cls, name: str, options: int, *fixed: Any) -> Operation:
        """With so many options before the fusion, which come after the `fixed` ones."""

        def posing(*given: Any) -> Posing:
            return cls(given[: -options - 1], given[-1], *fixed, *given[-options - 1 : -1])

        return Operation(
            name,
            (*cls.names, "out"),
            lambda *given: posing(*given).result(),
            lambda *given: posing(*given).problem(),
        )

    @abstractmethod
    def problem(self) -> Problem[Any]: ...

    def result(self) -> tuple[DType, tuple[int, ...]]:
        """For a planar output, the type of each plane."""
        is_real, planar = self.is_real, self.fusion.planes[-1] > 1
        if self.fusion.store:
            is_real = kinds_in(self.fusion.store, "cf"[is_real], self._store_arrays)[-1][1] != "c"
            check_indices(self.fusion.store, self.shape, self._store_arrays, "store")
        if is_real and planar:
            raise TypeError("out is a Planar, but the result is real")
        if not (is_real or planar) and self._least in HALVES:
            raise TypeError(f"a complex result in {self._least} needs out=Planar(real, imag)")
        return self._least if is_real or planar else promote(self._least, complex64), self.shape

    def source(self, used: Sequence[int]) -> Port:
        """The first input, of which these extents are read, through its callback."""
        port = Stored(self.inputs[0])
        if not self.fusion.load:
            return port
        check_indices(self.fusion.load, list(map(min, used, port.planes[0].shape)), self._load_arrays, "load")
        return Called.of(port, self.fusion.load, self._stored_kind, self._load_arrays, self.dtype)

    def sink(self) -> Port:
        port, store = Stored(_checked("out", self.outputs)), self.fusion.store
        return Called.of(port, store, "cf"[self.is_real], self._store_arrays, self.dtype) if store else port


class Transform(Posing):
    names = ("x",)

    def __init__(
        self,
        layouts: Sequence[Layout],
        fusion: Fusion | None,
        kind: str,
        inverse: bool,
        s: Any,
        axes: Any,
        norm: Any,
        variant: Any,
    ) -> None:
        """`variant` is a cosine or sine transform's type and `orthogonalize`."""
        super().__init__(layouts, fusion)
        if kind == "real" and self.has_complex_points:
            raise TypeError("x must be a real sequence")
        shape, self._is_cosine = self.inputs[0][0].shape, variant is not None
        self._power = arguments.norm_power(norm, inverse)
        self._lengths, self._axes = arguments.lengths_and_axes(shape, s, axes, kind == "hermitian")
        if not self._axes and (fusion or kind in ("real", "hermitian")):
            raise ValueError("at least 1 axis must be transformed")
        self._kind, self._inverse, self._orthogonal = kind, inverse, False
        if self._is_cosine:
            number, orthogonalize = variant
            if number not in (1, 2, 3, 4):
                raise ValueError(f"invalid {kind.upper()} type {number}: it is 1, 2, 3 or 4")
            self._kind = f"{kind}{5 - number if inverse and number in (2, 3) else number}"
            self._inverse, self._orthogonal = (
                False,
                norm == "ortho" if orthogonalize is None else orthogonalize,
            )
            if self._kind == "dct1" and 1 in self._lengths:
                raise RuntimeError("a DCT of type 1 needs at least 2 points")
            if self.has_complex_points and (self.fusion.load or self.fusion.store):
                raise TypeError(f"a {kind.upper()} of complex points takes no scale, load or store")
        self.is_real = kind == "hermitian" or (self._is_cosine and not self.has_complex_points)
        self._logical, self.shape = self._sized(False), self._sized(kind == "real")

    def result(self) -> tuple[DType, tuple[int, ...]]:
        return super().result() if self._axes else (self.inputs[0][0].dtype, self.shape)

    def problem(self) -> Problem[Any]:
        if not self._axes:
            return Copy.of(self.inputs[0][0], self.outputs[0])
        if self._is_cosine and self.has_complex_points:
            pairs = zip(*map(apart, (self.inputs[0], _checked("out", self.outputs))), strict=True)
            return Chain(
                tuple(self._between(Stored.of(source), Stored.of(target)) for source, target in pairs)
            )
        return self._between(self.source(self._sized(self._kind == "hermitian")), self.sink())

    def _between(self, source: Port, sink: Port) -> Fft:
        wanted = self._sized(self._kind == "hermitian")
        filled = list(map(min, self.inputs[0][0].shape, wanted))
        sizes = (period(self._kind, n) if self._is_cosine else n for n in self._lengths)
        scale, source = prod(sizes) ** -self._power, padded(source, filled, wanted)
        transform = Fft(
            source, sink, self.dtype, self._kind, self._inverse, scale, orthogonal=self._orthogonal
        )
        return transform.over(self._logical, self._axes, filled=tuple(filled[axis] for axis in self._axes))

    def _sized(self, halved: bool) -> tuple[int, ...]:
        sizes = dict(zip(self._axes, self._lengths, strict=True))
        if halved:
            sizes[self._axes[-1]] = self._lengths[-1] // 2 + 1
        return tuple(sizes.get(axis, extent) for axis, extent in enumerate(self.inputs[0][0].shape))


def _checked(name: str, planes: tuple[Layout, ...]) -> tuple[Layout, ...]:
    if len(planes) > 1 and any(is_complex(plane.dtype) for plane in planes):
        raise TypeError(f"the planes of {name} must be real, not {planes[0].dtype} and {planes[1].dtype}")
    if planes[0].shape != planes[-1].shape:
        raise ValueError(f"the planes of {name} have the shapes {planes[0].shape} and {planes[1].shape}")
    return planes


def apart(planes: tuple[Layout, ...]) -> tuple[Layout, ...]:
    """The real and the imaginary parts."""
    return planes if len(planes) > 1 else planes[0].parts()
