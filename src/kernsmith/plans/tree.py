"""A problem resolved into steps and smaller problems, each with its config and where that came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..codegen import Step
from ..database import Answer, Target, look_up
from ..kernels.family import Arena, C, Config, Problem, Settings
from ..runtime import Device


@dataclass(frozen=True, eq=False)
class Node:
    problem: Problem[Any]
    answer: Answer[Any]
    parts: tuple["Step | Node", ...]
    """In the order they run."""

    @property
    def steps(self) -> Iterator[Step]:
        for part in self.parts:
            yield from [part] if isinstance(part, Step) else part.steps

    @property
    def problems(self) -> Iterator[Problem[Any]]:
        """Its own, and then all the smaller ones."""
        yield self.problem
        for part in self.parts:
            yield from () if isinstance(part, Step) else part.problems


def choose(problem: Problem[C], device: Device, settings: Settings | None = None) -> Answer[C]:
    """The caller's settings, else the best that is known."""
    if settings or not problem.tunable:
        given = tuple(str(name).upper() for name in settings or ())
        return Answer(problem.configure(device.limits, settings), None, given=given)
    return look_up(problem, Target.of(device))


def resolve(problem: Problem[Any], choice: Answer[Any] | Config, device: Device, arena: Arena) -> Node:
    """All the way down to steps."""
    answer = choice if isinstance(choice, Answer) else Answer(choice, None, given=tuple(choice.settings))
    parts = (
        part if isinstance(part, Step) else resolve(part, choose(part, device), device, arena)
        for part in problem.lower(answer.config, device.limits, arena)
    )
    return Node(problem, answer, tuple(parts))
