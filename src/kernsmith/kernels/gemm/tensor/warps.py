"""The mma.sync engine's constraints, defaults and steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from ....codegen import Size, Step
from ....codegen.ptx import WARP
from ....core.dtypes import HALVES, float64, real_part
from ....core.integers import ceil_div
from ....core.layout import ALIGNMENT, Layout
from ...family import FLAG, Arena, Problem, Setting, Settings
from ...views import View
from ..portable.config import GemmConfig
from ..product import as_stored, is_deep, row_alignment
from . import model
from .arithmetic import OCTET
from .config import WarpConfig
from .engine import TensorEngine
from .finish import retry_config, room_bytes
from .stages import Operand, stage_shape
from .warp_kernel import gemm_warps

_WARPS = (1, 2, 4, 8)
_MOST_SUM_REGISTERS = 160


class Warps(TensorEngine[WarpConfig]):
    number = 1
    scales = False

    def tiles(self, given: Settings) -> Iterator[WarpConfig]:
        planes = self.planes[0]
        for m, n, depth, warps_m, warps_n in model.warp_tiles(real_part(self.dtype), planes):
            m, n = max(m // self.parts, OCTET * warps_m), n // self.parts
            yield WarpConfig(self.number, m, n, depth, PLANES=planes, MWARPS=warps_m, NWARPS=warps_n)

    def suited(self, shape: WarpConfig) -> WarpConfig:
        shape.require_within(_WARPS, "MWARPS", "NWARPS")
        a, b = self.product.a, self.product.b
        room = self.limits.shared_bytes // self.residents(shape) - 1024 * (self.limits.backend == "cuda")
        waits = any(self.copy_bytes(each) < 4 for each in (a, b))
        most = 2 if waits else min(4, 1 + ceil_div(self.product.sizes.k, shape.KWG))
        stages = max(2, min(most, room // self._stage_bytes(shape)))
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

    def duration(self, config: WarpConfig) -> float:
        return model.warp_microseconds(self, config)

    def slots(self, config: WarpConfig) -> int:
        fitting = max(1, self.limits.shared_bytes // (self.shared_bytes(config) + 1024))
        return self.limits.compute_units * min(fitting, self.residents(config))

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
        residents = self.slots(config) // self.limits.compute_units * (self.limits.backend == "cuda")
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
