"""A product, transform or copy whose arrays lie as its spelling says."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.dtypes import HostArray
from ..fft import Planar
from ..linalg import copy
from ..plans import plan
from ..runtime import current_queue
from .case import Case
from .placement import random_blocks, uploaded
from .spec import Spec


class PlacedCase(Case):
    """No peer takes it."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self._blocks = spec, random_blocks(spec.operands)
        *self.host, old = (
            _joined([each.view(self._blocks[each.slot]) for each in planes])
            for planes in spec.operands.values()
        )
        self._old = 1.0 if spec.options.get("beta") else np.nan
        self._in_place = bool(spec.placement.get("inplace"))
        if self._in_place and spec.options.get("beta"):
            raise ValueError("bench takes no beta with inplace=1")
        self.out = old  # type: ignore[assignment]  # only its shape and type are used
        self._upload()
        args, kwargs = spec.call([*self.inputs, self._target])
        self.plan = plan(spec.function, *args, **kwargs, config=spec.config)
        self._checks = list(self._sample())

    def run(self) -> None:
        self.plan(*self.inputs, out=self._target)

    def error(self, run: Callable[[], Any]) -> float:
        self._upload()
        planes = self._target if isinstance(self._target, Planar) else [self._target]
        for plane in () if self._in_place else planes:
            copy(np.broadcast_to(np.array(self._old, plane.dtype), plane.shape), plane)
        run()
        result = _joined([each.numpy() for each in planes])
        return float(np.max([judge(result[key]) for key, judge in self._checks]))

    def _upload(self) -> None:
        *self.inputs, self._target = uploaded(self.spec.operands, self._blocks, current_queue())


def _joined(planes: Sequence[HostArray]) -> HostArray:
    return planes[0] if len(planes) == 1 else planes[0] + 1j * planes[1]
