"""What a kernel family supplies. Plans, the tuner and the benchmark know nothing else about it."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

from ..codegen import Step
from ..core.dtypes import DType, HostArray
from ..core.errors import ConfigError
from ..core.integers import round_up
from ..core.layout import ALIGNMENT, SCRATCH, Layout
from ..core.limits import Limits

Setting: TypeAlias = int | tuple[int, ...]
Settings: TypeAlias = Mapping[str, Setting]

Judge: TypeAlias = Callable[[HostArray], float]
"""Gives a result's error as a share of the error allowed: right results score 1 or less, and NaN is wrong."""


class Key(NamedTuple):
    """All that changes which config is best. A result serves only problems that differ in shape alone."""

    family: str
    dtype: str
    precision: str
    layout: str
    shape: tuple[int, ...]

    @property
    def bucketed(self) -> "Key":
        return self._replace(shape=tuple(map(bucket, self.shape)))

    def __str__(self) -> str:
        layout = self.layout and f"({self.layout})"
        return " ".join(filter(None, (self.family, self.dtype, "x".join(map(str, self.shape)), layout)))


@dataclass(frozen=True)
class Config:
    """A family's tunable choices. Each field is a whole number, or a tuple of them."""

    @property
    def settings(self) -> dict[str, Setting]:
        return dict(vars(self))

    def updated(self, settings: Mapping[str, Any]) -> Self:
        known, changes = self.settings, dict[str, Any]()
        for name, value in settings.items():
            if name not in known:
                taken = ", ".join(known) or f"none. A smaller problem's go after its number, as in 2.{name}"
                raise ConfigError(f"unknown parameter {name}; this kernel takes {taken}")
            several = isinstance(known[name], tuple)
            try:
                numbers = tuple(
                    map(operator.index, value if several and hasattr(value, "__iter__") else [value])
                )
            except TypeError:
                kind = "a sequence of whole numbers" if several else "a whole number"
                raise ConfigError(f"{name} must be {kind}, not {value!r}") from None
            changes[name] = numbers if several else numbers[0]
        return replace(self, **changes)

    def require(self, holds: bool, constraint: str) -> None:
        if not holds:
            raise ConfigError(f"the config breaks the constraint: {constraint} ({self.settings})")

    def require_within(self, allowed: Sequence[int], *names: str) -> None:
        wording = f"from {allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else f"one of {allowed}"
        for name in names:
            self.require(getattr(self, name) in allowed, f"{name} is {wording}")

    def require_fit(self, threads: int, shared_bytes: int, limits: Limits) -> None:
        self.require(
            threads <= limits.max_threads, f"{threads} work-items fit the {limits.max_threads} allowed"
        )
        self.require(
            shared_bytes <= limits.shared_bytes,
            f"{shared_bytes} bytes of local memory fit the {limits.shared_bytes} allowed",
        )


C = TypeVar("C", bound=Config)

FLAG = (0, 1)
VECTOR_WIDTHS = (1, 2, 4, 8, 16)


class Arena:
    """Cuts a call's one scratch allocation into arrays."""

    def __init__(self) -> None:
        self.nbytes = self.taken = 0

    def take(self, dtype: DType, shape: Sequence[int]) -> Layout:
        layout = Layout.contiguous(dtype, shape, SCRATCH, round_up(self.taken, 256))
        self.taken = layout.offset + layout.nbytes
        self.nbytes = max(self.nbytes, self.taken)
        return layout

    @contextmanager
    def lending(self) -> Iterator[None]:
        """What is taken in the block is free again for the steps that come after it."""
        before = self.taken
        yield
        self.taken = before


class Problem(ABC, Generic[C]):
    """A frozen, normalised description of some work on the arrays that its layouts point into."""

    family: ClassVar[str]
    version: ClassVar[int]
    """Goes up with any change to the family's kernels that could change which config is best."""
    tunable: ClassVar[bool] = True
    tunes_passes: ClassVar[bool] = False
    target: Layout
    """What it writes. Its other fields of this type are what it reads, scalars that are arrays included."""

    @property
    @abstractmethod
    def key(self) -> Key: ...

    @property
    @abstractmethod
    def flops(self) -> float: ...

    @property
    @abstractmethod
    def traffic(self) -> int:
        """Bytes, when each input is read once and the output is written once."""

    @abstractmethod
    def propose(self, limits: Limits, given: Settings) -> C:
        """The default config, with `given` settings in place of its own and the rest chosen to suit them."""

    @abstractmethod
    def constrain(self, config: C, limits: Limits) -> None:
        """Raise a ConfigError that names the constraint, if the config breaks one."""

    @abstractmethod
    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        """The values worth trying for each parameter. Not every combination is legal."""

    @abstractmethod
    def lower(self, config: C, limits: Limits, arena: Arena) -> Iterator["Step | Problem[Any]"]:
        """The launches, and the smaller problems with configs of their own, in the order they run."""

    @abstractmethod
    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        """Work out the right `target` on the host, from the arrays as they are before the call."""

    @abstractmethod
    def relatives(self) -> Iterator[Self]:
        """Like problems, small or ragged, that a winner will also serve and so is checked on."""

    def passes(self, limits: Limits) -> list["Problem[Any]"]:
        """The smaller problems under its default config to tune first: one for each key, after its own."""
        if not self.tunes_passes:
            return []
        parts = (
            each for each in self.lower(self.configure(limits), limits, Arena()) if isinstance(each, Problem)
        )
        return list(
            {each.key.bucketed: each for part in parts for each in (*part.passes(limits), part)}.values()
        )

    def spaces(self, limits: Limits) -> list[Mapping[str, Sequence[Setting]]]:
        """Several, where the family has kernels with different parameters. The most promising is first."""
        return [self.space(limits)]

    def suggestions(self, limits: Limits) -> list[Settings]:
        """What a search should try before it explores."""
        return []

    @classmethod
    def vet(cls, settings: Settings) -> None:
        """Raise a ConfigError if another tool's settings could run on no device."""

    def welcome(self, tuned: Key, seconds: float | None, limits: Limits) -> None:
        """Raise a ConfigError if the default is faster than any config that another tool can have found."""

    def adopt(self, settings: Settings, tuned: Key, limits: Limits) -> C:
        """The config from a winner at another shape. A ConfigError says why it does not carry over."""
        self.require_near(tuned)
        return self.configure(limits, settings)

    def require_near(self, tuned: Key) -> None:
        for ours, theirs in zip(self.key.shape, tuned.shape, strict=True):
            if max(ours, theirs) > 4 * min(ours, theirs) and min(ours, theirs) < 1024:
                raise ConfigError("its shape is too far off")

    @property
    def scalar_count(self) -> int:
        return 0

    @property
    def outputs(self) -> int:
        """How many of its layouts, from the last, it writes. A judge gets several stacked."""
        return 1

    @property
    def updates(self) -> bool:
        """Whether it reads what it writes, whatever numbers the call brings."""
        return False

    def condition(self, stored: Callable[[Layout], HostArray]) -> None:
        """Make random arrays, in place, into ones that pose a sensible problem."""

    @property
    def fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]

    @property
    def layouts(self) -> dict[str, Layout]:
        """By the names of their fields, the target last."""
        found = {name: each for name, each in self.fields.items() if isinstance(each, Layout)}
        return dict(sorted(found.items(), key=lambda pair: pair[0] == "target"))

    def standalone(self) -> Self:
        """With each layout at the start of a slot of its own, as well aligned as it was."""
        return self.with_layouts(
            {
                name: replace(each, slot=slot, offset=0, phase=(each.phase + each.offset) % ALIGNMENT)
                for slot, (name, each) in enumerate(self.layouts.items())
            }
        )

    def with_layouts(self, layouts: Mapping[str, Layout]) -> Self:
        return replace(self, **layouts)  # type: ignore[type-var]

    def in_place(self, read: int, written: int) -> bool:
        """Whether the input and the output in these slots may start at the same address."""
        return False

    def overwriting(self) -> Self:
        """The problem to run when they do."""
        return self

    def configure(self, limits: Limits, given: Settings | None = None) -> C:
        """A legal config. Names in `given` may be in either letter case."""
        config = self.propose(limits, {str(name).upper(): value for name, value in (given or {}).items()})
        self.constrain(config, limits)
        return config


def ragged(size: int) -> int:
    """A smaller size, odd and so a multiple of no tile, at the low end of the size's bucket."""
    return min(size, bucket(size) * 2 // 3 + 1 | 1)


def bucket(size: int) -> int:
    """Sizes that round to the same power of two share their tuning results."""
    return 1 << (size * 3 // 2).bit_length() >> 1
