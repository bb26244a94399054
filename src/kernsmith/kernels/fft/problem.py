"""A batch of transforms as a problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, log2, prod
from typing import Any

from ...codegen import Step
from ...core.dtypes import DType, HostArray, at_precision, real_part
from ...core.errors import ConfigError
from ...core.integers import ceil_power_of_two, largest_prime
from ...core.layout import Layout
from ...core.limits import BOUNDLESS, Limits
from ...core.overlap import share_rows
from ..copy.config import SECTOR_BYTES
from ..family import FLAG, VECTOR_WIDTHS, Arena, Judge, Key, Problem, Setting, Settings, ragged
from . import chirp, cosine, defaults, planner
from .batch import are_columns, merged
from .config import LARGEST_PRIME, LARGEST_RADIX, FftConfig, Form
from .passes import in_chunks
from .ports import Axis, Port, Stored
from .reference import judge_transform
from .steps import step_for
from .work import FILLING_BYTES, Side, Work


@dataclass(frozen=True)
class Fft(Problem[FftConfig]):
    """sink = scale * transform(source). The ports have the batch's axes, and then one for each length."""

    source: Port
    sink: Port
    dtype: DType
    """The complex type of the arithmetic."""
    kind: str = "complex"
    """"complex"; "real" to half a spectrum; "hermitian", from half a spectrum; or one of cosine.KINDS."""
    inverse: bool = False
    """Whether the exponent is positive."""
    scale: float = 1.0
    response: Port | None = None
    """Makes it a filter: the spectrum is multiplied by this and transformed back, unscaled."""
    orthogonal: bool = False
    """Whether a cosine transform weighs its end points so."""
    aliased: bool = False
    """Whether a transform's results may take the place of its own points."""
    batch: tuple[int, ...] = ()
    lengths: tuple[int, ...] = ()
    filled: tuple[int, ...] = ()
    """If given, the source is zero past these extents."""

    family = "fft"
    version = 1
    tunes_passes = True

    def over(self, shape: Sequence[int], axes: Sequence[int], **changes: Any) -> "Fft":
        """A problem like this along some axes of ports that have this shape, in its normal form.

        That has the fewest axes, in the order of memory. A half spectrum's axis is the last of `axes`.
        """
        new = replace(self, **changes)
        ports = [port for port in (new.source, new.sink, new.response) if port]
        strides = new.sink.guides[0].strides
        free, last = (axes[:-1], axes[-1:]) if new.kind in ("real", "hermitian") else (axes, ())
        long = [axis for axis in free if shape[axis] > 1 or new.is_cosine]
        kept = [*sorted(long, key=lambda axis: -abs(strides[axis])), *last] or [axes[-1]]
        batch = merged(ports, shape, [axis for axis in range(len(shape)) if axis not in axes], kept[-1])
        source, sink, *response = (port.reindexed([*batch, *map(Axis, kept)]) for port in ports)
        new = replace(
            new,
            source=source,
            sink=sink,
            response=next(iter(response), None),
            batch=tuple(axis.extent or 1 for axis in batch),
            lengths=tuple(shape[axis] for axis in kept),
        )
        filled = tuple(new.filled[axes.index(axis)] for axis in kept) if new.filled else ()
        return replace(new, filled=() if filled == new.source_shape else filled)

    @property
    def is_cosine(self) -> bool:
        return self.kind in cosine.KINDS

    @property
    def may_share(self) -> bool:
        """Whether two passes can each take a factor of one of its dimensions."""
        return self.kind in ("complex", "real") and not self.response

    @property
    def count(self) -> int:
        return prod(self.batch)

    @property
    def source_shape(self) -> tuple[int, ...]:
        return self._shape(self.kind == "hermitian")

    @property
    def sink_shape(self) -> tuple[int, ...]:
        return self._shape(self.kind == "real" and not self.response)

    @cached_property
    def packed_rows(self) -> Layout | None:
        """The source's array, as rows that follow each other without gaps and are read whole."""
        base = self.source.base
        if not base or len(base.planes) > 1 or len(self.batch) > 1 or self.filled:
            return None
        layout = base.planes[0]
        row = prod(layout.shape[1:])
        packed = layout.strides == Layout.contiguous(layout.dtype, layout.shape).strides
        if not (packed and 0 < row <= prod(self.lengths)):
            return None
        return layout.with_axes([(self.count, row), (row, 1)])

    @property
    def gatherable(self) -> int:
        """The elements in a row of the sink's array, if a kernel's GATHER has room for them, and else 0."""
        base = self.sink.base
        if not base or len(base.planes) > 1 or len(self.lengths) > 1:
            return 0
        size, dtype = base.planes[0].shape[-1], at_precision(base.planes[0].dtype, self.dtype)
        return size * (size * dtype.itemsize <= self._form.row_bytes)

    @cached_property
    def work(self) -> Work:
        unpadded = chirp.length_behind(self.response)  # Bluestein's filter reads and writes no more

        def side(port: Port, shape: tuple[int, ...], dtype: DType) -> Side:
            guide = port.guides[0]
            columns = are_columns(guide, len(self.batch) - 1, guide.ndim - 1, self.batch[-1])
            points = min(prod(shape), unpadded or prod(shape))
            aligned = not columns or guide.byte_strides[-1] % SECTOR_BYTES == 0
            return Side(points, dtype.itemsize, columns, aligned, cosine.scatters(port))

        source, sink = self._types
        work = Work(
            self._form,
            side(self.source, self.source_shape, source),
            side(self.sink, self.sink_shape, sink),
            batch=min(max(VECTOR_WIDTHS), ceil_power_of_two(self.count)),
            packed=self.packed_rows is not None,
            gatherable=self.gatherable > 0,
        )
        is_few = self.count * work.nbytes < FILLING_BYTES and not work.is_light
        return work._replace(few=is_few * ceil_power_of_two(self.count))

    @cached_property
    def key(self) -> Key:
        sides = self.work.source, self.work.sink
        forms = " to ".join("columns" if side.columns else "rows" for side in sides)
        kind = f", {self.kind}" * (self.kind != "complex") + ", filter" * bool(self.response)
        layout = f"length {'x'.join(map(str, self.lengths))}, {forms}{kind}"
        return Key(self.family, self.dtype.name, "", layout, (self.count,))

    @property
    def flops(self) -> float:
        size, ways = prod(self.lengths), 2 if self.response else 1
        return (5 if self.kind == "complex" else 2.5) * ways * self.count * size * log2(size)

    @property
    def traffic(self) -> int:
        sides = (self.source, self.filled or self.source_shape), (self.sink, self.sink_shape)
        return self.count * sum(
            prod(shape) * guide.dtype.itemsize for port, shape in sides for guide in port.guides
        )

    def as_fourier(self) -> "Fft":
        """Of a cosine transform along one axis."""
        source, sink, kind, length, inverse = cosine.reduced(
            self.kind, self.lengths[0], self.source, self.sink, self.dtype, self.orthogonal
        )
        return replace(self, source=source, sink=sink, kind=kind, lengths=(length,), inverse=inverse)

    def as_filter(self, length: int) -> "Fft":
        """By Bluestein's algorithm."""
        source, response, sink = chirp.chirped(
            self.kind, self.lengths[0], length, self.source, self.sink, self.dtype, self.inverse
        )
        return replace(
            self,
            source=source,
            sink=sink,
            response=response,
            kind="complex",
            inverse=False,
            lengths=(length,),
        )

    def propose(self, limits: Limits, given: Settings) -> FftConfig:
        asked = FftConfig().updated(given)
        if self.is_cosine and len(self.lengths) == 1:
            return self.as_fourier().propose(limits, given)
        if asked.PADDED:
            self._constrain_padded(asked)
            inner = self.as_filter(asked.PADDED).propose(limits, {**given, "PADDED": 0})
            return replace(inner, PADDED=asked.PADDED)
        if asked.SPLIT or asked.INNER:
            return asked
        if not asked.RADICES or self.is_cosine:
            config = planner.best(self, limits).config
        else:
            config = self._with_radices(asked, limits)
        config = config.updated(
            {name: value for name, value in given.items() if value != () and name != "PADDED"}
        )
        if "LANES" not in given:
            return replace(config, LANES=1 if config.GATHER else gcd(config.LANES, config.ROWS))
        return config if "ROWS" in given or not limits.is_cpu else replace(config, ROWS=config.LANES)

    def constrain(self, config: FftConfig, limits: Limits) -> None:
        ndim = len(self.lengths)
        if self.is_cosine and ndim == 1:
            self.as_fourier().constrain(config, limits)
        elif config.PADDED:
            self._constrain_padded(config)
            config.require(not config.INNER, "PADDED has no INNER")
            self.as_filter(config.PADDED).constrain(replace(config, PADDED=0), limits)
        elif config.SPLIT:
            config.require(
                0 <= config.INNER < ndim and (config.INNER > 0 or ndim == 1),
                "SPLIT is for one dimension, or for that before the INNER ones",
            )
            config.require(
                not config.INNER or (len(config.SPLIT) == 2 and self.may_share),
                "SPLIT with INNER has two factors, and is for a transform of complex or real points",
            )
            length = self.lengths[-config.INNER - 1]
            config.require(
                len(config.SPLIT) > 1 and min(config.SPLIT) > 1, "SPLIT has several factors, each above 1"
            )
            config.require(prod(config.SPLIT) == length, f"the product of SPLIT is the length, {length}")
        elif config.INNER or self.is_cosine:
            most = ndim - (not self.response)
            config.require(
                0 < config.INNER <= most, f"INNER is at most {most}, and positive for a cosine transform"
            )
        else:
            config.constrain_kernel(self.work.form, limits)

    def space(self, limits: Limits) -> Mapping[str, Sequence[Setting]]:
        if self.is_cosine:
            return self.as_fourier().space(limits) if len(self.lengths) == 1 else {}
        default = self.configure(limits)
        if default.SPLIT or default.INNER:
            if default.PADDED:
                return {"PADDED": planner.paddings(self, 8)}
            others = [*planner.divisions(self, limits, 16), *planner.sharings(self, limits)]
            return {
                name: list({each.settings[name]: None for each in (default, *others)})
                for name in ("SPLIT", "INNER")
            }
        inner = self.as_filter(default.PADDED) if default.PADDED else self
        shapes = defaults.shapes_of(inner.work, limits)
        raders = list(dict.fromkeys(each.RADER for each in shapes))
        return {
            **({"PADDED": [default.PADDED]} if default.PADDED else {}),
            "RADICES": list(dict.fromkeys([default.RADICES, *(each.RADICES for each in shapes)])),
            **({"RADER": raders} if any(raders) else {}),
            "ROWS": (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256),
            "THREADS": (1,) if limits.is_cpu else (*range(32, 513, 32), 768, 1024),
            "LANES": VECTOR_WIDTHS if limits.is_cpu else (1,),
            "SLICES": (1,) if limits.is_cpu else (1, 2),
            "POWERS": FLAG,
            "RESIDENTS": (0, 1, 2, 3, 4, 6, 8) if limits.backend == "cuda" else (0,),
            "AHEAD": (0, 1024, 2048, 3072, 4096, 6144) if limits.prefetches else (0,),
            "GATHER": FLAG if inner.work.may_gather and not limits.is_cpu else (0,),
            "CLUSTER": (1,) if inner.work.is_light else range(1, limits.cluster + 1),
        }

    def suggestions(self, limits: Limits) -> list[Settings]:
        if self.is_cosine:
            return self.as_fourier().suggestions(limits) if len(self.lengths) == 1 else []
        if self.work.is_light:
            return []
        others: list[Settings] = [each.settings for each in planner.divisions(self, limits, 1)]
        shapes = defaults.promising(self.work, limits, 4)
        others += [
            {name: each.settings[name] for name in ("RADICES", "RADER", "CLUSTER", "GATHER")}
            for each in shapes
        ]
        return [*others, *({"PADDED": length} for length in planner.paddings(self, 4))]

    def lower(self, config: FftConfig, limits: Limits, arena: Arena) -> Iterator[Step | Problem[Any]]:
        if self.is_cosine and len(self.lengths) == 1:
            yield from self.as_fourier().lower(config, limits, arena)
        elif config.PADDED:
            yield from self.as_filter(config.PADDED).lower(replace(config, PADDED=0), limits, arena)
        elif config.SPLIT or config.INNER:
            yield from in_chunks(self, config, arena)
        else:
            yield step_for(self, config, limits)

    def in_place(self, read: int, written: int) -> bool:
        sources = [guide for guide in self.source.guides if guide.slot == read]
        targets = [guide for guide in self.sink.guides if guide.slot == written]
        return len(sources) == len(targets) == 1 and share_rows(sources[0], targets[0])

    def overwriting(self) -> "Fft":
        return replace(self, aliased=True)

    @property
    def target(self) -> Layout:  # type: ignore[override]
        return self.sink.guides[0]

    @property
    def layouts(self) -> dict[str, Layout]:
        ports = {"source": self.source, "response": self.response, "target": self.sink}
        return {name: port.guides[0] for name, port in ports.items() if port}

    def standalone(self) -> "Fft":
        return self._plain(self.batch)

    def relatives(self) -> Iterator["Fft"]:
        """With enough rows for the error bound, which is for a batch."""
        size = prod(self.lengths)
        for most in (min(37 + 512 // size, 1 + (1 << 20) // size), min(4099, 1 + (1 << 22) // size)):
            *outer, last = map(ragged, self.batch)
            batch = (*(min(extent, 3) for extent in outer), min(last, most))
            if prod(batch) * size >= 256 and batch != self.batch:
                yield self._plain(batch)

    def judge(self, read: Callable[[Layout], HostArray], scalars: Sequence[complex]) -> Judge:
        response = read(self.response.guides[0]) if self.response else None
        points = read(self.source.guides[0])
        return judge_transform(
            points, self.lengths, self.dtype, self.kind, self.inverse, self.scale, response
        )

    def _with_radices(self, asked: FftConfig, limits: Limits) -> FftConfig:
        """The rows and threads that suit the stages asked for."""
        shape = FftConfig(asked.RADICES, CLUSTER=asked.CLUSTER, GATHER=asked.GATHER, RADER=asked.RADER)
        if not shape.RADER and max(shape.RADICES) > LARGEST_RADIX:
            likely = defaults.promising(self.work, BOUNDLESS, 99)
            shape = replace(shape, RADER=next((each.RADER for each in likely if each.RADER), ()))
        # SLICES, which is yet to be chosen, may halve the local memory.
        shape.constrain_kernel(self.work.form, replace(limits, shared_bytes=BOUNDLESS.shared_bytes))
        rated = defaults.for_kernel(self.work, limits, shape)
        return rated.config if rated else shape

    def _plain(self, batch: tuple[int, ...]) -> "Fft":
        """The same work between packed arrays of the arithmetic's types, with nothing fused in."""

        def stored(port: Port, slot: int, dtype: DType, shape: tuple[int, ...]) -> Stored:
            guide = (port.guides or self.sink.guides)[0]
            return Stored.of(guide.arranged(Layout.contiguous(dtype, (), slot), (*batch, *shape)))

        response = None
        if self.response:
            half = self._shape(self.kind == "real")
            response = Stored.of(
                Layout.contiguous(self.dtype, half, 1).broadcast((*batch, *half)), constant=True
            )
        source, sink = self._types
        return replace(
            self,
            source=stored(self.source, 0, source, self.source_shape),
            sink=stored(self.sink, 1 + bool(response), sink, self.sink_shape),
            response=response,
            batch=batch,
            orthogonal=False,
            aliased=False,
            filled=(),
        )

    @property
    def _form(self) -> Form:
        way = "both" if self.response else "back" if self.kind == "hermitian" else "there"
        return Form(self.lengths, self.dtype, self.kind != "complex", way)  # type: ignore[arg-type]

    @property
    def _types(self) -> tuple[DType, DType]:
        """Of the source's points, and of the sink's."""
        real = real_part(self.dtype)
        complex_source = self.kind in ("complex", "hermitian")
        complex_sink = self.kind == "complex" or (self.kind == "real" and not self.response)
        return self.dtype if complex_source else real, self.dtype if complex_sink else real

    def _shape(self, halved: bool) -> tuple[int, ...]:
        return (*self.lengths[:-1], self.lengths[-1] // 2 + 1) if halved else self.lengths

    def _constrain_padded(self, config: FftConfig) -> None:
        if len(self.lengths) > 1 or self.response:
            raise ConfigError("PADDED is for transforms of one dimension, and not for filters")
        least = chirp.shortest(self.kind, self.lengths[0])
        config.require_within(range(least, 4 * least + 65), "PADDED")
        config.require(
            largest_prime(config.PADDED) <= LARGEST_PRIME, f"PADDED has no prime factor above {LARGEST_PRIME}"
        )
