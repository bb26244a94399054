"""What the tensor engines share: what they accept, and how they choose among their tiles."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ....codegen import Size
from ....core.dtypes import HALVES, DType, HostArray, float32, float64, is_complex, promote, real_part
from ....core.errors import ConfigError
from ....core.integers import round_up
from ....core.layout import ALIGNMENT, Layout
from ...copy import Copy
from ...family import FLAG, Arena, Setting, Settings
from .. import model
from ..engine import BANDS, Engine
from ..portable import Portable
from ..portable.config import GemmConfig
from ..product import as_stored, is_deep, row_alignment, without_repeats
from ..tiling import Cut, Work, divide
from .arithmetic import Arithmetic
from .config import TensorConfig
from .feeds import is_mappable
from .finish import Finish, Retry

T = TypeVar("T", bound=TensorConfig)

SHALLOWEST = 32
"""From this k on, the error of the planes' products lies within the bound for a chain of FMAs."""

_PLANES = {"highest": (3,), "high": (2, 3), "tf32": (1, 2, 3)}
_FILLINGS = np.array([0, 0.25, 0.5, 1, 2, 3, 4])
"""Groups on each compute unit."""

_candidates: dict[Hashable, tuple[list[Any], model.Effort]] = {}
"""For each kind of product, so that a new shape costs only the model's arithmetic."""


class Traits(NamedTuple):
    """All that a factor's layout means to the choice of a config."""

    deep: bool
    foreign: bool
    """Whether it must be copied into the working type."""
    alignment: int
    """Of its runs."""
    mappable: bool
    """Whether the copy engine can read it."""


@cache
def _arithmetic(dtype: DType, planes: int, widens: bool) -> Arithmetic:
    return Arithmetic(real_part(dtype), planes, planes > 1 or widens)


class TensorEngine(Engine[T]):
    scales: ClassVar[bool]
    """Whether it can scale lines into float16's range."""
    stays: ClassVar[bool] = True
    """Whether its groups stay resident."""

    @cached_property
    def dtype(self) -> DType:
        """Of the operands as they are multiplied or split."""
        common = promote(self.product.a.dtype, self.product.b.dtype)
        return common if common in HALVES and self.product.precision == float32 else self.product.precision

    @cached_property
    def parts(self) -> int:
        """Real lines in a line."""
        return 1 + is_complex(self.dtype)

    @cached_property
    def planes(self) -> tuple[int, ...]:
        """The legal values of PLANES."""
        if real_part(self.dtype) != float32:
            return (1,)
        return tuple(each for each in _PLANES[self.product.accuracy] if each != 2 or self.scales)

    @property
    def unmet(self) -> str:
        product = self.product
        if self.limits.capability < 80:
            return "an NVIDIA GPU from sm_80 on"
        if {is_complex(product.a.dtype), is_complex(product.b.dtype)} != {is_complex(product.precision)}:
            return "operands that are all real or all complex"
        truncates = real_part(product.target.dtype) == float32 and product.accuracy != "tf32"
        least = SHALLOWEST if truncates or self.planes[0] > 1 else 1
        return f"k of at least {least}" if product.sizes.k < least else ""

    @property
    def unfed(self) -> str:
        """What the tensor copy engine needs and does not get, or ""."""
        if not (self.limits.is_hopper and self.limits.backend == "cuda"):
            return "an sm_90 GPU through CUDA"
        return "sizes below 2^30" * (max(self.product.sizes) >= 1 << 30)

    @cached_property
    def widens(self) -> bool:
        return self.dtype in HALVES and self.product.target.dtype not in HALVES

    @cached_property
    def traits(self) -> tuple[Traits, Traits]:
        """A's and B's."""

        def of(factor: Layout) -> Traits:
            rows, converts = as_stored(factor), factor.dtype != self.dtype
            foreign = (
                converts
                or factor.alignment < factor.dtype.itemsize
                or (factor.neg and factor.dtype in HALVES)
            )
            return Traits(is_deep(factor), foreign, row_alignment(rows), not foreign and is_mappable(rows))

        return of(self.product.a), of(self.product.b)

    @cached_property
    def store_width(self) -> int:
        return ALIGNMENT // self.product.precision.itemsize

    def arithmetic(self, config: T) -> Arithmetic:
        return _arithmetic(self.dtype, config.PLANES, self.widens)

    def propose(self, given: Settings) -> T:
        return next(self.rated(given))

    def rated(self, given: Settings) -> Iterator[T]:
        """The tiles that are legal with the given settings, each with its best split, the fastest first."""
        configs, effort = self._legal(given) if given else self._usual()
        if "SPLIT" in given:
            splits = np.array([[each.SPLIT] for each in configs])
        else:
            splits = self.worthwhile_splits(effort)
        times = model.microseconds(self.product, effort, splits, self.limits)
        for i in np.argsort(times.min(axis=1), kind="stable"):
            yield replace(configs[i], SPLIT=int(splits[i, times[i].argmin()]))

    def worthwhile_splits(self, effort: model.Effort) -> HostArray:
        """Those that fill the device, with partial sums no larger than half the operands."""
        product, filling = self.product, self.limits.compute_units / model.count_tiles(self.product, effort)
        partial = product.target.size * product.precision.itemsize
        most = np.minimum(product.sizes.k // (2 * effort.k), product.operand_bytes // (2 * partial))
        splits: HostArray = np.maximum(1, np.minimum(most, np.floor(filling * _FILLINGS)))
        return splits

    def constrain(self, config: T) -> None:
        config.require_within(self.planes, "PLANES")
        config.require_within(range(2, 17), "STAGES")
        config.require_within(range(1, 65537), "SPLIT", "BAND")
        config.require_within(FLAG, "PACKA", "PACKB")
        config.require(
            config.PLANES == 1 or not self._is_shallow, f"with several PLANES, k is at least {SHALLOWEST}"
        )
        for name in "ab":
            needed = self.must_pack(name, config)
            config.require(config.packs(name) >= needed, f"this operand needs PACK{name.upper()}")

    def suggestions(self) -> list[Settings]:
        return [config.settings for config in islice(self.rated({}), 8)]

    def space(self) -> Mapping[str, Sequence[Setting]]:
        return {
            "STAGES": (2, 3, 4, 5, 6),
            "PLANES": self.planes,
            "SPLIT": self.splits(),
            "BAND": BANDS,
            **dict.fromkeys(("PACKA", "PACKB"), FLAG),
        }

    @abstractmethod
    def tiles(self) -> Iterator[T]:
        """The shapes among which the model chooses."""

    @abstractmethod
    def suited(self, shape: T) -> T:
        """With the stages and the packing that suit it."""

    @abstractmethod
    def must_pack(self, name: str, config: T) -> bool:
        """Of the factor "a" or "b"."""

    @abstractmethod
    def effort(self, config: T) -> model.Effort: ...

    def duration(self, config: T) -> float:
        return float(model.microseconds(self.product, self.effort(config), config.SPLIT, self.limits))

    def count_products(self, config: T) -> float:
        """At a step, as so many of an H100's on halves or on float64."""
        arithmetic = self.arithmetic(config)
        slowness = (2 if arithmetic.element == float64 else 16) / model.tensor_speedup(
            arithmetic.element, self.limits
        )
        return config.MWG * config.NWG * config.KWG * self.parts**2 * len(arithmetic.products) * slowness

    def divide(self, config: T, rows: int, arena: Arena, turn: int = 0) -> Work:
        """Into pieces of so many rows."""
        cut = Cut(config.MWG, rows, config.KWG, config.SPLIT, config.BAND, self.store_width, turn)
        return divide(self.product, cut, self.limits, arena)

    def finish(self, work: Work, retry: GemmConfig | None) -> Finish:
        (m, n, _, _), portable = self.product.sizes, Portable(self.product, self.limits)
        again = Retry(portable.factor("a", retry), portable.factor("b", retry), retry) if retry else None
        down, along = map(abs, self.product.target.strides[-2:])
        turned = not work.closing and work.output.view.width == 1 and down < along
        return Finish(
            work.output, Size("rows", n), Size("columns", m), turned, again, self.parts > 1, self.stays
        )

    def packed(self, factor: Layout, arena: Arena) -> tuple[Layout, Copy]:
        """A copy in the working type and the same order, with aligned rows."""
        source = as_stored(without_repeats(factor))
        *outer, run = source.shape
        unit = (128 if run >= 256 else ALIGNMENT) // self.dtype.itemsize
        padded = arena.take(self.dtype, (*outer, round_up(run, unit)))
        rows = padded.cropped(source.shape)
        packed = rows.move_last(-2) if is_deep(factor) else rows
        return packed.broadcast(factor.shape), Copy.of(source, padded)

    def _usual(self) -> tuple[list[T], model.Effort]:
        """Those that are legal with no settings given."""
        kind = self.dtype, self.widens, self.planes, self.traits, self._is_shallow, self.is_brief
        if (key := (type(self), self.limits, kind)) not in _candidates:
            _candidates[key] = self._legal({})
        return _candidates[key]

    def _legal(self, given: Settings) -> tuple[list[T], model.Effort]:
        """What is found here must depend on no size, but for `_is_shallow` and `is_brief`."""
        found, refusal, tiles = {}, None, list(self.tiles())
        if given.keys() >= tiles[0].settings.keys():
            tiles = tiles[:1]
        for shape in dict.fromkeys(each.updated(given) if given else each for each in tiles):
            try:
                shape.require_within(range(1, 1025), "MWG", "NWG", "KWG")
                config = self.suited(shape)
                self.constrain(config := config.updated(given) if given else config)
                found[config] = self.effort(config)
            except ConfigError as error:
                refusal = refusal or error
        if refusal and not found:
            raise refusal
        return list(found), model.stacked(list(found.values()))

    @property
    def is_brief(self) -> bool:
        """Whether a tile takes about as long to store as to sum."""
        return self.product.sizes.k < 128

    @property
    def _is_shallow(self) -> bool:
        return self.product.sizes.k < SHALLOWEST
