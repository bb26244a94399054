"""The axes along which the transforms of a batch lie."""

from collections.abc import Sequence

from ...core.layout import Layout
from .ports import Axis, Port


def are_columns(layout: Layout, across: int, along: int, count: int) -> bool:
    """Whether `count` neighbouring transforms lie closer together than neighbouring points."""
    return count > 1 and 0 < abs(layout.strides[across]) < abs(layout.strides[along])


def merged(ports: Sequence[Port], shape: Sequence[int], axes: Sequence[int], along: int) -> list[Axis]:
    """The fewest axes that walk these, in the sink's order unless only the source has columns."""
    source, sink = (port.guides[0] for port in ports[:2])
    axes = [axis for axis in axes if shape[axis] > 1]
    has_columns = [any(are_columns(each, axis, along, 2) for axis in axes) for each in (source, sink)]
    guide = source if has_columns == [True, False] else sink
    free = len(shape) - max(port.reach for port in ports)
    found: list[Axis] = []
    for axis in sorted(axes, key=lambda axis: -abs(guide.strides[axis])):
        extent, outer = shape[axis], found[-1].old if found else None
        if outer is not None and max(outer, axis) < free:
            strides = [each.strides for port in ports for each in port.guides]
            if all(each[outer] == each[axis] * extent for each in strides):
                extent *= found.pop().extent or 1
        found.append(Axis(axis, extent))
    return found or [Axis(None, 1)]
