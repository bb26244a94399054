"""The wgmma engine's constraints, defaults and steps."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from ....codegen import Divisor, Size, Step
from ....codegen.ptx import WARP
from ....core.dtypes import HALVES, float32, float64, real_part
from ....core.integers import ceil_div, round_up
from ....core.layout import ALIGNMENT, Layout
from ....core.limits import Limits
from ...family import Arena, Problem, Setting
from ...views import Grid, View
from .. import model
from ..portable.config import GemmConfig
from ..product import Product, as_stored, is_deep, row_alignment, without_repeats
from . import planes
from .arithmetic import Arithmetic
from .config import HopperConfig
from .engine import TensorEngine
from .feeds import Feed, Strips
from .finish import retry_config, room_bytes
from .hopper_kernel import ROWS, gemm_hopper
from .producer import WARPGROUP
from .ring import BARRIER_BYTES, ring_bytes


class Hopper(TensorEngine[HopperConfig]):
    number = 2
    soonest = 7
    scales = True

    @property
    def unmet(self) -> str:
        return self.unfed or "single or half precision" * (real_part(self.dtype) == float64) or super().unmet

    def tiles(self) -> Iterator[HopperConfig]:
        for count in self.planes:
            arithmetic = self.arithmetic(HopperConfig(self.number, 0, 0, 0, PLANES=count))
            deepest = 128 // arithmetic.element.itemsize
            # Three planes of a wide tile leave no room for the deeper step.
            depths = (deepest, 32) if count == 3 else (deepest,)
            for across in range(32, _widest(arithmetic) + 1, 16 * self.parts):
                for down, cluster in ((ROWS, 1), (2 * ROWS, 1), (2 * ROWS, 2)):
                    # Tiles that start within lines of the cache are too slow to load singly.
                    straddles = across > 128 and across % 64 and count == 1
                    worthwhile = across >= 128 if cluster > 1 else not straddles
                    if (across in (32, 64, 128) or down > ROWS) and worthwhile:
                        for depth in depths:
                            tile = across // self.parts, down // self.parts, depth
                            yield HopperConfig(self.number, *tile, PLANES=count, CLUSTER=cluster)

    def suited(self, shape: HopperConfig) -> HopperConfig:
        self._constrain_tile(shape)
        a, b = (int(self.must_pack(name, shape) or shape.packs(name)) for name in "ab")
        shape = replace(shape, PACKA=a, PACKB=b)
        spare = self.limits.shared_bytes - self.shared_bytes(replace(shape, STAGES=0))
        return replace(shape, STAGES=max(2, min(8, spare // (self.stage_bytes(shape) + BARRIER_BYTES))))

    def constrain(self, config: HopperConfig) -> None:
        self._constrain_tile(config)
        super().constrain(config)
        splitting = config.PLANES == 3 and not config.PACKB
        held = config.MWG + 3 * config.KWG // 4 * splitting
        config.require(
            not splitting or held <= 216, "a thread's sums and its share of B fill at most 216 registers"
        )
        config.require_fit(self._threads(config), self.shared_bytes(config), self.limits)

    def _constrain_tile(self, config: HopperConfig) -> None:
        config.require_within(self.planes, "PLANES")
        arithmetic, rows = self.arithmetic(config), ROWS // self.parts
        config.require_within((rows, 2 * rows), "NWG")
        config.require_within([nbytes // arithmetic.element.itemsize for nbytes in (64, 128)], "KWG")
        config.require_within((1, 2), "CLUSTER")
        most = _widest(arithmetic) // self.parts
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
        a, b = (self._strips(name, config) for name in "ab")
        products, rows = self.count_products(config), config.NWG * config.CLUSTER
        growth = [1.5 if config.PLANES == 3 and packs else 1 for packs in (config.PACKA, config.PACKB)]
        reads = 1.7 if config.PLANES == 2 else 1  # the second time, some are in the cache
        return model.Effort(
            model.COSTS["wgmma split" if config.PLANES > 1 else "wgmma half"],
            m=config.MWG,
            n=rows,
            k=config.KWG,
            warps=b.lines // ROWS,
            residents=1,
            stages=config.STAGES,
            products=products,
            operands=products / a.lines * (b.planes == config.PLANES),
            copies=b.lines * b.depth * (b.planes < config.PLANES),
            line_bytes=(a.nbytes / a.sharers / config.MWG, b.nbytes / rows),
            width=self.store_width,
            packing=(config.PACKA * (reads + growth[0]), config.PACKB * (reads + growth[1])),
            growth=(growth[0], growth[1]),
            cluster=config.CLUSTER,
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
        schedule = work.schedule(turn)
        arguments = (
            a,
            b,
            self.finish(work, self._retry(config)),
            schedule,
            self.arithmetic(config),
            replace(config, SPLIT=1, BAND=1),  # the source depends on neither
            self._room_bytes(config),
        )
        groups = schedule.turn.value * config.CLUSTER
        yield Step(gemm_hopper, arguments, groups, self._threads(config), residents=1, cluster=config.CLUSTER)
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
        return Feed.of(name, rows, strips, len(batch), self.arithmetic(config).element == float32, ranges)

    def _strips(self, name: str, config: HopperConfig) -> Strips:
        lines, sharers = (config.MWG, config.CLUSTER) if name == "a" else (config.NWG, 1)
        if config.packs(name) and self.dtype not in HALVES:
            size = self.arithmetic(config).element.itemsize
            return Strips("planes", lines * self.parts, config.KWG, size, config.PLANES, sharers)
        deep = self.traits[name == "b"].deep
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

    def must_pack(self, name: str, config: HopperConfig) -> bool:
        """TF32 is read only along K, and of three planes only B's can be made in registers."""
        traits = self.traits[name == "b"]
        single = {1: traits.deep, 2: False, 3: name == "b"}[config.PLANES]
        return not (traits.mappable and (self.dtype in HALVES or (self.dtype == float32 and single)))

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


def _widest(arithmetic: Arithmetic) -> int:
    """Real lines of a tile along M. Sums that leave the tensor cores take a second set of registers."""
    return 192 if arithmetic.promotes else 256
