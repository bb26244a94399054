"""A window that slides over images."""

import operator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Window:
    """Each field is for the height and then the width."""

    kernel: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]

    @staticmethod
    def of(kernel: Any, stride: Any, padding: Any, dilation: Any) -> "Window":
        """From a call's options, each one whole number or two."""
        return Window(
            _pair("kernel", kernel, 1),
            _pair("stride", stride, 1),
            _pair("padding", padding, 0),
            _pair("dilation", dilation, 1),
        )

    def places(self, image: tuple[int, ...]) -> tuple[int, ...]:
        """How many it takes on each axis of an image of this height and width."""
        axes = zip(image, self.kernel, self.stride, self.padding, self.dilation, strict=True)
        return tuple(
            (size + 2 * pad - spread * (taps - 1) - 1) // step + 1 for size, taps, step, pad, spread in axes
        )


def _pair(name: str, given: Any, least: int) -> tuple[int, int]:
    try:
        first, second = map(operator.index, given if isinstance(given, tuple | list) else (given, given))
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a whole number or a pair of them, not {given!r}") from None
    if min(first, second) < least:
        raise ValueError(f"{name} must be at least {least}, not {given!r}")
    return first, second
