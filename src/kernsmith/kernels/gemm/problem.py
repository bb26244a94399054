"""A matrix product as a problem: its normal form, and the steps that it takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod
from typing import Any

from ...codegen import Divisor, Number, Scalar, Size, Step
from ...core.dtypes import DType, HostArray, arithmetic, at_precision, float32, is_complex, promote
from ...core.errors import ConfigError
from ...core.integers import ceil_div, round_up
from ...core.layout import ALIGNMENT, Layout, coalesce
from ...core.limits import BOUNDLESS, Limits
from ..copy import Copy
from ..family import FLAG, VECTOR_WIDTHS, Arena, Judge, Key, Problem, Setting, Settings, ragged
from ..views import Grid, View, vector_width
from . import defaults
from .config import GemmConfig, Side
from .kernels import Tiling, add_parts, gemm
from .operands import Factor, Output
from .reference import judge_product

_CLBLAST_FIXED = {"GEMMK": 0, "KREG": 1}
"""CLBlast's results name these too. With these values they describe this kernel."""
_SHAPE = ("MWG", "NWG", "KWG", "MDIMC", "NDIMC")
"""The parameters from which good values of the rest follow."""
_FOR_ONE_SHAPE = ("SPLIT", "PACKA", "PACKB")


@dataclass(frozen=True)
class Gemm(Problem[GemmConfig]):
    """target[..., n, m] = sum over k of a[..., k, m] * b[..., k, n], where m is the target's faster axis."""

    a: Layout
    b: Layout
    target: Layout
    scaled: bool
    """Whether the call's scalars are alpha and beta. Without, they are 1 and 0."""

    family = "gemm"
    version = 1

    @staticmethod
    def of(left: Layout, right: Layout, target: Layout, scaled: bool = False) -> "Gemm":
        """target = left @ right, where all three have the same batch axes."""
        a, b, target = coalesce([right, left.move_last(-2), target], keep=2)
        (n, n_stride), (m, m_stride) = target.axes[-2:]
        if n > 1 and (m == 1 or abs(n_stride) < abs(m_stride)):
            a, b, target = b, a, target.move_last(-2)
        # Many matrices times one matrix are one taller matrix times it.
        while target.ndim > 2 and a.strides[-3] == 0:
            (count, b_step), depth, (n, b_stride) = b.axes[-3:]
            (_, step), (_, stride), across = target.axes[-3:]
            if n > 1 and (b_step, step) != (n * b_stride, n * stride):
                break
            a = a.with_axes(a.axes[:-3] + a.axes[-2:])
            b = b.with_axes([*b.axes[:-3], depth, (count * n, b_stride if n > 1 else b_step)])
            target = target.with_axes([*target.axes[:-3], (count * n, stride if n > 1 else step), across])
        return Gemm(a, b, target, scaled)

    @property
    def sizes(self) -> defaults.Sizes:
        *batch, n, m = self.target.shape
        return defaults.Sizes(m, n, self.a.shape[-2], prod(batch))

    @property
    def precision(self) -> DType:
        """The type of the result before it is stored."""
        return arithmetic(promote(self.a.dtype, self.b.dtype, self.target.dtype))

    @cached_property
    def key(self) -> Key:
        operands = (self.a, self.b, self.target)
        types = [each.dtype.name for each in operands]
        uneven = any(size % 4 for size in self.sizes[:3]) or any(
            each.alignment < ALIGNMENT for each in operands
        )
        layout = (
            " ".join("deep" if _is_deep(each) else "across" for each in operands[:2]) + " ragged" * uneven
        )
        return Key(
            self.family,
            types[0] if len(set(types)) == 1 else " ".join(types),
            "highest",
            layout,
            tuple(self.sizes),
        )

    @property
    def scalar_count(self) -> int:
        return 2 * self.scaled

    @property
    def flops(self) -> float:
        return 2.0 * prod(self.sizes) * prod(1 + is_complex(each.dtype) for each in (self.a, self.b))

    @property
    def traffic(self) -> int:
        return self.a.distinct().nbytes + self.b.distinct().nbytes + self.target.nbytes

    @property
    def _itemsizes(self) -> tuple[int, int]:
        return self.a.dtype.itemsize, self.b.dtype.itemsize

    def propose(self, limits: Limits, given: Settings) -> GemmConfig:
        if given.get("GEMMK", 0) != 0:
            raise ConfigError("GEMMK=1 is CLBlast's second kernel, which kernsmith does not have")
        given = {name: value for name, value in given.items() if _CLBLAST_FIXED.get(name) != value}
        config = defaults.tile_for(self.sizes, self.precision, limits).updated(given)
        if given.keys() & _SHAPE:
            config.require_within(range(1, 1025), *_SHAPE)
            if limits.is_cpu and config.threads == 1:
                config = replace(config, VWM=gcd(config.MWG, limits.lanes(self.precision)))
            else:
                config = defaults.arranged(
                    defaults.Tile(config.MWG, config.NWG, config.KWG, config.MDIMC, config.NDIMC, 1),
                    self.precision,
                )
        config = config.updated({"SA": 1, "SB": 1} if given.get("DOUBLE") else {}).updated(given)
        plain = replace(config, DOUBLE=0)
        plain.constrain(self._itemsizes, limits)
        staged = config.SA and config.SB and 2 * plain.shared_bytes(self._itemsizes) <= limits.shared_bytes
        a, b = (
            defaults.packs(side, other, self._reads_well(layout, side, limits), self.sizes, limits)
            for layout, side, other in zip((self.a, self.b), config.sides, self.sizes[1::-1], strict=True)
        )
        split = defaults.split_for(self.sizes, config, self.precision, limits)
        suited = {"DOUBLE": int(staged and not limits.is_cpu), "SPLIT": split, "PACKA": a, "PACKB": b}
        return config.updated({**suited, **given})

    def constrain(self, config: GemmConfig, limits: Limits) -> None:
        config.constrain(self._itemsizes, limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        tiles = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96) if limits.is_cpu else (8, 16, 32, 64, 128, 256)
        threads = (1,) if limits.is_cpu else (2, 4, 8, 16, 32)
        widths = VECTOR_WIDTHS if limits.is_cpu else VECTOR_WIDTHS[:-1]
        staging = (0,) if limits.is_cpu else FLAG
        return {
            **dict.fromkeys(("MWG", "NWG"), tiles),
            "KWG": (8, 16, 32),
            "KWI": (1, 2, 4, 8, 16),
            **dict.fromkeys(("MDIMC", "NDIMC"), threads),
            **dict.fromkeys(("MDIMA", "NDIMB"), threads if limits.is_cpu else (*threads, 64)),
            **dict.fromkeys(("VWM", "VWN"), widths),
            **dict.fromkeys(("STRM", "STRN", "SA", "SB", "DOUBLE"), staging),
            "SPLIT": [
                split
                for split in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 512)
                if 32 * (split - 1) < self.sizes.k + 1
            ],
            **dict.fromkeys(("PACKA", "PACKB"), FLAG),
            "BAND": (1, 2, 4, 8, 16),
        }

    def lower(self, config: GemmConfig, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        m, n, depth, _ = self.sizes
        factors = []
        for name, layout, side in zip("ab", (self.a, self.b), config.sides, strict=True):
            panels = None
            if side.packed and depth:
                # A CPU is slow to convert, so it converts once, here.
                dtype = at_precision(layout.dtype, self.precision) if limits.is_cpu else layout.dtype
                panels, copies = _pack(layout, side.tile, dtype, arena)
                yield from copies
            factors.append(self._factor(name, layout, panels, side, config, limits))

        alpha, beta = self._scalars()

        def output(layout: Layout, most: int, *scalars: Number) -> Output:
            width = vector_width(layout, most, limits)
            return Output(
                View.of("c", layout, width if limits.is_cpu else gcd(m, width)), self.precision, *scalars
            )

        part = round_up(ceil_div(max(depth, 1), config.SPLIT), config.KWG)
        parts = max(1, ceil_div(depth, part))
        batch = self.target.shape[:-2]
        if parts == 1:
            sums, c = self.target, output(self.target, config.VWM, alpha, beta)
        else:
            sums = arena.take(promote(*(factor.dtype for factor in factors)), (*batch, parts, n, m))
            c = output(sums, config.VWM)
        down, across = ceil_div(m, config.MWG), ceil_div(n, config.NWG)
        band = min(config.BAND, down)
        tiling = Tiling(
            Grid.of("batch", sums.shape[:-2]),
            Divisor.of("tiles", down * across),
            Size("down", down),
            Size("band", band),
            Divisor.of("band_tiles", band * across),
            Size("k", depth),
            Size("part", part) if parts > 1 else None,
        )
        shape = replace(config, SPLIT=1, BAND=1)  # the source depends on neither
        groups = prod(batch) * parts * down * across
        residents = defaults.residents(config, self.precision, limits)
        yield Step(gemm, (*factors, c, alpha, tiling, shape), groups, config.threads, residents)
        if parts > 1:
            threads = min(128, limits.max_threads)
            elements = Grid.of("elements", self.target.shape)
            arguments = (
                View.of("partial", sums),
                output(self.target, 1, alpha, beta),
                elements,
                Size("parts", parts),
            )
            yield Step(add_parts, arguments, ceil_div(self.target.size, threads), threads)

    def relatives(self) -> Iterator["Gemm"]:
        sizes = (*self.target.shape, self.sizes.k)
        for *batch, n, m, k in ([*[2] * (len(sizes) - 3), 7, 11, 15], list(map(ragged, sizes))):
            a, b = self.a.cropped([*batch, k, m]), self.b.cropped([*batch, k, n])
            yield Gemm(a, b, self.target.cropped([*batch, n, m]), scaled=True)

    @classmethod
    def vet(cls, settings: Settings) -> None:
        matrix = Layout.contiguous(float32, (2, 2))
        Gemm(matrix, matrix, matrix, False).configure(BOUNDLESS, settings)

    def welcome(self, tuned: Key, seconds: float | None, limits: Limits) -> None:
        # The register tile does about one vector FMA a cycle on each core. CLBlast's kernel reaches a tenth.
        expected = (
            2e9
            * limits.compute_units
            * limits.lanes(self.precision)
            / (4 if is_complex(self.precision) else 1)
        )
        if limits.is_cpu and (seconds is None or prod(tuned.shape) / seconds < expected):
            raise ConfigError("on a CPU, kernsmith's register tile is faster")

    def adopt(self, settings: Settings, tuned: Key, limits: Limits) -> GemmConfig:
        if tuned.layout:  # an imported result has none, and is meant for all shapes
            self.require_near(tuned)
        if tuned.bucketed.shape != self.key.bucketed.shape:
            settings = {name: value for name, value in settings.items() if name not in _FOR_ONE_SHAPE}
        config = self.configure(limits, settings)
        if tuned.shape != self.sizes:
            here, there = (
                defaults.regret(sizes, config, self.precision, limits)
                for sizes in (self.sizes, defaults.Sizes(*tuned.shape))
            )
            if here > there * (1.08 if tuned.layout else 1.35):
                raise ConfigError("its tile does not suit this shape")
        return config

    def suggestions(self, limits: Limits) -> list[Settings]:
        return [
            dict(zip(_SHAPE, tile[:5], strict=True)) for tile in defaults.suggested(limits, self.precision)
        ]

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        alpha, beta = scalars or (1, 0)
        return judge_product(read(self.b).mT, read(self.a), self.target.dtype, alpha, beta, read(self.target))

    def _scalars(self) -> tuple[Number, Number]:
        if not self.scaled:
            return 1.0, 0.0
        return Scalar.of("alpha", self.precision, 0), Scalar.of("beta", self.precision, 1)

    def _reads_well(self, layout: Layout, side: Side, limits: Limits) -> bool:
        """Whether the kernel can read a factor where it lies about as fast as a packed one."""
        if limits.is_cpu:
            return layout.dtype == self.precision and side.width == 1 and _is_deep(layout)
        run = layout.move_last(-2) if _is_deep(layout) else layout
        most = max(1, ALIGNMENT // layout.dtype.itemsize)
        return gcd(run.shape[-1], vector_width(run, most, limits)) == most and (side.staged or run is layout)

    def _factor(
        self, name: str, layout: Layout, panels: Layout | None, side: Side, config: GemmConfig, limits: Limits
    ) -> Factor:
        depth, extent = layout.shape[-2:]
        dtype = at_precision(layout.dtype, self.precision)
        # Tiles are staged converted, and padded against bank conflicts, where shared memory has the room.
        sizes = [at_precision(each.dtype, self.precision).itemsize for each in (self.a, self.b)]
        roomy = config.shared_bytes((sizes[0], sizes[1]), ALIGNMENT) <= limits.shared_bytes
        common = Size("mn"[name == "b"], extent), side, dtype, dtype if roomy else layout.dtype
        if panels is not None:
            view = View.of(name, panels, side.width, constant=True)
            return Factor(
                replace(view, strides=(*view.strides[:-2], side.tile, 1)), "packed", *common, side.tile
            )
        if not _is_deep(layout):
            width = gcd(extent, vector_width(layout, side.width, limits))
            return Factor(View.of(name, layout, width, constant=True), "across", *common, side.tile)
        layout, share = layout.move_last(-2), side.tile * config.KWG // config.threads
        width = gcd(
            depth, config.KWG, share, vector_width(layout, max(1, ALIGNMENT // dtype.itemsize), limits)
        )
        pitch = side.tile + roomy * (ALIGNMENT // dtype.itemsize)
        return Factor(View.of(name, layout, width, constant=True), "deep", *common, pitch)


def _is_deep(layout: Layout) -> bool:
    """Whether k, the axis before the last, is the faster one."""
    (depth, depth_stride), (extent, stride) = layout.axes[-2:]
    return depth > 1 and (extent == 1 or 0 < abs(depth_stride) < abs(stride))


def _pack(layout: Layout, tile: int, dtype: DType, arena: Arena) -> tuple[Layout, list[Copy]]:
    """Panels (..., tile number, k, i) of a factor, and the copies that fill them. Broadcast axes stay so."""
    *batch, down, (extent, stride) = layout.axes
    batch = [(count if step else 1, step) for count, step in batch]
    whole, rest = divmod(extent, tile)
    panels = arena.take(dtype, (*(count for count, _ in batch), whole + (rest > 0), down[0], tile))
    copies = []
    for first, count, filled in ((0, whole, tile), (whole, 1, rest)):
        if count and filled:
            source = layout.with_axes([*batch, (count, tile * stride), down, (filled, stride)])
            source = replace(source, offset=layout.offset + first * tile * stride * layout.dtype.itemsize)
            target = panels.with_axes([*panels.axes[:-3], (count, panels.strides[-3]), *panels.axes[-2:]])
            target = replace(target, offset=panels.offset + first * panels.byte_strides[-3])
            copies.append(Copy.of(source, target))
    return panels.broadcast((*layout.shape[:-2], *panels.shape[-3:])), copies
