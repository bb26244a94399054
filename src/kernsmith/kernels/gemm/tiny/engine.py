"""The tiny engine's constraints, defaults and step."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import gcd, inf

from ....codegen import Step
from ....codegen.ptx import WARP
from ....core.dtypes import at_precision, promote
from ....core.integers import ceil_div, round_up
from ....core.layout import ALIGNMENT, Layout
from ...family import FLAG, Arena, Setting, Settings
from ...views import Grid, View, vector_width
from .. import model
from ..engine import Engine
from ..output import Output, kept_by
from ..product import as_stored, is_deep
from .kernel import Stack, TinyConfig, gemm_tiny

_LARGEST = 64
"""Of m, n and k."""
_LARGEST_ON_CPU, _FEWEST = 8, 32
"""The same for a CPU's default, and the matrices in a batch for any default."""
_LOCAL_BANDWIDTH = 125_000
"""Bytes a microsecond, on each compute unit."""
_MOST_STAGED = 40 << 10
"""Bytes of a group, by default."""
_MOST_MOVED = 128
"""Elements of one operand that a work-item stages."""


class Tiny(Engine[TinyConfig]):
    number = 4

    @property
    def unmet(self) -> str:
        sizes = self.product.sizes[:3]
        return "" if min(sizes) > 0 and max(sizes) <= _LARGEST else f"m, n and k from 1 to {_LARGEST}"

    def propose(self, given: Settings) -> TinyConfig:
        (m, n, k, _), limits, size = self.product.sizes, self.limits, self.product.precision.itemsize
        along_m, along_n = self._block()
        config = TinyConfig(
            self.number,
            min(m, along_m),
            min(n, along_n),
            MATRICES=256,
            THREADS=1,
            STAGED=int(not limits.is_cpu),
        )
        config = config.updated(given)
        config.require_within(range(1, 17), "MWI", "NWI")
        if limits.is_cpu and not config.STAGED:
            return config
        items, most = self._items(config), min(limits.max_threads, 256)
        room = min(limits.shared_bytes, _MOST_STAGED) // (size * max(m * n, (m + n) * (k + 4)))
        whole = ALIGNMENT // gcd(ALIGNMENT, *(each * size for each in (m * n, m * k, n * k)))
        matrices = max(1, min(room, most // items, round_up(max(1, 128 // items), whole)))
        config = replace(config, MATRICES=matrices).updated(given)
        threads = config.MATRICES * max(items, ceil_div(max(m, n) * k, 32))
        return replace(config, THREADS=min(limits.max_threads, round_up(threads, WARP))).updated(given)

    def constrain(self, config: TinyConfig) -> None:
        config.require_within(range(1, 17), "MWI", "NWI")
        config.require_within(range(1, 4097), "MATRICES", "THREADS")
        config.require_within(FLAG, "STAGED")
        shared_bytes = 0
        if config.STAGED:
            stacks = self._stacks(config)
            enough = config.MATRICES * self._items(config) <= config.THREADS
            config.require(enough, "with STAGED, THREADS gives each block of each matrix a work-item")
            moved = config.MATRICES * max(each.size for each in stacks) <= _MOST_MOVED * config.THREADS
            config.require(moved, f"a work-item stages at most {_MOST_MOVED} elements of an operand")
            a, b, c = (each.staged_bytes(config.MATRICES) for each in stacks)
            shared_bytes = max(a + b, c)
        config.require_fit(config.THREADS, shared_bytes, self.limits)

    def duration(self, config: TinyConfig) -> float:
        """Its kernel serves one shape only, so it is not worth compiling for a few matrices."""
        product, limits, (m, n, k, batch) = self.product, self.limits, self.product.sizes
        if batch < _FEWEST or (limits.is_cpu and max(m, n) > _LARGEST_ON_CPU):
            return inf
        if limits.is_cpu:
            return 0
        # Reads of local memory are what it can run short of, the more so where they are not vectors.
        reads = self._items(config) * (config.MWI + config.NWI) * k * product.precision.itemsize * batch
        slowness = 1 if m % 4 or k % 4 else 1.3 if product.precision.itemsize > 4 else 0.6
        reading = reads / (_LOCAL_BANDWIDTH * limits.compute_units) * slowness
        return 3 + max(reading, float(model.streaming(product.operand_bytes + product.target.nbytes, limits)))

    def space(self) -> Mapping[str, Sequence[Setting]]:
        is_cpu = self.limits.is_cpu
        return {
            **dict.fromkeys(("MWI", "NWI"), (1, 2, 3, 4, 5, 6, 8, 16)),
            "MATRICES": (1, 2, 4, 8, 16, 32, 64, 128, 256),
            "THREADS": (1,) if is_cpu else (32, 64, 96, 128, 192, 256, 512),
            "STAGED": (0,) if is_cpu else FLAG,
        }

    def lower(self, config: TinyConfig, arena: Arena) -> Iterator[Step]:
        product, stacks = self.product, self._stacks(config)
        c = Output(stacks[2].view, product.precision, *product.scalars(), kept_by(product))
        arguments = *stacks, c, Grid.of("batch", product.target.shape[:-2]), config
        yield Step(gemm_tiny, arguments, ceil_div(product.sizes.batch, config.MATRICES), config.THREADS)

    def _block(self) -> tuple[int, int]:
        """The elements of C for a work-item, along M and N."""
        m, n, _, _ = self.product.sizes
        if self.limits.is_cpu:
            return min(m, 8), 16 // min(m, 8)
        if max(m, n) <= 4:
            return m, 1
        if max(m, n) <= 7:
            return 2, 2
        return (4, 2) if max(m, n) <= (24 if self.product.precision.itemsize > 4 else 16) else (4, 4)

    def _items(self, config: TinyConfig) -> int:
        return ceil_div(self.product.sizes.m, config.MWI) * ceil_div(self.product.sizes.n, config.NWI)

    def _stacks(self, config: TinyConfig) -> list[Stack]:
        a, b, c, precision = self.product.a, self.product.b, self.product.target, self.product.precision
        stacks = []
        for name, stored, deep in (
            ("a", as_stored(a), is_deep(a)),
            ("b", as_stored(b), is_deep(b)),
            ("c", c, False),
        ):
            dtype = at_precision(promote(a.dtype, b.dtype) if name == "c" else stored.dtype, precision)
            *_, rows, run = stored.shape
            # Work-items read rows that run along K side by side, so those must start in different banks.
            pitch = run + (ALIGNMENT // dtype.itemsize) * (deep and run * dtype.itemsize % 64 == 0)
            most = max(1, ALIGNMENT // stored.dtype.itemsize)
            is_partial = name == "c" and self.product.triangular == "target"
            most = 1 if is_partial else most
            varies = is_partial or (name == "c" and (self.product.alpha or self.product.beta))
            flat = bool(config.STAGED) and not varies and pitch == run and _is_flat(stored, config.MATRICES)
            width = most if flat else gcd(run, vector_width(stored, most, self.limits))
            stacks.append(
                Stack(View.of(name, stored, width, constant=name != "c"), rows, run, deep, dtype, pitch, flat)
            )
        return stacks


def _is_flat(stack: Layout, matrices: int) -> bool:
    """Whether it is contiguous, and each group's part of it starts aligned."""
    packed = Layout.contiguous(stack.dtype, stack.shape)
    aligned = gcd(stack.alignment, matrices * packed.byte_strides[0]) == ALIGNMENT
    return stack.ndim == 3 and aligned and stack.geometry == packed.geometry
