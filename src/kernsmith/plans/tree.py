"""A problem resolved into steps and smaller problems, each with its config and where that came from.

Problems are numbered from 1 as they start. A setting such as "2.ROWS" is for one of the smaller ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from ..codegen import Step
from ..core.errors import ConfigError
from ..database import Answer, Target, look_up
from ..kernels.family import Arena, C, Config, Problem, Setting, Settings
from ..runtime import Device

_MOST_PARTS = 5000
"""Of a problem that can be explained but never run. A mistyped size could have billions."""


@dataclass(frozen=True, eq=False)
class Node:
    number: int
    problem: Problem[Any]
    answer: Answer[Any]
    parts: tuple["Step | Node", ...]
    """In the order they run."""

    @property
    def steps(self) -> Iterator[Step]:
        for part in self.parts:
            yield from [part] if isinstance(part, Step) else part.steps

    @property
    def nodes(self) -> Iterator["Node"]:
        """Itself, and then all below it."""
        yield self
        for part in self.parts:
            yield from () if isinstance(part, Step) else part.nodes


def by_problem(settings: Settings | None) -> dict[int, dict[str, Setting]]:
    found: dict[int, dict[str, Setting]] = {}
    for key, value in (settings or {}).items():
        number, dot, name = str(key).upper().rpartition(".")
        if dot and not number.isdecimal():
            raise ConfigError(f"unknown parameter {key}; before a dot comes a problem's number, as in 2.ROWS")
        found.setdefault(int(number or 1), {})[name] = value
    return found


def choose(problem: Problem[C], device: Device, settings: Settings | None = None) -> Answer[C]:
    """The caller's settings, else the best that is known."""
    if (own := by_problem(settings).get(1, {})) or not problem.tunable:
        return Answer(problem.configure(device.limits, own), None, given=tuple(own))
    return look_up(problem, Target.of(device))


def resolve(
    problem: Problem[Any],
    choice: Answer[Any] | Config,
    device: Device,
    arena: Arena,
    settings: Settings | None = None,
) -> Node:
    """All the way down to steps. Of the `settings`, it applies those for smaller problems."""
    numbers, parts, given = count(1), count(1), by_problem(settings)
    fits = problem.traffic <= 2 * device.memory

    def part(each: Step | Problem[Any]) -> Step | Node:
        if next(parts) > _MOST_PARTS and not fits:
            raise ValueError(f"this problem does not fit {device}, and has too many steps to list")
        return each if isinstance(each, Step) else node(each, None)

    def node(problem: Problem[Any], answer: Answer[Any] | None) -> Node:
        number = next(numbers)
        try:
            answer = answer or choose(problem, device, given.get(number))
        except ConfigError as error:
            raise ConfigError(f"in problem {number}, {error}") from None
        lowered = problem.lower(answer.config, device.limits, arena)
        return Node(number, problem, answer, tuple(map(part, lowered)))

    tree = node(problem, choice if isinstance(choice, Answer) else Answer(choice, None))
    if unknown := given.keys() - range(1, following := next(numbers)):
        raise ConfigError(
            f"there is no problem {min(unknown)}; this call has {following - 1}, which explain lists"
        )
    return tree
