"""Plans as users get them. What explains, profiles and exports one is imported when it is first needed."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import plans
from ..kernels.family import Settings
from ..plans.plan import describer
from .subject import Subject, named_options

if TYPE_CHECKING:
    from .explanation import Explanation
    from .profile import Profile


class Plan(plans.Plan):
    __doc__ = plans.Plan.__doc__

    def __init__(
        self,
        operation: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        config: Settings | None,
    ) -> None:
        describe = describer(operation)
        super().__init__(describe(*args, **kwargs), config)
        options = named_options(describe, args, kwargs, self._operation)
        self._subject = Subject(self._binding, tuple(self._addresses), self._numbers_given, options)

    def explain(self, *, target: str | None = None, compiler: bool | None = None) -> "Explanation":
        """What a call runs, and why. `target` names a GPU that need not be here, such as "sm_90a".

        Registers, spills and occupancy take a compilation each. By default the busiest kernels get one,
        as far as a quick answer allows. `compiler=True` waits for all, and False for none.
        """
        from .explanation import Explanation
        from .resources import Reports

        subject = self._subject.on(target)
        return Explanation(subject, Reports(subject.device, compiler))

    def profile(self, *, runs: int | None = None) -> "Profile":
        """Time each step on stand-ins for the arrays. By default, as many runs as take about a second."""
        from .profile import Profile

        return Profile(self._subject, runs)

    def export(
        self,
        folder: str | os.PathLike[str],
        *,
        target: str | None = None,
        data: str = "random",
        seed: int = 0,
    ) -> Path:
        """Write a reproducer that needs no kernsmith, and return its script.

        `data` is "random", "unit" or "sawtooth". It raises rather than replace a file that was edited.
        """
        from .export import export

        return export(self.explain(target=target, compiler=True), Path(folder), data, seed)


def plan(operation: Callable[..., Any], /, *args: Any, config: Settings | None = None, **kwargs: Any) -> Plan:
    """Check and compile `operation(*args, **kwargs)` without running it. `config` forces parameters."""
    return Plan(operation, args, kwargs, config)
