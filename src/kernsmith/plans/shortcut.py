"""The warm path: a binding's whole call as straight-line Python, written once for its signature.

A launch takes about 4 us, and a loop over the operands with a look-up of their signatures as long again.
"""

from collections.abc import Callable, Sequence
from textwrap import indent
from typing import TYPE_CHECKING, Any, TypeAlias

from ..core.dtypes import is_complex
from ..core.inline import Inline, define
from ..core.layout import ALIGNMENT
from ..runtime import Queue, chosen_queue

if TYPE_CHECKING:
    from .binding import Binding

Attempt: TypeAlias = Callable[[tuple[Any, ...], Sequence[Any], Sequence[Any]], Any]
"""Given options, arrays and scalars, it makes the call and returns the result, or declines with None."""

_BODY = """\
if {recognised}:
    {addressed}
    queue = USUAL_QUEUE if {is_usual} else own_queue()
    if {aligned} and (chosen() is None or chosen() == queue) and {numeric}:
        {allocated}
        {awaited}
        if {near}:
            schedule([{addresses}]).launch(queue, [{addresses}], scalars)
        else:
{launched}
        {reported}
        return {result}
"""
_ATTEMPT = """\
def attempt(options, arrays, scalars):
    try:
        is_alike = len(arrays) == {count} and options == {options}
    except (ValueError, RuntimeError):  # an array among them has no truth value
        return None
    if is_alike:
        {arrays}, = arrays
        {lifting}
{body}
"""
_CALL = """\
def call({inputs}{output}=None, /, *, out=None, **changes):
    if out is not None:
        if {output} is not None:
            return otherwise({inputs}{output}, out=out, **changes)
        {output} = out
    if {output} {presence} None:
        scalars = changed(changes) if changes else SCALARS
{body}
    return otherwise({inputs}{output}, **changes)
"""
_CALL_ON_ARRAYS = """\
def call(*arrays, **changes):
    if len(arrays) in {counts} and "out" not in changes:
        scalars = changed(changes) if changes else SCALARS
        {lifting}
        if len(arrays) == {counts[0]}:
            {own}, = arrays
        elif changes:
            return otherwise(*arrays, **changes)
        else:
            {own}, {lifted}, = arrays
{body}
    return otherwise(*arrays, **changes)
"""


def decline(options: tuple[Any, ...], arrays: Sequence[Any], scalars: Sequence[Any]) -> None:
    return None


class Shortcut:
    """For arrays of one kind that share one queue."""

    def __init__(self, binding: "Binding", arrays: Sequence[Any]) -> None:
        self._names = names = [f"array{slot}" for slot in range(len(binding.operation.operands))]
        self._count, last, slots = len(arrays), len(names) - 1, range(len(arrays))
        self._scope = scope = {
            name: getattr(binding, name) for name in ("own_queue", "numbers", "schedule", "allocate")
        }
        is_fixed = isinstance(binding.own_queue, Queue)
        scope |= {
            "OPTIONS": binding.options,
            "OWN_OPTIONS": binding.options[:-1],
            "USUAL_QUEUE": binding.own_queue if is_fixed else binding.context.device.queue,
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
        events = [kind.events.format(x=name) for name in names if binding.has_events]
        body = _BODY.format(
            recognised=kind.test.paste(scope, **{f"x{slot}": names[slot] for slot in slots}),
            addressed="; ".join(f"p{slot} = {kind.address.paste(scope, x=names[slot])}" for slot in slots),
            is_usual=is_fixed or kind.is_default.paste(scope),
            aligned=f"not ({unaligned}) & {ALIGNMENT - 1}",
            numeric=_numeric(binding).paste(scope),
            allocated=f"{names[last]}, p{last} = allocate({names[binding.lead]}, queue)"
            * bool(binding.allocate),
            near=" or ".join(near) or False,
            addresses=addresses,
            launched=indent(getattr(launch, "inline", calling).paste(scope), " " * 12),
            awaited=f"queue.wait_for({' + '.join(events)})" * bool(events),
            reported=("\n" + " " * 8).join([*(f"queue.report_to({each})" for each in events), *written]),
            result=", ".join(outputs),
        )
        self._body = indent(body, " " * 8)
        self.attempt = self.direct = self._attempt("OPTIONS", names[: self._count])
        """The second takes a call as it is described, with any arrays still among its scalars."""
        self._lifting: tuple[str, list[str], list[str]] | None = None
        if lifted := (operation := binding.operation).lifted:
            slots_of = {name: names[operation.operands.index(name)] for name in lifted}
            numbers = ("1" if name in lifted else f"_{name}" for name in operation.scalars)
            lifting = "".join(f"{slots_of.get(name, '_' + name)}, " for name in operation.scalars)
            lifting += f"= scalars; scalars = {', '.join(numbers)},"
            own = [name for name in names[: self._count] if name not in slots_of.values()]
            self.direct = self._attempt("OWN_OPTIONS", own, lifting)
            self._lifting = lifting, own, list(slots_of.values())

    def _attempt(self, options: str, arrays: Sequence[str], lifting: str = "") -> Attempt:
        fields = {"count": len(arrays), "options": options, "arrays": ", ".join(arrays), "lifting": lifting}
        return define(_ATTEMPT.format(**fields, body=self._body), "attempt", self._scope)

    def as_call(
        self,
        scalars: Sequence[Any],
        changed: Callable[[dict[str, Any]], Sequence[Any]],
        otherwise: Callable[..., Any],
    ) -> Callable[..., Any]:
        """The same with a plan's signature. What it declines goes to `otherwise`."""
        if self._lifting:
            lifting, own, lifted = self._lifting
            # Scalars follow the other arrays only where the output is among those.
            counts = len(own), len(own) + len(lifted) * (self._count == len(self._names))
            listed = {"own": ", ".join(own), "lifted": ", ".join(lifted)}
            source = _CALL_ON_ARRAYS.format(counts=counts, lifting=lifting, **listed, body=self._body)
        else:
            *inputs, output = self._names
            presence = "is" if self._count == len(inputs) else "is not"
            arguments = "".join(f"{name}, " for name in inputs)
            source = _CALL.format(inputs=arguments, output=output, presence=presence, body=self._body)
        scope = {"SCALARS": scalars, "changed": changed, "otherwise": otherwise}
        return define(source, "call", self._scope | scope)


def _numeric(binding: "Binding") -> Inline:
    """A test that leaves `scalars` as checked Python numbers. Most are those already."""
    operation, tests, constants = binding.operation, [], {}
    for i, name in enumerate(operation.scalars):
        may_be_complex = is_complex(binding.layouts[-1].dtype) and name not in operation.reals
        constants[f"types{i}"] = frozenset([int, float, *[complex] * may_be_complex])
        tests.append(f"type(scalars[{i}]) in {{types{i}}}")
        tests += [f"not scalars[{i}]"] * bool(binding.allocate and name == operation.keeps)
    return Inline(f"({' and '.join(tests) or True} or (scalars := numbers(scalars)) is not None)", constants)
