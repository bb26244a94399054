"""The mma.sync engine's constraints, defaults and steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from ....codegen import Size, Step
from ....codegen.ptx import WARP
from ....core.dtypes import HALVES, float32, float64, real_part
from ....core.integers import ceil_div
from ....core.layout import ALIGNMENT, Layout
from ...family import FLAG, Arena, Problem, Setting, Settings
from ...views import View
from .. import model
from ..portable.config import GemmConfig
from ..product import as_stored, is_deep, row_alignment
from .arithmetic import OCTET
from .config import WarpConfig
from .engine import TensorEngine
from .finish import retry_config, room_bytes
from .stages import Operand, stage_shape
from .warp_kernel import gemm_warps

_WARPS = (1, 2, 4, 8)
_MOST_SUM_REGISTERS = 160
_TILES = (
    (128, 128, 128, 2, 4),
    (128, 64, 128, 2, 2),
    (64, 128, 128, 2, 4),
    (64, 64, 128, 2, 2),
    (64, 32, 128, 2, 2),
    (32, 64, 128, 1, 4),
    (32, 32, 256, 2, 2),
    (64, 16, 128, 4, 1),
    (32, 16, 256, 4, 1),
    (8, 64, 128, 1, 4),
    (16, 16, 256, 2, 1),
)
"""Real lines along M and N, bytes of a real line along K, and warps along M and N."""


class Warps(TensorEngine[WarpConfig]):
    number = 1
    scales = False

    def tiles(self, given: Settings) -> Iterator[WarpConfig]:
        (m, n, _, _), parts, is_double = self.product.sizes, self.parts, real_part(self.dtype) == float64
        for across, down, nbytes, warps_m, warps_n in _TILES:
            tile = max(across // parts, OCTET * warps_m), down // parts, nbytes * parts // self.dtype.itemsize
            if given or (across <= max(32, 2 * m * parts) and down <= max(32, 2 * n * parts)):
                # A small local memory holds only shallower steps.
                for depth in dict.fromkeys((tile[2], tile[2] >> (self.limits.shared_bytes < 1 << 16))):
                    shape = WarpConfig(self.number, *tile[:2], depth, 2, self.planes[0])
                    shape = replace(shape, MWARPS=warps_m, NWARPS=warps_n, DOUBLE=int(is_double))
                    yield from (shape, replace(shape, STAGES=4))

    def suited(self, shape: WarpConfig) -> WarpConfig:
        shape.require_within(_WARPS, "MWARPS", "NWARPS")
        a, b = self.product.a, self.product.b
        room = min(self.limits.shared_bytes, self._unit_bytes // self.residents(shape) - 1024)
        most = 2 if self._waits else min(4, 1 + ceil_div(self.product.sizes.k, shape.KWG))
        stages = max(2, min(most, max(shape.STAGES, room // self._stage_bytes(shape))))
        return replace(shape, STAGES=stages, PACKA=int(self._must_pack(a)), PACKB=int(self._must_pack(b)))

    def constrain(self, config: WarpConfig) -> None:
        super().constrain(config)
        config.require_within(_WARPS, "MWARPS", "NWARPS")
        config.require_within(FLAG, "DOUBLE")
        config.require_within(range(1, 513), "MWG", "NWG", "KWG")
        rows, depth = 2 * OCTET // self.parts, self.arithmetic(config).depth
        config.require(config.MWG % (OCTET * config.MWARPS) == 0, f"{OCTET} * MWARPS divides MWG")
        config.require(config.NWG % (rows * config.NWARPS) == 0, f"{rows} * NWARPS divides NWG")
        config.require(config.KWG % depth == 0, f"{depth} divides KWG")
        most = min(_MOST_SUM_REGISTERS, 32768 // _threads(config))
        config.require(self._sum_registers(config) <= most, f"a thread's sums fill at most {most} registers")
        moved = (config.MWG + config.NWG) * config.KWG
        config.require(moved <= 128 * _threads(config), "a thread stages at most 128 elements at a step")
        for name, factor in (("PACKA", self.product.a), ("PACKB", self.product.b)):
            config.require(getattr(config, name) >= self._must_pack(factor), f"this operand needs {name}")
        config.require_fit(_threads(config), self.shared_bytes(config), self.limits)

    def space(self) -> Mapping[str, Sequence[Setting]]:
        return {
            **dict.fromkeys(("MWG", "NWG"), (8, 16, 32, 48, 64, 96, 128, 256)),
            "KWG": (8, 16, 32, 64, 128),
            **dict.fromkeys(("MWARPS", "NWARPS"), _WARPS),
            "DOUBLE": FLAG,
            **super().space(),
        }

    def effort(self, config: WarpConfig) -> model.Effort:
        product, (m, n, k) = self.product, (tile := (config.MWG, config.NWG, config.KWG))
        size, real = self.dtype.itemsize, real_part(self.dtype)
        factors, halves = {"a": product.a, "b": product.b}, "odd halves" if self._waits else "half"
        return model.Effort(
            "mma " + ("double" if real == float64 else "split" if config.PLANES > 1 else halves),
            tile,
            config.SPLIT,
            config.MWARPS * config.NWARPS,
            self._fitting(config),
            config.STAGES,
            self.count_products(config),
            (m * config.NWARPS + n * config.MWARPS)
            * k
            * self.parts
            * (3 if real == float32 and config.PLANES == 1 else 1),
            sum(
                lines * k * size / self.copy_bytes(each)
                for lines, each in zip(tile, factors.values(), strict=False)
            ),
            (min(m, product.sizes.m) + min(n, product.sizes.n)) * k * size,
            self.count_stores(m * n, config.SPLIT, max(1, ALIGNMENT // product.precision.itemsize)),
            tuple(2 * each.distinct().nbytes for name, each in factors.items() if config.packs(name)),
        )

    @property
    def _waits(self) -> bool:
        """Whether some loads pass through registers."""
        return any(self.copy_bytes(each) < 4 for each in (self.product.a, self.product.b))

    def _fitting(self, config: WarpConfig) -> int:
        """Groups on a compute unit."""
        return max(1, min(self._unit_bytes // (self.shared_bytes(config) + 1024), self.residents(config)))

    @property
    def _unit_bytes(self) -> int:
        """A compute unit's shared memory, of which the driver takes 1 KB for each group."""
        return 1024 * {80: 164, 87: 164, 90: 228, 100: 228}.get(self.limits.capability, 100)

    def residents(self, config: WarpConfig) -> int:
        """As many groups as leave each thread the registers for its sums and what feeds them."""
        lines = (config.MWG // config.MWARPS + config.NWG // config.NWARPS) * self.parts
        words = 4 if real_part(self.dtype) == float64 else 2 * config.PLANES + 2 * (config.PLANES > 1)
        waiting = sum(
            tile * config.KWG // _threads(config)
            for tile, factor in ((config.MWG, self.product.a), (config.NWG, self.product.b))
            if self.copy_bytes(factor) < 4
        )
        registers = (
            self._sum_registers(config) + lines // OCTET * words * (1 + config.DOUBLE) + 2 * waiting + 48
        )
        return max(1, min(16, 16384 // (WARP * registers) * 4 * WARP // _threads(config)))

    def copy_bytes(self, factor: Layout) -> int:
        """Moved at a time."""
        alignment = ALIGNMENT if self._must_pack(factor) else row_alignment(as_stored(factor))
        return alignment if alignment == ALIGNMENT else max(min(alignment, 4), self.dtype.itemsize)

    def shared_bytes(self, config: WarpConfig) -> int:
        finishing = room_bytes(config.MWARPS * config.NWARPS, self.product.precision, self._retry(config))
        return max(config.STAGES * self._stage_bytes(config), finishing)

    def lower(self, config: WarpConfig, arena: Arena) -> Iterator[Step | Problem[Any]]:
        product, operands = self.product, []
        for name, factor, tile, packs in (
            ("a", product.a, config.MWG, config.PACKA),
            ("b", product.b, config.NWG, config.PACKB),
        ):
            deep = is_deep(factor)
            if packs:
                factor, copy = self.packed(factor, arena)
                yield copy
            width = (ALIGNMENT if packs else self.copy_bytes(factor)) // self.dtype.itemsize
            rows = factor.move_last(-2) if deep else factor
            view, extent = View.of(f"{name}_tiles", rows, width, constant=True), factor.shape[-1]
            overhangs = rows.shape[-1] % width > 0
            operands.append(Operand(view, deep, Size(f"{name}_lines", extent), tile, overhangs))
        work = self.divide(config, config.NWG, arena)
        arguments = (
            *operands,
            self.finish(work, self._retry(config)),
            work.tiling,
            self.arithmetic(config),
            replace(config, SPLIT=1, BAND=1),  # the source depends on neither
            self.shared_bytes(config),
        )
        residents = self._fitting(config) * (self.limits.backend == "cuda")
        yield Step(gemm_warps, arguments, work.pieces, _threads(config), residents)
        yield from work.closing

    def _must_pack(self, factor: Layout) -> bool:
        is_signed = factor.neg and factor.dtype in HALVES
        return factor.dtype != self.dtype or factor.alignment < factor.dtype.itemsize or is_signed

    def _stage_bytes(self, config: WarpConfig) -> int:
        return self.dtype.itemsize * sum(
            prod(stage_shape(self.dtype, is_deep(factor), tile, config.KWG))
            for factor, tile in ((self.product.a, config.MWG), (self.product.b, config.NWG))
        )

    def _sum_registers(self, config: WarpConfig) -> int:
        return config.MWG * config.NWG * self.parts * self.product.precision.itemsize // 4 // _threads(config)

    def _retry(self, config: WarpConfig) -> GemmConfig | None:
        shape = config.MWG, config.NWG, config.MWARPS, config.NWARPS
        return retry_config(*shape, self.product.precision) if config.PLANES > 1 else None


def _threads(config: WarpConfig) -> int:
    return WARP * config.MWARPS * config.NWARPS
