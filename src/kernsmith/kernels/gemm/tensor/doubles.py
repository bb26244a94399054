"""The constraints, defaults and steps of Hopper's engine for double precision."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from ....codegen import Step
from ....codegen.ptx import WARP
from ....core.dtypes import float64, real_part
from ...family import Arena, Problem, Setting
from ...occupancy import RESERVED_BYTES
from .. import model
from .arithmetic import OCTET
from .config import MOST_SUM_REGISTERS, WARP_COUNTS, ArrangedConfig
from .doubles_kernel import Source, gemm_doubles
from .engine import TensorEngine
from .feeds import Feed, Strips
from .finish import room_bytes
from .producer import WARPGROUP
from .ring import BARRIER_BYTES, ring_bytes

_TILES = {
    (2, 4): ((128, 128), (160, 128), (96, 192), (96, 128), (64, 128), (64, 64)),
    (4, 2): ((128, 96), (128, 64)),
    (2, 2): ((64, 64),),
    (1, 8): ((32, 128), (16, 128)),
    (8, 1): ((128, 32), (128, 16)),
}
_COMPLEX_TILES = {
    (2, 4): ((64, 128), (80, 96), (64, 96), (64, 64), (32, 64)),
    (4, 2): ((128, 64), (96, 80), (96, 64), (96, 48), (64, 32)),
    (2, 2): ((64, 64), (64, 32)),
    (1, 8): ((16, 64),),
    (8, 1): ((64, 16),),
}
"""MWG and NWG, by MWARPS and NWARPS."""


class Doubles(TensorEngine[ArrangedConfig]):
    number = 5
    soonest = 7
    scales = False

    @property
    def unmet(self) -> str:
        return self.unfed or "double precision" * (real_part(self.dtype) != float64) or super().unmet

    @property
    def is_brief(self) -> bool:
        """For longer where the target may be read, since the largest tiles cannot read it ahead."""
        return self.product.sizes.k < (128 if self.product.weights[1] == "0" else 512)

    def tiles(self) -> Iterator[ArrangedConfig]:
        for (across, down), tiles in (_TILES if self.parts == 1 else _COMPLEX_TILES).items():
            for (m, n), k in product(tiles, {16, 32 // self.parts}):
                shape = ArrangedConfig(self.number, m, n, k, MWARPS=across, NWARPS=down)
                if self.suited(shape).STAGES > 2 and not (self.is_brief and m * n * self.parts > 128 * 96):
                    yield shape

    def suited(self, shape: ArrangedConfig) -> ArrangedConfig:
        self._constrain_tile(shape)
        a, b = (int(self.must_pack(name, shape) or shape.packs(name)) for name in "ab")
        room = (self.limits.shared_bytes + RESERVED_BYTES) // _residents(shape) - RESERVED_BYTES
        spare = room - self._shared_bytes(replace(shape, STAGES=0))
        return replace(
            shape,
            PACKA=a,
            PACKB=b,
            STAGES=max(2, min(12, spare // (self._stage_bytes(shape) + BARRIER_BYTES))),
        )

    def must_pack(self, name: str, config: ArrangedConfig) -> bool:
        return not self.traits[name == "b"].mappable

    def constrain(self, config: ArrangedConfig) -> None:
        self._constrain_tile(config)
        super().constrain(config)
        config.require_fit(_threads(config), self._shared_bytes(config), self.limits)

    def _constrain_tile(self, config: ArrangedConfig) -> None:
        config.require_within(WARP_COUNTS, "MWARPS", "NWARPS")
        config.require_within(range(1, 257), "MWG", "NWG")
        config.require_within((8, 16, 32)[2 - self.parts :], "KWG")
        warps, unit = config.MWARPS * config.NWARPS, 2 * OCTET // self.parts
        config.require(warps in (4, 8), "MWARPS * NWARPS is 4 or 8")
        config.require(config.MWG % (unit * config.MWARPS) == 0, f"{unit} * MWARPS divides MWG")
        config.require(config.NWG % (unit * config.NWARPS) == 0, f"{unit} * NWARPS divides NWG")
        config.require(
            16 <= self._sum_registers(config) <= MOST_SUM_REGISTERS,
            f"a thread's sums fill 16 to {MOST_SUM_REGISTERS} registers",
        )

    def space(self) -> Mapping[str, Sequence[Setting]]:
        return {
            **dict.fromkeys(("MWG", "NWG"), (16, 32, 48, 64, 80, 96, 128, 160, 192)),
            "KWG": (8, 16, 32),
            **dict.fromkeys(("MWARPS", "NWARPS"), WARP_COUNTS),
            **super().space(),
        }

    def duration(self, config: ArrangedConfig) -> float:
        """Its few, resident groups keep too little under way where a tile has hardly any sum or neighbour."""
        m, n, k, _ = self.product.sizes
        return super().duration(config) * (1.3 if k < 16 or max(m, n, k) <= 64 else 1)

    def effort(self, config: ArrangedConfig) -> model.Effort:
        m, n, k = config.MWG, config.NWG, config.KWG
        return model.Effort(
            model.COSTS["fed double"],
            m=m,
            n=n,
            k=k,
            warps=config.MWARPS * config.NWARPS,
            residents=_residents(config),
            stages=config.STAGES,
            products=self.count_products(config)
            * (1 + 2 / (k * self.parts**2)),  # each step starts with a wait
            operands=(m * config.NWARPS + n * config.MWARPS) * k * self.parts,
            copies=sum(self._strips(name, config).count for name in "ab"),
            line_bytes=(k * self.dtype.itemsize,) * 2,
            width=self.store_width,
            packing=(2 * config.PACKA, 2 * config.PACKB),
        )

    def lower(self, config: ArrangedConfig, arena: Arena) -> Iterator[Step | Problem[Any]]:
        sources = []
        for name in "ab":
            factor, strips = getattr(self.product, name), self._strips(name, config)
            if config.packs(name):
                factor, copy = self.packed(factor, arena)
                yield copy
            rows = factor if strips.across else factor.move_last(-2)
            sources.append(Source(Feed.of(name, rows, strips, factor.ndim - 2), self.dtype, factor.conj))
        turn = self.limits.compute_units * _residents(config)
        work = self.divide(config, config.NWG, arena, turn)
        schedule = work.schedule(turn)
        arguments = (
            *sources,
            replace(self.finish(work, None), crossed=False, reads_ahead=self._sum_registers(config) < 128),
            schedule,
            replace(config, SPLIT=1, BAND=1),  # the source depends on neither
            self._room_bytes(config),
            _residents(config),
        )
        yield Step(gemm_doubles, arguments, schedule.turn.value, _threads(config), _residents(config))
        yield from work.closing

    def _strips(self, name: str, config: ArrangedConfig) -> Strips:
        lines, deep = config.MWG if name == "a" else config.NWG, self.traits[name == "b"].deep
        return Strips("deep" if deep else "across", lines, config.KWG, self.dtype.itemsize, 1, 1)

    def _sum_registers(self, config: ArrangedConfig) -> int:
        return config.MWG * config.NWG * self.dtype.itemsize // (4 * WARP * config.MWARPS * config.NWARPS)

    def _stage_bytes(self, config: ArrangedConfig) -> int:
        return (config.MWG + config.NWG) * config.KWG * self.dtype.itemsize

    def _room_bytes(self, config: ArrangedConfig) -> int:
        return room_bytes(config.MWARPS * config.NWARPS, self.dtype, None)

    def _shared_bytes(self, config: ArrangedConfig) -> int:
        return ring_bytes(config.STAGES, self._stage_bytes(config)) + self._room_bytes(config)


def _threads(config: ArrangedConfig) -> int:
    return WARP * config.MWARPS * config.NWARPS + WARPGROUP


def _residents(config: ArrangedConfig) -> int:
    return 8 // (config.MWARPS * config.NWARPS)
