"""Cutting a matrix into the tiles that its structure needs, for products with a vector and for updates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import gcd, prod
from typing import NamedTuple

from ..codegen import Divisor, Index, Kernel, Memory, Number, Size, Truth, both, greatest, least
from ..core.dtypes import DType, arithmetic
from ..core.integers import ceil_div, ceil_power_of_two, floor_power_of_two
from ..core.layout import ALIGNMENT, Layout
from ..core.limits import Limits
from .family import VECTOR_WIDTHS, Config, Setting
from .matrix import Form, Matrix
from .routine import POWERS, Loaded, group_size
from .views import Grid, View, vector_width

_MOST_LOADED = 256


@dataclass(frozen=True)
class TileConfig(Config):
    DIMX: int
    """Work-items along a line. On a CPU one has the whole tile, of the same size."""
    DIMY: int
    """Work-items across the lines."""
    VW: int
    """Consecutive elements that a work-item loads."""
    WPT: int
    """Such runs that it has in each line."""
    ROWS: int
    """Lines that it loads before it uses any."""
    STEPS: int
    """Times that a group does so, on its way down a tile."""

    @property
    def threads(self) -> int:
        return self.DIMX * self.DIMY

    @property
    def width(self) -> int:
        return self.DIMX * self.VW * self.WPT

    @property
    def step(self) -> int:
        return self.DIMY * self.ROWS

    @property
    def height(self) -> int:
        return self.step * self.STEPS

    def constrain(self) -> None:
        self.require_within(POWERS, "DIMX", "DIMY")
        self.require_within(VECTOR_WIDTHS, "VW", "WPT", "ROWS")
        self.require_within(range(1, 4097), "STEPS")
        self.require(
            self.VW * self.WPT * self.ROWS <= _MOST_LOADED, f"VW * WPT * ROWS is at most {_MOST_LOADED}"
        )

    @staticmethod
    def suiting(form: Form, dtype: DType, limits: Limits, across: int, runs: int, rows: int) -> "TileConfig":
        """One step, with up to so many work-items along a line, runs and rows."""
        width = limits.lanes(arithmetic(dtype)) if limits.is_cpu else min(8, ALIGNMENT // dtype.itemsize)
        width, threads = min(width, floor_power_of_two(form.breadth)), group_size(limits)
        runs = min(runs, floor_power_of_two(form.breadth // (width if limits.is_cpu else 8 * width)))
        if form.storage == "band":  # the tiles at a band's two edges are partly empty
            across = min(across, max(8, floor_power_of_two(form.breadth // (4 * width * runs))))
        across = min(across, threads, ceil_power_of_two(ceil_div(form.length, width * runs)))
        rows = min(rows, ceil_power_of_two(form.lines), _MOST_LOADED // (width * runs))
        down = 1 if limits.is_cpu else min(threads // across, ceil_power_of_two(ceil_div(form.lines, rows)))
        if not limits.is_cpu:
            across = min(threads // down, ceil_power_of_two(ceil_div(form.length, width * runs)))
        return TileConfig(across, down, width, runs, rows, 1)

    @staticmethod
    def space(limits: Limits) -> Mapping[str, Sequence[Setting]]:
        return {
            "DIMX": POWERS[:9],
            "DIMY": (1,) if limits.is_cpu else POWERS[:9],
            "VW": VECTOR_WIDTHS if limits.is_cpu else VECTOR_WIDTHS[:-1],
            "WPT": (1, 2, 4),
            "ROWS": (1, 2, 4, 8),
            "STEPS": (1, 2, 4, 8, 16, 32),
        }


@dataclass(frozen=True)
class Tiling:
    matrix: Matrix
    batch: Grid
    panels: Divisor
    """Rows of tiles."""
    slots: Divisor
    """The most tiles of a panel that hold anything."""
    across: Size
    height: Divisor
    config: TileConfig
    grain: int
    """Consecutive elements that exist or not together."""
    halo: int
    """If not 0, each line is cut where memory has a block of so many elements, so tiles reach back."""

    @staticmethod
    def of(
        form: Form, layout: Layout, config: TileConfig, limits: Limits, halo: int = 0, **options: bool
    ) -> "Tiling":
        """With a halo, a work-item must have a single line."""
        width = vector_width(layout, config.VW, limits) if limits.is_cpu or form.storage == "dense" else 1
        width = config.VW if halo else width
        run = config.VW if limits.is_cpu else width  # narrower runs, and more of them, still coalesce
        across = ceil_div(form.length + halo, config.width)
        return Tiling(
            Matrix.of(form, layout, width, **options),
            Grid.of("batch", layout.shape[: -form.axes]),
            Divisor.of("panels", ceil_div(form.lines, config.height)),
            Divisor.of("slots", min(across, most_met(form, config.height + halo, config.width))),
            Size("across", across),
            Divisor.of("height", config.height),
            TileConfig(config.DIMX, config.DIMY, run, config.VW * config.WPT // run, config.ROWS, 1),
            1 if form.is_bounded or halo else gcd(width, form.length),
            halo,
        )

    @property
    def groups(self) -> int:
        return prod(each.value for each in (self.batch.count, self.panels.extent, self.slots.extent))

    def tiles_of(self, panel: Index) -> tuple[Index, Index]:
        """The range of those that it meets."""
        if not self.matrix.limits:
            return 0, self.across
        (below, above), top, width = self.matrix.limits, panel * self.height.extent, self.config.width
        end = top + self.height.extent + above + (self.halo + width - 1)
        return greatest(top - below, 0) // width, least(end // width, self.across)

    def panels_of(self, tile: Index) -> tuple[Index, Index]:
        """The other way round."""
        if not self.matrix.limits:
            return 0, self.panels.extent
        (below, above), left = self.matrix.limits, tile * self.config.width
        end = left + (self.config.width - 1) + below + self.height.extent
        first, stop = (self.height.divmod(each)[0] for each in (greatest(left - above, 0), end))
        return first, least(stop, self.panels.extent)


def most_met(form: Form, size: int, unit: int) -> int:
    """The most tiles of `unit` on one axis that a tile of `size` on the other meets, by the form's limits."""
    return ceil_div(size + form.below + form.above - 1, unit) + 1


class Line(NamedTuple):
    """A work-item's share of one."""

    local: Index
    """Its number within the step."""
    number: Index
    start: Memory
    runs: list[tuple[Index, Loaded]]
    """Each with its distance from the start."""

    def elements(self, precision: DType) -> tuple[list[Number], list[Truth]]:
        """With whether each exists."""
        pairs = [(number, run.present) for _, run in self.runs for number in run.used(precision)]
        return [number for number, _ in pairs], [present for _, present in pairs]


class Place:
    """Of a group's tile."""

    def __init__(self, k: Kernel, tiling: Tiling) -> None:
        rest, self.slot = tiling.slots.divmod(k.group)
        number, self.panel = tiling.panels.divmod(rest)
        self.item = tiling.batch.split(number)
        first, stop = tiling.tiles_of(self.panel)
        self.number = k.let(first + self.slot, "tile")
        self.exists = not tiling.matrix.limits or self.number < stop
        self.left = k.let(self.number * tiling.config.width, "left")


class Tile(Place):
    """A GPU's. Each of its work-items keeps the same columns all the way down."""

    def __init__(self, k: Kernel, tiling: Tiling, precision: DType) -> None:
        super().__init__(k, tiling)
        self._k, self._tiling, self._precision, config = k, tiling, precision, tiling.config
        self.x, self.y = k.thread % config.DIMX, k.thread // config.DIMX
        matrix = tiling.matrix
        shift: Index = 0
        if tiling.halo:
            shift = (
                matrix.item(self.item)
                .at(matrix.offset(self.panel * config.DIMY + self.y, 0))
                .phase(tiling.halo)
            )
        self.first = k.let(self.x * config.VW - shift, "first")
        self.columns = [
            run * config.VW * config.DIMX + i for run in range(config.WPT) for i in range(config.VW)
        ]
        """This work-item's, counted from its first, which is counted from the tile's left."""

    def along(self, vector: View) -> list[Number]:
        """A vector's elements at this work-item's columns."""
        start, length = self.left + self.first, self._tiling.matrix.length
        memory, stride, width = (
            vector.at([*self.item, start]),
            vector.strides[-1],
            gcd(vector.width, self._tiling.grain),
        )
        runs = [
            Loaded(self._k, memory, i * stride, both(self._starts(start + i), start + i < length), width)
            for i in self.columns[::width]
        ]
        return [number for run in runs for number in run.used(self._precision)]

    def down(self, vector: View, line: Line) -> Loaded:
        """Its element for a line."""
        last = self._tiling.matrix.lines - 1
        return Loaded(self._k, vector.at([*self.item, least(line.number, last)]), 0)

    def steps(self) -> Iterator[Index]:
        """The first line of each."""
        height = self._tiling.height.extent
        top = self._k.let(self.panel * height, "top")
        bottom = self._k.let(least(top + height, self._tiling.matrix.lines), "bottom")
        return self._k.loop(top, bottom, self._tiling.config.step, name="line")

    def lines(self, top: Index) -> Iterator[list[Line]]:
        """Write a `for` body for a step's lines, without guards and then with."""
        k, matrix, config = self._k, self._tiling.matrix, self._tiling.config
        start, halo = k.let(self.left + self.first, "column"), self._tiling.halo
        # The work-items all go one way, or each would wait for the loads of both.
        left, width = self.left - halo, config.width + halo
        inside = matrix.holds(top, left, top + (config.step - 1), left + (width - 1))
        for whole in k.either(both(self._starts(left), inside)):
            yield [self._line(top, row, start, whole) for row in range(config.ROWS)]

    def _starts(self, column: Index) -> Truth:
        """Whether a line has started by this column."""
        return not self._tiling.halo or column >= 0

    def _line(self, top: Index, row: Index, start: Index, whole: bool) -> Line:
        k, matrix = self._k, self._tiling.matrix
        local = row * self._tiling.config.DIMY + self.y
        line, width = k.let(top + local, "line"), matrix.view.width if whole else self._tiling.grain
        memory, stride = matrix.item(self.item).at(matrix.offset(line, start)), matrix.view.strides[-1]
        runs = [
            (
                i * stride,
                Loaded(
                    k,
                    memory,
                    i * stride,
                    whole or both(self._starts(start + i), matrix.holds(line, start + i)),
                    width,
                ),
            )
            for i in self.columns[::width]
        ]
        return Line(local, line, memory, runs)
