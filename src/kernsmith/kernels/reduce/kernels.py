"""The kernel that folds parts of vectors, and in a second launch the parts' states."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from ...codegen import Index, Kernel, Size, both, cast, choose, fma, least, pack, unpack
from ...core.dtypes import at_precision
from ..family import Config
from ..scalars import Coefficient
from ..views import Grid, View
from .folds import Fold, State

_RADIX = 4
"""States that one work-item merges between two barriers."""


@dataclass(frozen=True)
class ReduceConfig(Config):
    THREADS: int
    LANES: int
    """Work-items that share one part of a vector."""
    VW: int
    """Consecutive elements that a work-item loads."""
    WPT: int
    """Such runs that it loads before it uses any."""
    SPLIT: int
    """Parts of each vector. With more than 1, a second launch merges them."""


@dataclass(frozen=True)
class Parts:
    numbered: Grid
    """Their axes are (part, ...), where the rest are the batch's."""
    length: Size
    """Of a whole vector."""
    size: Size


@dataclass(frozen=True)
class Result:
    view: View
    addend: Coefficient | None


def fold_parts(
    k: Kernel,
    fold: Fold,
    sources: tuple[View, ...],
    merging: bool,
    target: Result | tuple[View, ...],
    parts: Parts,
    config: ReduceConfig,
) -> None:
    """Each of the sources, and of the targets, is an operand or else one number of the states."""
    lane, number = k.thread % config.LANES, k.group * (k.threads // config.LANES) + k.thread // config.LANES
    exists = number < parts.numbered.count
    part, *item = parts.numbered.split(k.let(least(number, parts.numbered.count - 1), "number"))
    begin = k.let(part * parts.size, "begin")
    length = k.let(choose(exists, least(parts.size, parts.length - begin), 0), "length")

    def absorb(state: State, start: Index, runs: int, width: int, lanes: int) -> Index:
        """As many elements from `start` on as come in such runs. Returns where they end."""
        step = config.LANES * width
        unit = step * runs if runs > 1 else width
        stop = k.let(length // unit * unit, "stop")
        for first in k.loop(start + lane * width, stop, step * runs):
            indices = [first + run * step for run in range(runs)]
            loaded = [[each.load([*item, begin + index], width) for each in sources] for index in indices]
            new = state
            for index, operands in zip(indices, loaded, strict=True):
                for i in range(0, width, lanes):
                    if merging:
                        new = fold.merge(new, [numbers[i] for numbers in operands])
                        continue
                    elements = (
                        pack(
                            [
                                cast(each, at_precision(view.memory.dtype, fold.dtype))
                                for each in run[i : i + lanes]
                            ]
                        )
                        for view, run in zip(sources, operands, strict=True)
                    )
                    new = fold.absorb(new, index + i, *elements)
            k.assign(state, new)
        return stop

    lanes = min(config.VW, k.limits.lanes(fold.dtype))
    state = fold.start(k, lanes, merging)
    done = absorb(state, 0, config.WPT, config.VW, lanes)
    if config.WPT > 1:
        done = absorb(state, done, 1, config.VW, lanes)
    if lanes > 1:
        apart = enumerate(zip(*(unpack(each, lanes) for each in state), strict=True))
        state = k.variables(reduce(fold.merge, (fold.moved(each, i) for i, each in apart)), "state")
    if config.VW > 1:
        absorb(state, done, 1, 1, 1)
    state = _merged(k, fold, fold.moved(state, begin, settled=True), lane, config.LANES)

    with k.when(both(exists, lane < 1)):
        if isinstance(target, Result):
            result = fold.result(state)
            target.view.at(item)[0] = fma(target.addend.at(item), 1.0, result) if target.addend else result
        else:
            for view, value in zip(target, state, strict=True):
                view.at([*item, part])[0] = value


def _merged(k: Kernel, fold: Fold, state: State, lane: Index, count: int) -> State:
    """Of so many consecutive work-items, in the first of them."""
    if count == 1:
        return state
    shared = [k.shared(dtype, k.threads, "states").at(k.thread) for dtype in fold.dtypes]

    def keep(numbers: Sequence[State]) -> None:
        for memory, value in zip(shared, reduce(fold.merge, numbers), strict=True):
            memory[0] = value

    keep([state])
    while count > 1:
        left = max(1, count // _RADIX)
        k.barrier()
        with k.when(lane < left):
            keep([[memory[i] for memory in shared] for i in range(0, count, left)])
        count = left
    return [memory[0] for memory in shared]
