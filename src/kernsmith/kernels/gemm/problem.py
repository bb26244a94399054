"""A matrix product as a problem: its normal form, and which engine computes it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from ...codegen import Step
from ...core.dtypes import HALVES, HostArray, float32, is_complex, promote, real_part
from ...core.errors import ConfigError
from ...core.layout import ALIGNMENT, Layout, coalesce_batch
from ...core.limits import BOUNDLESS, Limits
from ..family import Arena, Config, Judge, Key, Problem, Setting, Settings, ragged
from .engine import Engine
from .panels import axis_to_halve, halves
from .portable import Portable, defaults
from .product import ACCURACIES, PLAIN, SCALARS, Product, Sizes, is_deep
from .reference import judge_product
from .tensor import Doubles, Hopper, TurnedHopper, Warps
from .tiny import Tiny
from .vector import Vector

_ENGINES: dict[Setting, type[Engine[Any]]] = {
    each.number: each for each in (Portable, Warps, Hopper, TurnedHopper, Tiny, Doubles, Vector)
}
_FOR_ONE_SHAPE = ("SPLIT", "PACKA", "PACKB")
_MOST_SCRATCH = 2 << 30
"""A product that needs more is computed in panels."""


@dataclass(frozen=True)
class Gemm(Product, Problem[Config]):
    family = "gemm"
    version = 3

    @staticmethod
    def of(left: Layout, right: Layout, target: Layout, accuracy: str = ACCURACIES[0], **more: Any) -> "Gemm":
        """target = left @ right, where all have the same batch axes. `more` are further fields."""
        names = "a", "b", "alpha", "beta", "target"
        given = Gemm(right, left.move_last(-2), target, **more)
        layouts = coalesce_batch([getattr(given, name) for name in names], target.ndim - 2)
        gemm = replace(given, **dict(zip(names, layouts, strict=True)))
        (n, n_stride), (m, m_stride) = target.axes[-2:]
        if n > 1 and (m == 1 or abs(n_stride) < abs(m_stride)):
            gemm = gemm.turned()
        a, b, target = gemm.a, gemm.b, gemm.target
        # Many matrices times one matrix are one taller matrix times it.
        while target.ndim > 2 and a.strides[-3] == 0 and not (gemm.alpha or gemm.beta or gemm.triangular):
            (count, b_step), depth, (n, b_stride) = b.axes[-3:]
            (_, step), (_, stride), across = target.axes[-3:]
            if n > 1 and (b_step, step) != (n * b_stride, n * stride):
                break
            a = a.with_axes(a.axes[:-3] + a.axes[-2:])
            b = b.with_axes([*b.axes[:-3], depth, (count * n, b_stride if n > 1 else b_step)])
            target = target.with_axes([*target.axes[:-3], (count * n, stride if n > 1 else step), across])
        gemm = replace(gemm, a=a, b=b, target=target)
        if not gemm.sizes.k and gemm.weights != PLAIN:  # an infinite alpha has no sum to turn into NaN
            gemm = replace(gemm, weights=("0", gemm.weights[1]))
        is_single = real_part(gemm.precision) == float32 and promote(a.dtype, b.dtype) not in HALVES
        return replace(gemm, accuracy=accuracy) if is_single else gemm

    @cached_property
    def key(self) -> Key:
        operands = (self.a, self.b, self.target)
        types = [each.dtype.name for each in operands]
        uneven = any(size % 4 for size in self.sizes[:3]) or any(
            each.alignment < ALIGNMENT for each in operands
        )
        layout = " ".join("deep" if is_deep(each) else "across" for each in operands[:2]) + " ragged" * uneven
        layout += f" triangular {self.triangular}" * bool(self.triangular)
        dtype = types[0] if len(set(types)) == 1 else " ".join(types)
        return Key(self.family, dtype, self.accuracy, layout, tuple(self.sizes))

    @property
    def scalar_count(self) -> int:
        return 2 * (self.weights != PLAIN)

    @property
    def flops(self) -> float:
        parts = prod(1 + is_complex(each.dtype) for each in (self.a, self.b))
        return (1.0 if self.triangular else 2.0) * prod(self.sizes) * parts

    @property
    def traffic(self) -> int:
        return self.operand_bytes + self.target.nbytes

    def propose(self, limits: Limits, given: Settings) -> Config:
        """Settings that name no ENGINE are the portable one's, as CLBlast's are."""
        if not given:
            return _fastest(self, limits).config
        config: Config = self._engine(given, limits).propose(given)
        return config

    def constrain(self, config: Config, limits: Limits) -> None:
        self._engine(config.settings, limits).constrain(config)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        return self.spaces(limits)[0]

    def spaces(self, limits: Limits) -> list[Mapping[str, Sequence[Setting]]]:
        return [{"ENGINE": (engine.number,), **engine.space()} for _, engine, _ in _ranked(self, limits)]

    def suggestions(self, limits: Limits) -> list[Settings]:
        ranked = _ranked(self, limits)
        others = [settings for _, engine, _ in ranked for settings in engine.suggestions()]
        return [config.settings for _, _, config in ranked] + others

    def lower(self, config: Config, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        kind, axis = _ENGINES[config.settings["ENGINE"]], None
        if 8 * self.traffic > _MOST_SCRATCH:
            # Without their offsets, the thousands of like panels in a huge product are weighed once.
            axis = axis_to_halve(kind, super().standalone(), config, limits, _MOST_SCRATCH)
        if axis is None:
            yield from kind(self, limits).lower(config, arena)
            return
        for panel in halves(self, axis):
            with arena.lending():
                yield from panel.lower(config, limits, arena)

    @property
    def tunes_passes(self) -> bool:  # type: ignore[override]
        return min(self.sizes[:2]) == 1

    def standalone(self) -> "Gemm":
        """With the call's numbers for any weights."""
        plain = replace(self, weights=PLAIN if self.weights == PLAIN else SCALARS, alpha=None, beta=None)
        return super(Gemm, plain).standalone()

    def relatives(self) -> Iterator["Gemm"]:
        sizes = (*self.target.shape, self.sizes.k)
        for *batch, n, m, k in ([*[2] * (len(sizes) - 3), 7, 11, 15], list(map(ragged, sizes))):
            a, b = self.a.cropped([*batch, k, m]), self.b.cropped([*batch, k, n])
            yield replace(self, a=a, b=b, target=self.target.cropped([*batch, n, m]), weights=SCALARS)

    def condition(self, stored: Callable[[Layout], HostArray]) -> None:
        if self.triangular in ("a", "b"):
            factor = stored(getattr(self, self.triangular))
            factor[..., ~self.counts(*np.indices(factor.shape[-2:]))] = 0

    @classmethod
    def vet(cls, settings: Settings) -> None:
        if settings.get("ENGINE") not in _ENGINES.keys() - {Portable.number}:  # no other tool has the others
            matrix = Layout.contiguous(float32, (2, 2))
            Gemm(matrix, matrix, matrix).configure(BOUNDLESS, settings)

    def welcome(self, tuned: Key, seconds: float | None, limits: Limits) -> None:
        # The register tile does about one vector FMA a cycle on each core. CLBlast's kernel reaches a tenth.
        lanes = limits.lanes(self.precision) / (4 if is_complex(self.precision) else 1)
        if limits.is_cpu and (
            seconds is None or prod(tuned.shape) / seconds < 2e9 * limits.compute_units * lanes
        ):
            raise ConfigError("on a CPU, kernsmith's register tile is faster")

    def adopt(self, settings: Settings, tuned: Key, limits: Limits) -> Config:
        if tuned.layout:  # an imported result has none, and is meant for all shapes
            self.require_near(tuned)
        if "ENGINE" not in settings and _fastest(self, limits).engine.number != Portable.number:
            raise ConfigError("its search did not include the engine that suits this product")
        if tuned.bucketed.shape != self.key.bucketed.shape:
            settings = {name: value for name, value in settings.items() if name not in _FOR_ONE_SHAPE}
        config = self.configure(limits, settings)
        if tuned.shape == self.sizes:
            return config
        engine = self._engine(settings, limits)
        if isinstance(engine, Portable) and _fastest(self, limits).engine.number == Portable.number:
            here, there = (
                defaults.regret(sizes, config, self.precision, limits)  # type: ignore[arg-type]
                for sizes in (self.sizes, Sizes(*tuned.shape))
            )
        else:
            here, there = engine.duration(config), _fastest(self, limits).time
        if here > there * (1.08 if tuned.layout else 1.35):
            raise ConfigError("its tile does not suit this shape")
        return config

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        """Of a standalone product."""
        (alpha, beta), old = scalars or (1, 0), read(self.target)
        kept = self.counts(*np.indices(old.shape[-2:])) if self.triangular == "target" else True
        return judge_product(read(self.b).mT, read(self.a), old.dtype, alpha, beta, old, self.accuracy, kept)

    def _engine(self, settings: Settings, limits: Limits) -> Engine[Any]:
        number = settings.get("ENGINE", Portable.number)
        if not isinstance(number, int) or number not in _ENGINES:
            raise ConfigError(f"ENGINE is one of {tuple(_ENGINES)}, not {number!r}")
        if (engine := _ENGINES[number](self, limits)).unmet:
            raise ConfigError(f"ENGINE={number} needs {engine.unmet}")
        return engine


class Offer(NamedTuple):
    time: float
    engine: Engine[Any]
    config: Config


def _offer(engine: Engine[Any]) -> Offer | None:
    """Its default, unless it cannot do the product or the device is too small for it."""
    if engine.unmet:
        return None
    try:
        engine.constrain(config := engine.propose({}))
    except ConfigError:
        return None
    return Offer(engine.duration(config), engine, config)


def _ranked(gemm: Gemm, limits: Limits) -> list[Offer]:
    offers = (_offer(kind(gemm, limits)) for kind in _ENGINES.values())
    return sorted(filter(None, offers), key=lambda offer: offer.time)


@lru_cache(maxsize=256)
def _fastest(gemm: Gemm, limits: Limits) -> Offer:
    best: Offer | None = None
    for kind in _ENGINES.values():
        time = best.time if best else inf
        offer = _offer(kind(gemm, limits)) if kind.soonest < time else None
        if offer and offer.time <= time and _is_thrifty(offer, gemm):
            best = offer
    if best is None:
        raise ConfigError("the device is too small for any default config of this product")
    return best


def _is_thrifty(offer: Offer, gemm: Gemm) -> bool:
    """A tensor engine that packs may be the default only with scratch of at most twice the operands."""
    _, engine, config = offer
    packs = engine.number != Portable.number and (
        config.settings.get("PACKA") or config.settings.get("PACKB")
    )
    return not packs or engine.scratch_bytes(config) <= 2 * gemm.operand_bytes
