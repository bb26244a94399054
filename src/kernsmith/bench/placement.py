"""Where a spelled problem's arrays lie: orders, leading dimensions, increments, offsets, planes and places.

A placed layout's slot is the number of a block of memory, and its offset counts from that block's start.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from ..arrays.array import Array, Storage
from ..core.dtypes import is_complex, real_part
from ..core.layout import ALIGNMENT, Layout
from ..fft import Planar
from ..runtime import Queue

Operands: TypeAlias = dict[str, tuple[Layout, ...]]
"""The planes of each array, in the call's order."""

ORDERS = {"C": "C", "F": "F", "row": "C", "column": "F", "col": "F"}
_PREFIXES = "ld", "inc", "off", "dist"
_ENDS = "istrides", "ostrides", "idist", "odist", "ilayout", "olayout", "inplace", "order"
_LARGEST = 1 << 40


def is_placing(name: str) -> bool:
    """No option or tuning parameter starts so."""
    return name in _ENDS or name.startswith(_PREFIXES)


def place(packed: Mapping[str, Layout], batched: bool, words: Mapping[str, Any], planes: bool) -> Operands:
    """From the arrays as they lie by default, the output last. `planes` says whether any may be planar."""
    first, last, words = next(iter(packed)), [*packed][-1], dict(words)
    if unknown := words.keys() - {*_ENDS, *(prefix + name for prefix in _PREFIXES for name in packed)}:
        raise ValueError(f"{min(unknown)} names no array; this operation has {', '.join(packed)}")
    for end, name in (("i", first), ("o", last)):
        if f"{end}dist" in words and f"dist{name}" in words:
            raise ValueError(f"give either {end}dist or dist{name}")
    if (in_place := words.get("inplace", 0)) not in (0, 1):
        raise ValueError(f"inplace must be 0 or 1, not {in_place!r}")
    alike = packed[first].dtype == packed[last].dtype and packed[first].shape == packed[last].shape
    for word in ("strides", "dist", "layout") if in_place and alike else ():
        for end, other in ("io", "oi"):
            if end + word in words:
                words.setdefault(other + word, words[end + word])

    operands: Operands = {}
    for name, layout in packed.items():
        ends = "i" * (name == first) + "o" * (name == last)
        names = [(prefix, prefix + name) for prefix in _PREFIXES]
        names += [(word, end + word) for word in ("strides", "dist", "layout") for end in ends]
        own = {word: (full, words[full]) for word, full in names if full in words}
        # In place, a real array's rows are as long as the complex one's.
        partner = packed[first if name == last else last]
        padded = in_place and ends and is_complex(partner.dtype) and not is_complex(layout.dtype)
        layout = _strided(
            layout,
            batched and name != "response",
            own,
            words.get("order"),
            2 * partner.shape[-1] if padded else 0,
        )
        count = _planes(layout, own.get("layout"), planes)
        layout = replace(layout, dtype=real_part(layout.dtype) if count > 1 else layout.dtype)
        start = _whole(*own["off"], least=0) * layout.dtype.itemsize if "off" in own else 0
        blocks = [each.slot for each in operands[first]] if in_place and name == last != first else []
        taken = sum(map(len, operands.values()))
        if blocks and len(blocks) != count:
            raise ValueError("in place, the input and the output are both planar or neither is")
        layout = replace(layout, offset=start - layout.span.start)
        operands[name] = tuple(replace(layout, slot=slot) for slot in blocks or range(taken, taken + count))
    return operands


def _strided(
    layout: Layout, batched: bool, words: Mapping[str, tuple[str, Any]], order: str | None, row: int
) -> Layout:
    """`words` holds, for each that is given, its full name and its value."""
    if not (words.keys() - {"off", "layout"} or order or row):
        return layout
    shape, strides = layout.shape[batched:], list(layout.strides[batched:])
    if order == "F":
        strides = list(Layout.contiguous(layout.dtype, shape[::-1]).strides[::-1])
    elif row:
        strides = list(Layout.contiguous(layout.dtype, (*shape[:-1], max(row, shape[-1]))).strides)
    if len(given := [words[each][0] for each in ("strides", "ld", "inc") if each in words]) > 1:
        raise ValueError(f"give either {given[0]} or {given[1]}")
    if "strides" in words:
        name, value = words["strides"]
        strides = [_whole(name, each) for each in (value if isinstance(value, tuple) else [value])]
        if len(strides) != len(shape):
            raise ValueError(f"{name} must have a stride for each of {len(shape)} axes, not {len(strides)}")
    for word, ndim, kind in (("ld", 2, "matrix"), ("inc", 1, "vector")):
        if word in words and len(shape) != ndim:
            raise ValueError(f"{words[word][0]} is for a {kind}, but that array has the shape {shape}")
    if "ld" in words:
        slow = int(order == "F" or strides[0] < strides[1])
        strides[slow] = _whole(*words["ld"], least=shape[1 - slow])
    if "inc" in words:
        strides = [_whole(*words["inc"])]
    reach = max([row, 1, *(extent * abs(stride) for extent, stride in zip(shape, strides, strict=True))])
    distance = _whole(*words["dist"]) if "dist" in words else reach
    return replace(layout, strides=(*[distance] * batched, *strides))


def _planes(layout: Layout, word: tuple[str, Any] | None, allowed: bool) -> int:
    name, value = word or ("", "interleaved")
    if value not in ("interleaved", "planar"):
        raise ValueError(f"{name} must be interleaved or planar, not {value!r}")
    if value == "planar" and not (allowed and is_complex(layout.dtype)):
        raise ValueError(f"{name}=planar is for the complex arrays of a transform")
    return 1 + (value == "planar")


def _whole(name: str, value: Any, least: int | None = None) -> int:
    if not isinstance(value, int):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    if abs(value) >= _LARGEST:
        raise ValueError(f"{name} must be below {_LARGEST:,}, not {value}")
    if least is not None and value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return value


def as_argument(planes: Sequence[Any]) -> Any:
    return Planar(*planes) if len(planes) > 1 else planes[0]


def in_slots(operands: Operands) -> list[Any]:
    """As a call's arguments, each plane at the start of the slot of its place in the call."""
    slots = iter(range(sum(map(len, operands.values()))))
    return [
        as_argument(
            [replace(each, slot=next(slots), offset=0, phase=each.offset % ALIGNMENT) for each in planes]
        )
        for planes in operands.values()
    ]


def arrays_at(operands: Operands, addresses: Mapping[int, int], owner: object, queue: Queue) -> list[Any]:
    """As a call's arguments, given the address of each block."""
    storage = Storage(owner, queue)
    return [
        as_argument(
            [Array(storage, addresses[each.slot] + each.offset, replace(each, offset=0)) for each in planes]
        )
        for planes in operands.values()
    ]


def unbacked(operands: Operands, queue: Queue) -> list[Any]:
    """Arrays with no memory behind them. A plan can be made from them, but must not be called with them."""
    slots = {each.slot for planes in operands.values() for each in planes}
    return arrays_at(operands, {slot: slot + 1 << 56 for slot in slots}, None, queue)
