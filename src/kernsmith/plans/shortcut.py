"""The warm path on CUDA: a binding's whole call as straight-line Python, written once for its signature.

A launch takes about 4 us, and a loop over the operands with a look-up of their signatures as long again.
"""

from collections.abc import Callable, Sequence
from textwrap import indent
from typing import TYPE_CHECKING, Any, TypeAlias

from ..core.inline import Inline, define
from ..core.layout import ALIGNMENT
from ..runtime import chosen_queue

if TYPE_CHECKING:
    from .binding import Binding

Attempt: TypeAlias = Callable[[tuple[Any, ...], Sequence[Any], Sequence[Any]], Any]
"""Given options, arrays and scalars, it makes the call and returns the result, or declines with None."""

_BODY = """\
if {recognised}:
    {addressed}
    queue = DEFAULT_QUEUE if {is_default} else own_queue()
    if {aligned} and (chosen() is None or chosen() == queue):
        {checked}
        {allocated}
        if {near}:
            schedule([{addresses}]).launch(queue, [{addresses}], scalars)
        else:
{launched}
        {written}
        return {result}
"""
_ATTEMPT = """\
def attempt(options, arrays, scalars):
    if len(arrays) == {count} and options == OPTIONS:
        {arrays}, = arrays
{body}
"""
_CALL = """\
def call({inputs}{output}=None, /, *, out=None, **changes):
    if out is not None:
        if {output} is not None:
            return otherwise({inputs}{output}, out=out, **changes)
        {output} = out
    if {output} {presence} None and (scalars := changed(changes) if changes else SCALARS) is not None:
{body}
    return otherwise({inputs}{output}, **changes)
"""


def decline(options: tuple[Any, ...], arrays: Sequence[Any], scalars: Sequence[Any]) -> None:
    return None


class Shortcut:
    """For arrays of one kind that share one stream."""

    def __init__(self, binding: "Binding", arrays: Sequence[Any]) -> None:
        self._names = names = [f"array{slot}" for slot in range(len(binding.operation.operands))]
        self._count, last, slots = len(arrays), len(names) - 1, range(len(arrays))
        self._scope = scope = {
            name: getattr(binding, name) for name in ("own_queue", "check_scalars", "schedule", "allocate")
        }
        scope |= {
            "OPTIONS": binding.options,
            "DEFAULT_QUEUE": binding.context.device.queue,
            "chosen": chosen_queue.get,
        }
        kind = binding.kinds[0].recogniser(arrays)
        addresses, phases = (
            ", ".join(f"p{slot}" for slot in range(last + 1)),
            [each.phase for each in binding.layouts],
        )
        launch = binding.schedule(None).launch
        calling = Inline(f"{{launch}}(queue, [{addresses}], scalars)", {"launch": launch})
        near = [
            Inline(f"{{low}} < p{output} - p{slot} < {{high}}", {"low": low, "high": high}).paste(scope)
            for slot, output, low, high in binding.reaches
        ]
        unaligned = " | ".join(f"p{slot} ^ {phases[slot]}" if phases[slot] else f"p{slot}" for slot in slots)
        outputs = names[binding.operation.inputs :]
        written = [] if binding.allocate else [kind.written.paste(scope, x=name) for name in outputs]
        body = _BODY.format(
            recognised=kind.test.paste(scope, **{f"x{slot}": names[slot] for slot in slots}),
            addressed="; ".join(f"p{slot} = {kind.address.format(x=names[slot])}" for slot in slots),
            is_default=kind.is_default.paste(scope),
            aligned=f"not ({unaligned}) & {ALIGNMENT - 1}",
            checked="scalars = check_scalars(scalars)" * bool(binding.operation.scalars),
            allocated=f"{names[last]}, p{last} = allocate({names[binding.lead]}, queue)"
            * bool(binding.allocate),
            near=" or ".join(near) or False,
            addresses=addresses,
            launched=indent(getattr(launch, "inline", calling).paste(scope), " " * 12),
            written=("\n" + " " * 8).join(written),
            result=", ".join(outputs),
        )
        self._body = indent(body, " " * 8)
        source = _ATTEMPT.format(count=self._count, arrays=", ".join(names[: self._count]), body=self._body)
        self.attempt: Attempt = define(source, "attempt", scope)

    def as_call(
        self,
        scalars: Sequence[Any],
        changed: Callable[[dict[str, Any]], Sequence[Any] | None],
        otherwise: Callable[..., Any],
    ) -> Callable[..., Any]:
        """The same with a plan's signature. What it or `changed` declines goes to `otherwise`."""
        *inputs, output = self._names
        presence = "is" if self._count == len(inputs) else "is not"
        listed = "".join(f"{name}, " for name in inputs)
        source = _CALL.format(inputs=listed, output=output, presence=presence, body=self._body)
        return define(
            source, "call", self._scope | {"SCALARS": scalars, "changed": changed, "otherwise": otherwise}
        )
