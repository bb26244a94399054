"""The portable engine's defaults, search space and steps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import gcd
from typing import Any

from ....codegen import Size, Step
from ....codegen.ptx import WARP
from ....core.dtypes import DType, at_precision, float64, is_complex, real_part
from ....core.errors import ConfigError
from ....core.integers import ceil_div
from ....core.layout import ALIGNMENT, Layout
from ....core.limits import Limits
from ...copy import Copy
from ...family import FLAG, VECTOR_WIDTHS, Arena, Problem, Setting, Settings
from ...views import View, vector_width
from .. import model
from ..engine import BANDS, Engine
from ..product import as_stored, is_deep, without_repeats
from ..tiling import Cut, divide
from . import defaults
from .config import GemmConfig, Side
from .kernel import gemm
from .operands import Factor

_CLBLAST_FIXED = {"GEMMK": 0, "KREG": 1}
"""CLBlast's results name these too. With these values they describe this kernel."""
_SHAPE = ("MWG", "NWG", "KWG", "MDIMC", "NDIMC")
"""The parameters from which good values of the rest follow."""


class Portable(Engine[GemmConfig]):
    number = 0

    @property
    def _itemsizes(self) -> tuple[int, int]:
        return self.product.a.dtype.itemsize, self.product.b.dtype.itemsize

    def propose(self, given: Settings) -> GemmConfig:
        product, limits, sizes, dtype = self.product, self.limits, self.product.sizes, self.product.precision
        if given.get("GEMMK", 0) != 0:
            raise ConfigError("GEMMK=1 is CLBlast's second kernel, which kernsmith does not have")
        given = {name: value for name, value in given.items() if _CLBLAST_FIXED.get(name) != value}
        width = gcd(sizes.m, vector_width(product.target, 4, limits))
        config = defaults.for_shallow(sizes, dtype, width, limits) or defaults.tile_for(sizes, dtype, limits)
        config = config.updated(given)
        if given.keys() & _SHAPE:
            config.require_within(range(1, 1025), *_SHAPE)
            if limits.is_cpu and config.threads == 1:
                config = replace(config, VWM=gcd(config.MWG, limits.lanes(dtype)))
            else:
                tile = defaults.Tile(config.MWG, config.NWG, config.KWG, config.MDIMC, config.NDIMC, 1)
                config = defaults.arranged(tile, dtype)
        config = config.updated({"SA": 1, "SB": 1} if given.get("DOUBLE") else {}).updated(given)
        plain = replace(config, DOUBLE=0)
        self.constrain(plain)
        staged = config.SA and config.SB and 2 * plain.shared_bytes(self._itemsizes) <= limits.shared_bytes
        a, b = (
            defaults.packs(other, self._reads_well(layout, side), sizes, limits)
            for layout, side, other in zip(
                (product.a, product.b), config.sides, (sizes.n, sizes.m), strict=True
            )
        )
        split = defaults.split_for(sizes, config, dtype, limits)
        suited = {"DOUBLE": int(staged and not limits.is_cpu), "SPLIT": split, "PACKA": a, "PACKB": b}
        return config.updated({**suited, **given})

    def constrain(self, config: GemmConfig) -> None:
        config.constrain(self._itemsizes, self.limits)

    def duration(self, config: GemmConfig) -> float:
        return float(model.microseconds(self.product, self.effort(config), config.SPLIT, self.limits))

    def effort(self, config: GemmConfig) -> model.Effort:
        product, (m, n, k) = self.product, (config.MWG, config.NWG, config.KWG)
        parts, copies = 1 + is_complex(product.precision), 0.0
        for factor, side in zip((product.a, product.b), config.sides, strict=True):
            in_vectors = side.packed or self._reads_well(factor, side)
            copies += side.tile * k * (factor.dtype.itemsize / ALIGNMENT if in_vectors else 1)
        return model.Effort(
            model.COSTS["fma double" if real_part(product.precision) == float64 else "fma"],
            m=m,
            n=n,
            k=k,
            warps=ceil_div(config.threads, WARP),
            residents=defaults.fitting(config, product.precision),
            stages=2,
            products=m * n * k * parts**2,
            operands=(m * config.NDIMC + n * config.MDIMC) * k * parts,
            copies=copies,
            line_bytes=(k * self._itemsizes[0], k * self._itemsizes[1]),
            width=config.VWM,
            packing=(2 * config.PACKA, 2 * config.PACKB),
        )

    def space(self) -> Mapping[str, Sequence[Setting]]:
        is_cpu = self.limits.is_cpu
        tiles = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96) if is_cpu else (8, 16, 32, 64, 128, 256)
        threads = (1,) if is_cpu else (2, 4, 8, 16, 32)
        return {
            **dict.fromkeys(("MWG", "NWG"), tiles),
            "KWG": (8, 16, 32),
            "KWI": (1, 2, 4, 8, 16),
            **dict.fromkeys(("MDIMC", "NDIMC"), threads),
            **dict.fromkeys(("MDIMA", "NDIMB"), threads if is_cpu else (*threads, 64)),
            **dict.fromkeys(("VWM", "VWN"), VECTOR_WIDTHS if is_cpu else VECTOR_WIDTHS[:-1]),
            **dict.fromkeys(("STRM", "STRN", "SA", "SB", "DOUBLE"), (0,) if is_cpu else FLAG),
            "SPLIT": self.splits(),
            **dict.fromkeys(("PACKA", "PACKB"), FLAG),
            "BAND": BANDS,
        }

    def suggestions(self) -> list[Settings]:
        tiles = defaults.suggested(self.limits, self.product.precision)
        return [dict(zip(_SHAPE, tile[:5], strict=True)) for tile in tiles]

    def lower(self, config: GemmConfig, arena: Arena, view: Any = None) -> Iterator[Step | Problem[Any]]:
        """With a `view`, A is read through that instead of from its layout."""
        product, limits, factors = self.product, self.limits, []
        for name, layout, side in zip("ab", (product.a, product.b), config.sides, strict=True):
            panels = None
            if side.packed and product.sizes.k:
                # A CPU is slow to convert, so it converts once, here.
                dtype = at_precision(layout.dtype, product.precision) if limits.is_cpu else layout.dtype
                panels, copies = _pack(layout, side.tile, dtype, arena)
                yield from copies
            factors.append(self.factor(name, config, panels))
        if view:
            factors[0] = replace(factors[0], view=view)
        cut = Cut(config.MWG, config.NWG, config.KWG, config.SPLIT, config.BAND, config.VWM)
        work = divide(product, cut, limits, arena)
        shape = replace(config, SPLIT=1, BAND=1)  # the source depends on neither
        residents = defaults.residents(config, product.precision, limits)
        yield Step(gemm, (*factors, work.output, work.tiling, shape), work.pieces, config.threads, residents)
        yield from work.closing

    def factor(self, name: str, config: GemmConfig, panels: Layout | None = None) -> Factor:
        """The one called "a" or "b", where it lies or in its packed panels."""
        product, limits = self.product, self.limits
        layout, side = getattr(product, name), config.sides[name == "b"]
        depth, extent = layout.shape[-2:]
        dtype = at_precision(layout.dtype, product.precision)
        # Tiles are staged converted, and padded against bank conflicts, where shared memory has the room.
        a, b = (at_precision(each.dtype, product.precision).itemsize for each in (product.a, product.b))
        roomy = config.shared_bytes((a, b), ALIGNMENT) <= limits.shared_bytes
        common = Size("mn"[name == "b"], extent), side, dtype, dtype if roomy else layout.dtype
        if panels is not None:
            view = View.of(name, panels, side.width, constant=True)
            return Factor(
                replace(view, strides=(*view.strides[:-2], side.tile, 1)), "packed", *common, side.tile
            )
        if not is_deep(layout):
            width = gcd(extent, vector_width(layout, side.width, limits))
            return Factor(View.of(name, layout, width, constant=True), "across", *common, side.tile)
        layout, share = layout.move_last(-2), side.tile * config.KWG // config.threads
        width = gcd(
            depth, config.KWG, share, vector_width(layout, max(1, ALIGNMENT // dtype.itemsize), limits)
        )
        pitch = side.tile + roomy * (ALIGNMENT // dtype.itemsize)
        return Factor(View.of(name, layout, width, constant=True), "deep", *common, pitch)

    def _reads_well(self, layout: Layout, side: Side) -> bool:
        """Whether the kernel can read a factor where it lies about as fast as a packed one."""
        if self.limits.is_cpu:
            return layout.dtype == self.product.precision and side.width == 1 and is_deep(layout)
        return _is_vectorised(as_stored(layout), self.limits) and (side.staged or not is_deep(layout))


def _is_vectorised(rows: Layout, limits: Limits) -> bool:
    most = max(1, ALIGNMENT // rows.dtype.itemsize)
    return gcd(rows.shape[-1], vector_width(rows, most, limits)) == most


def _pack(layout: Layout, tile: int, dtype: DType, arena: Arena) -> tuple[Layout, list[Copy]]:
    """Panels (..., tile number, k, i) of a factor, and the copies that fill them. Broadcast axes stay so."""
    *batch, down, (extent, stride) = without_repeats(layout).axes
    whole, rest = divmod(extent, tile)
    panels = arena.take(dtype, (*(count for count, _ in batch), whole + (rest > 0), down[0], tile))
    copies = []
    for first, count, filled in ((0, whole, tile), (whole, 1, rest)):
        if count and filled:
            source = layout.with_axes([*batch, (count, tile * stride), down, (filled, stride)])
            source = replace(source, offset=layout.offset + first * tile * stride * layout.dtype.itemsize)
            copies.append(Copy.of(source, panels.stretch(-3, first, first + count)))
    return panels.broadcast((*layout.shape[:-2], *panels.shape[-3:])), copies
