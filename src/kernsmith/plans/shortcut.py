"""The warm path on CUDA: a binding's whole call as straight-line Python, written once for its signature.

A launch takes about 4 us, and a loop over the operands with a look-up of their signatures as long again.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Any, TypeAlias

from ..arrays import kind_of
from ..core.layout import ALIGNMENT
from ..runtime import chosen_queue

if TYPE_CHECKING:
    from .binding import Binding

Shortcut: TypeAlias = Callable[[tuple[Any, ...], Sequence[Any], Sequence[Any]], Any]
"""Given options, arrays and scalars, it makes the call and returns the result, or declines with None."""

_TEMPLATE = """
def shortcut(options, arrays, scalars):
    if len(arrays) == {count} and options == OPTIONS:
        {arrays}, = arrays
        if {recognised}:
            {addressed}
            queue = own_queue()
            if {aligned} and chosen() in (None, queue):
                if scalars:
                    scalars = check_scalars(scalars)
                {allocated}
                addresses = [{addresses}]
                (schedule(addresses).launch if {near} else launch)(queue, addresses, scalars)
                {written}
                return {result}
"""


def decline(options: tuple[Any, ...], arrays: Sequence[Any], scalars: Sequence[Any]) -> None:
    return None


def make_shortcut(binding: "Binding", arrays: Sequence[Any]) -> Shortcut:
    """For arrays that share one stream. Only this module's and the kinds' own text goes into the source."""
    recognisers = [kind_of(array).recogniser(array) for array in arrays]
    slots, last = range(len(arrays)), len(binding.layouts) - 1
    scope: dict[str, Any] = {
        "OPTIONS": binding.options,
        "chosen": chosen_queue.get,
        "launch": binding.schedule(None).launch,
        **{name: getattr(binding, name) for name in ("own_queue", "check_scalars", "schedule", "allocate", "written")},
    }
    tests, addressed = [], []
    for slot, (test, address, constants) in enumerate(recognisers):
        scope |= {f"{name}{slot}": value for name, value in constants.items()}
        tests.append(test.format(x=f"x{slot}", **{name: f"{name}{slot}" for name in constants}))
        addressed.append(f"p{slot} = " + address.format(x=f"x{slot}"))
    for slot, low, high in binding.reaches:
        scope |= {f"low{slot}": low, f"high{slot}": high}
    source = _TEMPLATE.format(
        count=len(arrays),
        arrays=", ".join(f"x{slot}" for slot in slots),
        recognised=" and ".join(tests),
        addressed="; ".join(addressed),
        aligned=" and ".join(f"p{slot} & {ALIGNMENT - 1} == {binding.layouts[slot].phase}" for slot in slots),
        allocated=f"x{last}, p{last} = allocate(x{binding.lead}, queue)" if binding.allocate else "",
        addresses=", ".join(f"p{slot}" for slot in range(last + 1)),
        near=" or ".join(f"low{slot} < p{last} - p{slot} < high{slot}" for slot, _, _ in binding.reaches) or False,
        written=f"written(x{last})" if binding.written else "",
        result=f"x{last}",
    )
    exec(_compiled(source), scope)
    shortcut: Shortcut = scope["shortcut"]
    return shortcut


@lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<kernsmith shortcut>", "exec")
