"""What the two tensor engines share: what they accept, and how they choose among their tiles."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, TypeVar

from ....codegen import Size
from ....core.dtypes import HALVES, DType, float32, float64, is_complex, promote, real_part
from ....core.errors import ConfigError
from ....core.integers import round_up
from ....core.layout import ALIGNMENT, Layout
from ...copy import Copy
from ...family import FLAG, Arena, Setting, Settings
from .. import model
from ..engine import BANDS, Engine
from ..portable import Portable
from ..portable.config import GemmConfig
from ..product import as_stored, is_deep, without_repeats
from ..tiling import Cut, Work, divide
from .arithmetic import Arithmetic
from .config import TensorConfig
from .finish import Finish, Retry

T = TypeVar("T", bound=TensorConfig)

SHALLOWEST = 32
"""From this k on, the error of the planes' products lies within the bound for a chain of FMAs."""

_PLANES = {"highest": (3,), "high": (2, 3), "tf32": (1, 2, 3)}


class TensorEngine(Engine[T]):
    scales: ClassVar[bool]
    """Whether it can scale lines into float16's range."""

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

    def arithmetic(self, config: T) -> Arithmetic:
        widens = self.dtype in HALVES and self.product.target.dtype not in HALVES
        return Arithmetic(real_part(self.dtype), config.PLANES, config.PLANES > 1 or widens)

    def propose(self, given: Settings) -> T:
        return self._rated(given)[0]

    def constrain(self, config: T) -> None:
        config.require_within(self.planes, "PLANES")
        config.require_within(range(2, 17), "STAGES")
        config.require_within(range(1, 65537), "SPLIT", "BAND")
        config.require_within(FLAG, "PACKA", "PACKB")
        deep_enough = config.PLANES == 1 or self.product.sizes.k >= SHALLOWEST
        config.require(deep_enough, f"with several PLANES, k is at least {SHALLOWEST}")

    def suggestions(self) -> list[Settings]:
        shapes = self._rated({})[:8]
        return [shape.settings for shape in shapes]

    def space(self) -> Mapping[str, Sequence[Setting]]:
        return {
            "STAGES": (2, 3, 4, 5, 6),
            "PLANES": self.planes,
            "SPLIT": self.splits(),
            "BAND": BANDS,
            **dict.fromkeys(("PACKA", "PACKB"), FLAG),
        }

    @abstractmethod
    def tiles(self, given: Settings) -> Iterator[T]:
        """The shapes among which the model chooses."""

    @abstractmethod
    def suited(self, shape: T) -> T:
        """With the stages and the packing that suit it."""

    @abstractmethod
    def effort(self, config: T) -> model.Effort: ...

    def duration(self, config: T) -> float:
        return model.microseconds(self.product, self.effort(config), self.limits)

    def count_products(self, config: T) -> float:
        """At a step, as so many of an H100's on halves or on float64."""
        arithmetic = self.arithmetic(config)
        slowness = (2 if arithmetic.element == float64 else 16) / model.tensor_speedup(
            arithmetic.element, self.limits
        )
        return config.MWG * config.NWG * config.KWG * self.parts**2 * len(arithmetic.products) * slowness

    def divide(self, config: T, rows: int, arena: Arena, turn: int = 0) -> Work:
        """Into pieces of so many rows."""
        width = max(1, ALIGNMENT // self.product.precision.itemsize)
        cut = Cut(config.MWG, rows, config.KWG, config.SPLIT, config.BAND, width, turn)
        return divide(self.product, cut, self.limits, arena)

    def finish(self, work: Work, retry: GemmConfig | None) -> Finish:
        (m, n, _, _), portable = self.product.sizes, Portable(self.product, self.limits)
        again = Retry(portable.factor("a", retry), portable.factor("b", retry), retry) if retry else None
        down, along = map(abs, self.product.target.strides[-2:])
        turned = not work.closing and work.output.view.width == 1 and down < along
        return Finish(work.output, Size("rows", n), Size("columns", m), turned, again)

    def packed(self, factor: Layout, arena: Arena) -> tuple[Layout, Copy]:
        """A copy in the working type and the same order, with aligned rows."""
        source = as_stored(without_repeats(factor))
        *outer, run = source.shape
        unit = (128 if run >= 256 else ALIGNMENT) // self.dtype.itemsize
        padded = arena.take(self.dtype, (*outer, round_up(run, unit)))
        rows = padded.cropped(source.shape)
        return (rows.move_last(-2) if is_deep(factor) else rows).broadcast(factor.shape), Copy.of(
            source, padded
        )

    def _rated(self, given: Settings) -> list[T]:
        """The tiles that are legal with the given settings, each with its best split, the fastest first."""
        rated, refusal = [], None
        for shape in dict.fromkeys(each.updated(given) if given else each for each in self.tiles(given)):
            try:
                shape.require_within(range(1, 1025), "MWG", "NWG", "KWG")
                config = self.suited(shape).updated(given)
                self.constrain(config)
            except ConfigError as error:
                refusal = refusal or error
                continue
            effort = self.effort(config)
            splits = [config.SPLIT] if "SPLIT" in given else self._splits(effort)
            time, split = min(
                (model.microseconds(self.product, effort._replace(split=each), self.limits), each)
                for each in splits
            )
            rated.append((time, replace(config, SPLIT=split)))
        if refusal and not rated:
            raise refusal
        return list(dict.fromkeys(config for _, config in sorted(rated, key=lambda pair: pair[0])))

    def _splits(self, effort: model.Effort) -> set[int]:
        """Those that fill the device, with partial sums no larger than half the operands."""
        product, (m, n, depth) = self.product, effort.tile
        partial = product.target.size * product.precision.itemsize
        most = min(product.sizes.k // (2 * depth), product.operand_bytes // (2 * partial))
        filling = self.limits.compute_units / model.count_tiles(product, m, n)
        return {max(1, min(most, int(filling * each))) for each in (0, 0.25, 0.5, 1, 2, 3, 4)}
