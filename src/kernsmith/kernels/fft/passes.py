"""Transforms that take several passes over memory: by dimensions, or by the factors of a length."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import TYPE_CHECKING, Any

from ...core.dtypes import DType, real_part
from ...core.integers import ceil_div
from ..family import Arena
from .config import FftConfig
from .phases import Rotated, Weighted
from .ports import Axis, Late, Port, Stored, padded
from .symmetry import Hermitian, Mirrored
from .twiddles import root_tables

if TYPE_CHECKING:
    from .problem import Fft

MOST_SCRATCH = 256 << 20
"""Bytes, beyond which a batch is done a chunk at a time."""
_FAIR_CHUNK = 8 << 20
"""Bytes that keep a GPU busy."""


def in_chunks(problem: "Fft", config: FftConfig, arena: Arena) -> Iterator["Fft"]:
    """The parts of each chunk, which all share one scratch array."""
    parts(problem, config, trial := Arena())
    count, *others = problem.batch
    beside_a_spectrum = problem.kind == "hermitian" and arena.taken
    room = min(MOST_SCRATCH, max(_FAIR_CHUNK, arena.taken // 16)) if beside_a_spectrum else MOST_SCRATCH
    size = max(1, count * room // max(1, trial.nbytes))
    if size >= count:
        with arena.lending():
            yield from parts(problem, config, arena)
        return
    size = ceil_div(count, ceil_div(count, size))
    for start in range(0, count, size):
        shape = (min(size, count - start), *others, *problem.lengths)
        axes = [Axis(0, shape[0]), *map(Axis, range(1, len(shape)))]
        source, sink, response = (
            port and port.reindexed(axes, [Late(start)])
            for port in (problem.source, problem.sink, problem.response)
        )
        chunk = problem.over(
            shape, range(len(problem.batch), len(shape)), source=source, sink=sink, response=response
        )
        yield from in_chunks(chunk, config, arena)


def parts(problem: "Fft", config: FftConfig, arena: Arena) -> list["Fft"]:
    if not config.SPLIT:
        return _by_dimensions(problem, config.INNER, arena)
    if config.INNER:
        return _sharing_a_dimension(problem, config.INNER, config.SPLIT, arena)
    return _by_factors(problem, config.SPLIT, arena)


def _by_dimensions(problem: "Fft", inner: int, arena: Arena) -> list["Fft"]:
    """Rows that padding leaves all zero are not transformed."""
    batch, lengths, kind, first = problem.batch, problem.lengths, problem.kind, len(problem.batch)
    ndim, cut = first + len(lengths), len(lengths) - inner
    outer_axes, inner_axes = range(first, first + cut), range(first + cut, ndim)
    middle = (*lengths[:-1], lengths[-1] // 2 + 1) if kind in ("real", "hermitian") else lengths
    filled = tuple(max(1, extent) for extent in problem.filled or problem.source_shape)
    dtype = real_part(problem.dtype) if problem.is_cosine else problem.dtype
    own = kind != "hermitian" and not (kind == "real" and problem.response)
    place = _place(problem, middle, dtype, arena, own)
    plain: dict[str, Any] = {"response": None, "scale": 1.0, "sink": place}
    if kind == "hermitian":
        shape = (*batch, *lengths[:cut], *filled[cut:])
        later = padded(place, filled[cut:], middle[cut:])
        return [
            problem.over(shape, outer_axes, kind="complex", filled=filled[:cut], aliased=False, **plain),
            problem.over((*batch, *lengths), inner_axes, source=later, filled=filled[cut:], aliased=False),
        ]
    there = problem.over((*batch, *filled[:cut], *lengths[cut:]), inner_axes, filled=filled[cut:], **plain)
    later = padded(place, (*filled[:cut], *middle[cut:]), middle)
    rest: dict[str, Any] = {"source": later, "filled": filled[:cut], "aliased": True}
    rest["kind"] = kind if problem.is_cosine else "complex"
    if not problem.response:
        return [there, problem.over((*batch, *middle), outer_axes, **rest)]
    back = problem.over(
        (*batch, *lengths),
        inner_axes,
        source=place if cut else Weighted(place, problem.response),
        kind="hermitian" if kind == "real" else kind,
        inverse=True,
        response=None,
        filled=(),
        aliased=True,
    )
    if not cut:
        return [there, back]
    return [there, problem.over((*batch, *middle), outer_axes, **rest, sink=place, scale=1.0), back]


def _sharing_a_dimension(problem: "Fft", inner: int, factors: Sequence[int], arena: Arena) -> list["Fft"]:
    """Of the dimension before the inner ones, one factor goes with them and the other with the rest."""
    (early, late), whole = factors, (*problem.batch, *problem.lengths)
    middle, shared = (*problem.batch, *problem.sink_shape), len(whole) - inner - 1
    place = _place(problem, problem.sink_shape, problem.dtype, arena, not problem.aliased)
    before, after = [*map(Axis, range(shared))], [*map(Axis, range(shared + 1, len(whole)))]
    frequency, other = Axis(shared, early), Axis(shared, late, early)
    there = problem.over(
        (*whole[:shared], late, early, *whole[shared + 1 :]),
        range(shared + 1, len(whole) + 1),
        source=problem.source.reindexed([*before, Axis(shared, late), Axis(shared, early, late), *after]),
        sink=place.reindexed([*before, other, frequency, *after]),
        scale=1.0,
        filled=(),
        aliased=False,
    )
    axes = [*before, *after, frequency, other]
    rest = problem.over(
        (*middle[:shared], *middle[shared + 1 :], early, late),
        [*range(len(problem.batch), shared), len(whole)],
        source=Rotated(
            place.reindexed(axes), *root_tables(early * late, problem.dtype, problem.inverse), (1,)
        ),
        sink=problem.sink.reindexed(axes),
        kind="complex",
        filled=(),
        aliased=True,
    )
    return [there, rest]


def _by_factors(problem: "Fft", factors: Sequence[int], arena: Arena) -> list["Fft"]:
    """The first pass turns columns into rows, which sorts the result. The others work on columns in place."""
    real, first, count = problem.kind != "complex", len(problem.batch), len(factors)
    extents = (factors[0] // 2 + 1 if real else factors[0], *factors[1:])
    own = not (real or problem.response or problem.aliased)
    place = _place(problem, (prod(extents),), problem.dtype, arena, own)

    def digits(port: Port, sizes: Sequence[int], weights: Sequence[int], last: int) -> Port:
        """An axis for each factor: the later ones, the earlier ones, and then that of the pass."""
        order = [*range(count - 1, last, -1), *range(last - 1, -1, -1), last]
        return port.reindexed([*map(Axis, range(first)), *(Axis(first, sizes[i], weights[i]) for i in order)])

    def in_time(port: Port) -> Port:
        return digits(port, factors, [prod(factors[i + 1 :]) for i in range(count)], 0)

    def in_frequency(port: Port) -> Port:
        return digits(port, extents, [prod(factors[:i]) for i in range(count)], count - 1)

    def between(number: int, inverse: bool | None = None) -> Port:
        """The array between the passes. With a direction, its points are twiddled for this pass."""
        port = digits(place, extents, [prod(extents[:i]) for i in range(count)], number)
        if inverse is None or not number:
            return port
        weights = tuple(prod(factors[:i]) for i in range(number - 1, -1, -1))
        return Rotated(port, *root_tables(prod(factors[: number + 1]), problem.dtype, inverse), weights)

    def one(number: int, source: Port, sink: Port, last: bool, **changes: Any) -> "Fft":
        """The pass for one factor. The last to run applies the scale."""
        shape = (*problem.batch, *extents[:number:-1], *extents[:number][::-1], factors[number])
        settings = {
            "kind": "complex",
            "response": None,
            "scale": problem.scale if last else 1.0,
            "filled": (),
        }
        return problem.over(
            shape, [len(shape) - 1], source=source, sink=sink, aliased=number > 0, **settings | changes
        )

    def there(number: int) -> "Fft":
        if not number:
            return one(0, in_time(problem.source), between(0), False, kind=problem.kind)
        source = between(number, problem.inverse)
        if number < count - 1:
            return one(number, source, between(number), False)
        sink = Mirrored(problem.sink, problem.lengths, factors[0]) if real else problem.sink
        return one(number, source, in_frequency(sink), True)

    def spectrum(port: Port) -> Port:
        return in_frequency(Hermitian(port, problem.lengths) if real else port)

    def back(number: int, inverse: bool) -> "Fft":
        if not number:
            kind = "hermitian" if real else "complex"
            return one(0, between(0), in_time(problem.sink), True, kind=kind, inverse=inverse)
        source = spectrum(problem.source) if number == count - 1 else between(number)
        return one(number, source, between(number, inverse), False, inverse=inverse)

    if problem.kind == "hermitian":
        return [back(number, problem.inverse) for number in reversed(range(count))]
    if not problem.response:
        return [there(number) for number in range(count)]
    turn = one(
        count - 1,
        between(count - 1, False),
        between(count - 1, True),
        False,
        response=spectrum(problem.response),
    )
    return [
        *map(there, range(count - 1)),
        turn,
        *(back(number, True) for number in reversed(range(count - 1))),
    ]


def _place(problem: "Fft", extents: Sequence[int], dtype: DType, arena: Arena, own: bool) -> Stored:
    """For what lies between passes: with `own` the sink's array if it serves, else scratch in its order."""
    storage, shape = problem.sink.storage, (*problem.batch, *extents)
    if own and storage and [plane.dtype for plane in storage.planes] == [dtype]:
        return storage
    return Stored.of(problem.sink.guides[0].arranged(arena.take(dtype, [prod(shape)]), shape))
