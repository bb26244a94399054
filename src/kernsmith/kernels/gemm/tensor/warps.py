"""The mma.sync engine's constraints, defaults and steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from ....codegen import Size, Step
from ....codegen.ptx import WARP
from ....core.dtypes import float32, float64, real_part
from ....core.layout import ALIGNMENT
from ...family import FLAG, Arena, Problem, Setting
from ...occupancy import REGISTERS, RESERVED_BYTES, resident_warps
from ...views import View
from .. import model
from ..portable.config import GemmConfig
from ..product import is_deep
from .arithmetic import OCTET
from .config import MOST_SUM_REGISTERS, WARP_COUNTS, WarpConfig
from .engine import TensorEngine
from .finish import retry_config, room_bytes
from .stages import Operand, stage_shape
from .warp_kernel import gemm_warps

_TILES = (
    (128, 128, 128, 2, 4),
    (128, 64, 128, 2, 2),
    (64, 128, 128, 2, 4),
    (64, 64, 128, 2, 2),
    (64, 64, 128, 2, 4),
    (64, 64, 64, 2, 2),
    (48, 48, 64, 2, 1),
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
    soonest = 5.5
    scales = stays = False

    def tiles(self) -> Iterator[WarpConfig]:
        parts, is_double = self.parts, real_part(self.dtype) == float64
        for across, down, nbytes, *warps in _TILES:
            m, n = max(across // parts, OCTET * warps[0]), down // parts
            if is_double and m * n * parts**2 == 128 * prod(warps):
                warps[warps[1] > 1] //= 2
            if prod(warps) == 1:  # it would keep too few loads under way
                continue
            depth = nbytes * parts // self.dtype.itemsize
            depths = (depth, depth // 2) if self.limits.shared_bytes < 64 << 10 else (depth,)
            for k, stages in product(depths, (2,) if self._waits else (2, 3, 4)):
                shape = WarpConfig(self.number, m, n, k, stages, self.planes[0])
                shape = replace(shape, MWARPS=warps[0], NWARPS=warps[1], DOUBLE=int(is_double))
                # Doubles often take fewer registers than estimated, and then one more group crowds in.
                if stages == 2 or not (is_double and self._is_crowded(shape, spare=1)):
                    yield shape

    def suited(self, shape: WarpConfig) -> WarpConfig:
        a, b = (each.foreign for each in self.traits)
        return replace(shape, PACKA=int(a), PACKB=int(b)) if a or b else shape

    def must_pack(self, name: str, config: WarpConfig) -> bool:
        return self.traits[name == "b"].foreign

    def constrain(self, config: WarpConfig) -> None:
        super().constrain(config)
        config.require_within(WARP_COUNTS, "MWARPS", "NWARPS")
        config.require_within(FLAG, "DOUBLE")
        config.require_within(range(1, 513), "MWG", "NWG", "KWG")
        rows, depth = 2 * OCTET // self.parts, self.arithmetic(config).depth
        config.require(config.MWG % (OCTET * config.MWARPS) == 0, f"{OCTET} * MWARPS divides MWG")
        config.require(config.NWG % (rows * config.NWARPS) == 0, f"{rows} * NWARPS divides NWG")
        config.require(config.KWG % depth == 0, f"{depth} divides KWG")
        most = min(MOST_SUM_REGISTERS, REGISTERS // 2 // _threads(config))
        config.require(self._sum_registers(config) <= most, f"a thread's sums fill at most {most} registers")
        # With one block, ptxas 13 lets a step's first instruction read sums that the last has yet to write.
        blocks = config.MWG * config.NWG * self.parts**2 // (4 * _threads(config))
        config.require(
            blocks > 1 or real_part(self.dtype) != float64, "in float64, a warp has more than 128 real sums"
        )
        moved = (config.MWG + config.NWG) * config.KWG
        config.require(moved <= 128 * _threads(config), "a thread stages at most 128 elements at a step")
        config.require_fit(_threads(config), self.shared_bytes(config), self.limits)

    def space(self) -> Mapping[str, Sequence[Setting]]:
        return {
            **dict.fromkeys(("MWG", "NWG"), (8, 16, 32, 48, 64, 96, 128, 256)),
            "KWG": (8, 16, 32, 64, 128),
            **dict.fromkeys(("MWARPS", "NWARPS"), WARP_COUNTS),
            "DOUBLE": FLAG,
            **super().space(),
        }

    def effort(self, config: WarpConfig) -> model.Effort:
        m, n, k, nbytes = config.MWG, config.NWG, config.KWG, config.KWG * self.dtype.itemsize
        rounds = real_part(self.dtype) == float32 and config.PLANES == 1
        copies = (m / self._copy_bytes[0] + n / self._copy_bytes[1]) * nbytes
        return model.Effort(
            self._costs(config),
            m=m,
            n=n,
            k=k,
            warps=config.MWARPS * config.NWARPS,
            residents=self._fitting(config),
            stages=config.STAGES,
            products=self.count_products(config),
            operands=(m * config.NWARPS + n * config.MWARPS) * k * self.parts * (3 if rounds else 1),
            copies=copies * (1 + self._is_crowded(config)),
            line_bytes=(nbytes, nbytes),
            width=self.store_width,
            packing=(2 * config.PACKA, 2 * config.PACKB),
        )

    def _costs(self, config: WarpConfig) -> model.Costs:
        if real_part(self.dtype) == float64:
            return model.COSTS["mma double"]
        if config.PLANES > 1:
            return model.COSTS["mma split"]
        return model.COSTS["mma odd halves" if self._waits else "mma half"]

    @cached_property
    def _copy_bytes(self) -> list[int]:
        """Of A and of B, at a time."""
        alignments = (ALIGNMENT if each.foreign else each.alignment for each in self.traits)
        return [each if each == ALIGNMENT else max(min(each, 4), self.dtype.itemsize) for each in alignments]

    @property
    def _waits(self) -> bool:
        """Whether some loads pass through registers."""
        return min(self._copy_bytes) < 4

    def _is_crowded(self, config: WarpConfig, spare: int = 0) -> bool:
        """Narrow copies pass through the cache that shared memory leaves over."""
        nbytes = self.shared_bytes(config)
        most = min(self._unit_bytes // (nbytes + RESERVED_BYTES), self._by_registers(config) + spare)
        return min(self._copy_bytes) < ALIGNMENT and most * nbytes > 190 << 10

    def _fitting(self, config: WarpConfig) -> int:
        """Groups on a compute unit."""
        by_memory = self._unit_bytes // (self.shared_bytes(config) + RESERVED_BYTES)
        return max(1, min(by_memory, self._by_registers(config)))

    @cached_property
    def _unit_bytes(self) -> int:
        """A compute unit's shared memory."""
        return 1024 * {80: 164, 87: 164, 90: 228, 100: 228}.get(self.limits.capability, 100)

    def _by_registers(self, config: WarpConfig) -> int:
        """As many groups as leave each thread the registers for its sums and what feeds them."""
        lines = (config.MWG // config.MWARPS + config.NWG // config.NWARPS) * self.parts
        words = 4 if real_part(self.dtype) == float64 else 2 * config.PLANES + 2 * (config.PLANES > 1)
        waiting = sum(
            tile * config.KWG // _threads(config)
            for tile, nbytes in zip((config.MWG, config.NWG), self._copy_bytes, strict=True)
            if nbytes < 4
        )
        registers = (
            self._sum_registers(config) + lines // OCTET * words * (1 + config.DOUBLE) + 2 * waiting + 48
        )
        return max(1, min(16, resident_warps(registers) * WARP // _threads(config)))

    def shared_bytes(self, config: WarpConfig) -> int:
        finishing = room_bytes(config.MWARPS * config.NWARPS, self.product.precision, self._retry(config))
        return max(config.STAGES * self._stage_bytes(config), finishing)

    def lower(self, config: WarpConfig, arena: Arena) -> Iterator[Step | Problem[Any]]:
        operands = []
        for name, factor, tile, packs in (
            ("a", self.product.a, config.MWG, config.PACKA),
            ("b", self.product.b, config.NWG, config.PACKB),
        ):
            deep = is_deep(factor)
            if packs:
                factor, copy = self.packed(factor, arena)
                yield copy
            width = (ALIGNMENT if packs else self._copy_bytes[name == "b"]) // self.dtype.itemsize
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

    def _stage_bytes(self, config: WarpConfig) -> int:
        return self.dtype.itemsize * sum(
            prod(stage_shape(self.dtype, traits.deep, tile, config.KWG))
            for traits, tile in zip(self.traits, (config.MWG, config.NWG), strict=True)
        )

    def _sum_registers(self, config: WarpConfig) -> int:
        return config.MWG * config.NWG * self.parts * self.product.precision.itemsize // 4 // _threads(config)

    def _retry(self, config: WarpConfig) -> GemmConfig | None:
        shape = config.MWG, config.NWG, config.MWARPS, config.NWARPS
        return retry_config(*shape, self.product.precision) if config.PLANES > 1 else None


def _threads(config: WarpConfig) -> int:
    return WARP * config.MWARPS * config.NWARPS
