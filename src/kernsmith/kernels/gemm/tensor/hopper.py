"""The wgmma engine's constraints, defaults and steps."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from math import gcd, prod
from typing import Any

from ....codegen import Divisor, Size, Step
from ....codegen.ptx import WARP
from ....codegen.tensor_map import TensorMap
from ....core.dtypes import HALVES, float32, float64, real_part
from ....core.integers import ceil_div, round_up
from ....core.layout import ALIGNMENT, Layout
from ....core.limits import Limits
from ...family import Arena, Problem, Setting, Settings
from ...views import Grid, View
from .. import model
from ..portable.config import GemmConfig
from ..product import Product, as_stored, is_deep, row_alignment, without_repeats
from . import planes
from .config import HopperConfig
from .engine import TensorEngine
from .feeds import Feed, Strips
from .finish import retry_config, room_bytes
from .hopper_kernel import ROWS, WARPGROUP, Schedule, gemm_hopper
from .ring import ring_bytes

_LARGEST_COORDINATE = (1 << 31) - 1024


class Hopper(TensorEngine[HopperConfig]):
    number = 2
    scales = True

    @property
    def unmet(self) -> str:
        if not (self.limits.is_hopper and self.limits.backend == "cuda"):
            return "an sm_90 GPU through CUDA"
        if real_part(self.dtype) == float64:
            return "single or half precision"
        return super().unmet or "sizes below 2^30" * (max(self.product.sizes) >= 1 << 30)

    def tiles(self, given: Settings) -> Iterator[HopperConfig]:
        (m, n, _, _), parts = self.product.sizes, self.parts
        for count in self.planes:
            shape = HopperConfig(self.number, 0, 0, 0, PLANES=count)
            arithmetic = self.arithmetic(shape)
            depth = 32 if count == 3 else 128 // arithmetic.element.itemsize
            widest = min(192 if arithmetic.promotes else 256, round_up(m * parts, 32))
            for across in range(32, widest + 1, 16 * parts):
                for down, cluster in ((ROWS, 1), (2 * ROWS, 1), (2 * ROWS, 2)):
                    if down * cluster <= max(ROWS, 2 * n * parts) and (
                        across % 64 == 0 or across == 32 or down > ROWS
                    ):
                        yield replace(
                            shape, MWG=across // parts, NWG=down // parts, KWG=depth, CLUSTER=cluster
                        )

    def suited(self, shape: HopperConfig) -> HopperConfig:
        self._constrain_tile(shape)
        a, b = (int(self._must_pack(name, shape) or shape.packs(name)) for name in "ab")
        shape = replace(shape, PACKA=a, PACKB=b)
        spare = self.limits.shared_bytes - self.shared_bytes(replace(shape, STAGES=0))
        return replace(shape, STAGES=max(2, min(8, spare // (self.stage_bytes(shape) + 16))))

    def constrain(self, config: HopperConfig) -> None:
        super().constrain(config)
        self._constrain_tile(config)
        for name in "ab":
            needed = self._must_pack(name, config)
            config.require(config.packs(name) >= needed, f"this operand needs PACK{name.upper()}")
        config.require_fit(self._threads(config), self.shared_bytes(config), self.limits)

    def _constrain_tile(self, config: HopperConfig) -> None:
        config.require_within(self.planes, "PLANES")
        arithmetic, rows = self.arithmetic(config), ROWS // self.parts
        config.require_within((rows, 2 * rows), "NWG")
        config.require_within([nbytes // arithmetic.element.itemsize for nbytes in (64, 128)], "KWG")
        config.require_within((1, 2), "CLUSTER")
        most = (192 if arithmetic.promotes else 256) // self.parts
        config.require(
            config.MWG % 16 == 0 and 0 < config.MWG <= most, f"MWG is a multiple of 16 up to {most}"
        )

    def space(self) -> Mapping[str, Sequence[Setting]]:
        return {
            "MWG": range(16, 256 // self.parts + 1, 16),
            "NWG": (ROWS // self.parts, 2 * ROWS // self.parts),
            "KWG": (16, 32, 64),
            "CLUSTER": (1, 2),
            **super().space(),
        }

    def effort(self, config: HopperConfig) -> model.Effort:
        product, (a, b) = self.product, (self._strips(name, config) for name in "ab")
        sizes = {name: getattr(product, name).distinct().nbytes for name in "ab"}
        growth = 1.5 if config.PLANES == 3 else 1
        passes = [
            nbytes * (1 + growth + 0.7 * (config.PLANES == 2))
            for name, nbytes in sizes.items()
            if config.packs(name)
        ]
        grown = sum(nbytes * (growth if config.packs(name) else 1) for name, nbytes in sizes.items())
        products = self.count_products(config)
        return model.Effort(
            "wgmma split" if config.PLANES > 1 else "wgmma half",
            (config.MWG, config.NWG * config.CLUSTER, config.KWG),
            config.SPLIT,
            b.lines // ROWS,
            1,
            config.STAGES,
            products,
            products / a.lines,
            b.lines * b.depth * (b.planes < config.PLANES),
            a.nbytes / a.sharers + b.nbytes,
            self.count_stores(config.MWG * config.NWG, config.SPLIT, ALIGNMENT // product.precision.itemsize),
            tuple(passes),
            grown / product.operand_bytes,
            config.CLUSTER,
        )

    def stage_bytes(self, config: HopperConfig) -> int:
        return sum(self._strips(name, config).nbytes for name in "ab")

    def shared_bytes(self, config: HopperConfig) -> int:
        consumers = self._threads(config) // WARPGROUP - 1
        return ring_bytes(config.STAGES, self.stage_bytes(config)) + consumers * self._room_bytes(config)

    def lower(self, config: HopperConfig, arena: Arena) -> Iterator[Step | Problem[Any]]:
        a = yield from self._feed("a", config, arena)
        b = yield from self._feed("b", config, arena)
        turn = max(1, self.limits.compute_units // config.CLUSTER)
        work = self.divide(config, config.NWG * config.CLUSTER, arena, turn)
        clusters = min(work.pieces, turn)
        arguments = (
            a,
            b,
            self.finish(work, self._retry(config)),
            Schedule(work.tiling, Size("pieces", work.pieces), Size("clusters", clusters)),
            self.arithmetic(config),
            replace(config, SPLIT=1, BAND=1),  # the source depends on neither
            self._room_bytes(config),
        )
        yield Step(
            gemm_hopper, arguments, clusters * config.CLUSTER, self._threads(config), 1, config.CLUSTER
        )
        yield from work.closing

    def _feed(
        self, name: str, config: HopperConfig, arena: Arena
    ) -> Generator[Step | Problem[Any], None, Feed]:
        factor: Layout = getattr(self.product, name)
        strips, batch, ranges = self._strips(name, config), factor.shape[:-2], None
        if strips.form == "planes":
            covered = round_up(factor.shape[-1] * self.parts, strips.lines * config.CLUSTER // strips.sharers)
            step, packed, scaled = self._splitting(factor, covered, config, arena)
            yield step
            rows = packed.broadcast((*batch, *packed.shape[-4:]))
            if scaled:
                ranges = View.of(f"{name}_ranges", scaled.broadcast(batch + scaled.shape[-2:]), constant=True)
        else:
            if config.packs(name):
                factor, copy = self.packed(factor, arena)
                yield copy
            rows = factor if strips.across else factor.move_last(-2)
        layout, strides = _as_three_axes(rows)
        steps = tuple(Size(f"{name}_step{axis}", stride) for axis, stride in enumerate(strides[: len(batch)]))
        rounds = self.arithmetic(config).element == float32
        return Feed(TensorMap(f"{name}_map", strips.box, rounds, layout=layout), strips, steps, ranges)

    def _strips(self, name: str, config: HopperConfig) -> Strips:
        lines, sharers = (config.MWG, config.CLUSTER) if name == "a" else (config.NWG, 1)
        if config.packs(name) and self.dtype not in HALVES:
            size = self.arithmetic(config).element.itemsize
            return Strips("planes", lines * self.parts, config.KWG, size, config.PLANES, sharers)
        deep = is_deep(getattr(self.product, name))
        return Strips("deep" if deep else "across", lines, config.KWG, self.dtype.itemsize, 1, sharers)

    def _splitting(
        self, factor: Layout, covered: int, config: HopperConfig, arena: Arena
    ) -> tuple[Step, Layout, Layout | None]:
        """The step, the planes that it fills, and the ranges of the lines that the tiles have `covered`."""
        arithmetic, factor = self.arithmetic(config), without_repeats(factor)
        *batch, depth, extent = factor.shape
        lines, steps = round_up(extent * self.parts, planes.LINES), ceil_div(depth, config.KWG)
        packed = arena.take(arithmetic.element, (*batch, steps, config.PLANES, lines, config.KWG))
        threads, reach, along, ranges = 4 * WARP, 4 * planes.DEPTH, lines // planes.LINES, None
        if config.PLANES == 2:  # a group must see the whole of its lines
            threads, reach, along = 16 * WARP, steps * config.KWG, ceil_div(covered, planes.LINES)
            ranges = arena.take(float32, (*batch, along * planes.LINES, planes.RANGE))
        rows, down = as_stored(factor), ceil_div(steps * config.KWG, reach)
        width = ALIGNMENT // factor.dtype.itemsize if row_alignment(rows) == ALIGNMENT else 1
        view = View.of("source", rows, width, constant=True)
        blocks = planes.Blocks(
            Grid.of("batch", batch),
            Divisor.of("along", along),
            Divisor.of("down", down),
            Size("reach", reach),
            Size("lines", lines),
            Size("padded", steps * config.KWG),
        )
        arguments = (
            planes.Source(view, is_deep(factor), Size("extent", extent), Size("k", depth)),
            View.of("planes", packed, baked=[config.KWG]),
            ranges and View.of("ranges", ranges),
            blocks,
            arithmetic,
            config.KWG,
        )
        return Step(planes.split_planes, arguments, prod(batch) * along * down, threads), packed, ranges

    def _must_pack(self, name: str, config: HopperConfig) -> bool:
        """TF32 is read only along K, and of three planes only B's can be made in registers."""
        factor: Layout = getattr(self.product, name)
        rows, single = as_stored(factor), {1: is_deep(factor), 2: False, 3: name == "b"}[config.PLANES]
        return (
            factor.dtype != self.dtype
            or factor.neg
            or not (self.dtype in HALVES or (self.dtype == float32 and single))
            or row_alignment(rows) != ALIGNMENT
            or any(stride < 0 for count, stride in rows.axes if count > 1)
            or (rows.shape[-2] > 1 and rows.strides[-2] == 0)
            or _as_three_axes(rows)[0].shape[0] > _LARGEST_COORDINATE
        )

    def _threads(self, config: HopperConfig) -> int:
        return WARPGROUP * (config.NWG * self.parts // ROWS + 1)

    def _room_bytes(self, config: HopperConfig) -> int:
        return room_bytes(WARPGROUP // WARP, self.product.precision, self._retry(config))

    def _retry(self, config: HopperConfig) -> GemmConfig | None:
        shape = config.MWG, ROWS // self.parts, 2, 2
        return retry_config(*shape, self.product.precision) if config.PLANES > 1 else None


class TurnedHopper(Hopper):
    """It computes the transposed product, so that a large A takes B's place and a short N takes M's."""

    number = 3

    def __init__(self, product: Product, limits: Limits) -> None:
        super().__init__(product.turned(), limits)


def _as_three_axes(rows: Layout) -> tuple[Layout, list[int]]:
    """With one axis for all before the last two, and how far along it a step on each of those goes."""
    aligned = ALIGNMENT // rows.dtype.itemsize
    *outer, (count, pitch), (run, _) = [(count, stride * (count > 1)) for count, stride in rows.axes]
    unit = gcd(*(stride for _, stride in outer)) or aligned
    extent = 1 + sum((each - 1) * stride for each, stride in outer) // unit
    layout = rows.with_axes([(extent, unit), (count, pitch or aligned), (run, 1)])
    return layout, [stride // unit for _, stride in outer]
