"""The kernel for a length with one large prime factor p, by Rader's algorithm.

The radices are (before, p, after). Numbered by the powers of a generator, the p - 1 points after the first
go through a circular filter. The stage before puts them in that order, and the one after finds them there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...codegen import Complex, Index, Int, Kernel, Memory, Number, Table
from ...codegen.values import parts
from ...core.dtypes import DType, HostArray
from ...core.integers import prime_factors
from .butterflies import dft
from .config import FftConfig, Form
from .exchange import Exchange
from .kernel import edges, run
from .rows import Rows
from .stages import Stage, stages_of
from .sweep import Move, Sweep
from .twiddles import StageTwiddles, roots, spectrum_of

_PLACE = np.dtype("u2")


@dataclass(frozen=True)
class Prime:
    """What the kernel needs beside its rows."""

    form: Form
    inverse: bool
    filter: Sweep
    response: Table
    places: tuple[Table, Table]
    """Of each point in the filter's order, on the way in and on the way out."""
    twiddles: tuple[StageTwiddles | None, ...]
    """After the first stage, and before the last."""

    @staticmethod
    def of(form: Form, inverse: bool, config: FftConfig) -> "Prime":
        (before, prime, after), dtype = config.RADICES, form.dtype
        inner = Form((prime - 1,), dtype, way="both")
        sweep = Sweep.of(inner, False, stages_of(inner, _inner(config), (False, False)), config)
        response = Table("response", dtype, compute=_response, inputs=(prime, inverse, dtype))
        first, second = (
            Table(f"places{i}", _PLACE, compute=_places, inputs=(prime, 1 - 2 * i)) for i in (0, 1)
        )
        twiddles = tuple(
            StageTwiddles.of(name, radix, span, radix * span, config.POWERS > 0, dtype, inverse)
            if radix > 1
            else None
            for name, radix, span in (("before", before, prime * after), ("after", after, prime))
        )
        return Prime(form, inverse, sweep, response, (first, second), twiddles)


def rader(k: Kernel, memory: Rows, prime: Prime, columns: tuple[bool, bool]) -> None:
    config = memory.config
    outer = stages_of(prime.form, config, columns)
    inner = stages_of(prime.filter.form, _inner(config), (False, False))
    exchange, middle = _Permuting(k, inner, prime, config), inner[-1]
    source, sink = edges(k, memory, outer, prime.form.lengths)

    def twiddled(which: int, index: Index, points: Sequence[Complex]) -> Sequence[Complex]:
        if (table := prime.twiddles[which]) is None:
            return points
        return [point * factor for point, factor in zip(points, table.load(index), strict=True)]

    def before(butterfly: Index, points: Sequence[Complex]) -> Sequence[Number]:
        return twiddled(0, outer[0].time(butterfly, 0), dft(points, prime.inverse))

    def after(butterfly: Index, points: Sequence[Complex]) -> Sequence[Number]:
        return dft(twiddled(1, outer[2].digit(butterfly, 2), points), prime.inverse)

    def respond(butterfly: Index, points: Sequence[Complex]) -> list[Complex]:
        """The first point is added to every result, and its own result is the sum of all."""

        def swap_first() -> list[Number]:
            place = exchange.place(middle.digit(butterfly, 0), config.RADICES[1] - 1)
            first = Complex(*exchange.load(place))  # type: ignore[arg-type]
            exchange.store(place, 0, parts(first + points[0]))
            return [first]

        frequency = middle.frequency(butterfly, 0)
        start, step = prime.response.at(frequency), middle.count // middle.extents[0]
        products = [point * start[i * step] for i, point in enumerate(points)]
        return [products[0] + Complex.of(k.only_if(frequency < 1, swap_first)[0]), *products[1:]]

    moves = [Move(outer[0], before), *prime.filter.moves(inner, respond), Move(outer[2], after)]
    memory.prefetch(k)
    for move in moves[:-1]:
        run(k, memory, move, exchange, source if move is moves[0] else None)
        k.barrier("global" if move is moves[0] else "shared")
    run(k, memory, moves[-1], exchange, sink=sink)


class _Permuting(Exchange):
    """Each of the outer stages' transforms of length p is a row of the filter."""

    def __init__(self, k: Kernel, stages: Sequence[Stage], prime: Prime, config: FftConfig) -> None:
        super().__init__(k, stages, prime.form.dtype, config)
        self._own, self._tables, self._radices = stages, prime.places, config.RADICES

    def _places(self, stage: Stage, butterfly: Index) -> list[tuple[Memory, int]]:
        if any(stage is own for own in self._own):
            return super()._places(stage, butterfly)
        (before, prime, after), last = self._radices, stage.axis > 1
        found = self._tables[last][stage.digit(butterfly, 2)]
        time = self._k.let(Int(f"(int){found}", prime), "place")
        start = self.place(stage.project(butterfly, [before * after, 1, 0, before]), time)
        return [(start, self.row_offset(i * before if last else i)) for i in range(stage.radix)]


def _inner(config: FftConfig) -> FftConfig:
    before, _, after = config.RADICES
    return replace(config, RADICES=config.RADER, ROWS=config.ROWS * before * after)


def _powers(prime: int) -> HostArray:
    """Of the smallest generator."""
    cofactors = [(prime - 1) // factor for factor in set(prime_factors(prime - 1))]
    generator = next(g for g in range(2, prime) if all(pow(g, each, prime) != 1 for each in cofactors))
    powers = np.ones(1, np.int64)
    while len(powers) < prime - 1:
        powers = np.append(powers, powers * pow(generator, len(powers), prime) % prime)
    return powers[: prime - 1]


def _places(prime: int, sign: int) -> HostArray:
    places = np.full(prime, prime - 1, _PLACE)
    places[_powers(prime)] = sign * np.arange(prime - 1) % (prime - 1)
    return places


def _response(prime: int, inverse: bool, dtype: DType) -> HostArray:
    powers = _powers(prime)[-np.arange(prime - 1)]
    return spectrum_of(roots(-powers if inverse else powers, prime, dtype), dtype)
