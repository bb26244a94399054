"""One kernel launch, and the source that it needs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..core.limits import Limits
from .arguments import NARROW, Buffer, Scalar, Size, Table
from .dialects import dialect_for
from .kernel import Kernel
from .listing import Listing
from .tensor_map import DECLARATION, TensorMap

A = TypeVar("A", Buffer, Scalar, Size, Table, TensorMap)
T = TypeVar("T")

_PARAMETERS = Buffer, Scalar, Table, Size, TensorMap
_FAMILIES = "kernsmith.kernels."


class Source(NamedTuple):
    text: str
    shared_bytes: int


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """Launch `groups` groups of `threads` threads of the kernel that `generator(k, *arguments)` writes.

    The arguments are constants, Buffers, Scalars, TensorMaps, Tables and Sizes, nested at will in tuples and
    dataclasses. The last five kinds become the kernel's parameters, in that order.
    """

    generator: Callable[..., None]
    arguments: tuple[Any, ...]
    groups: int
    threads: int
    residents: int = 0
    """Groups that should fit on a compute unit at once, which caps their registers. 0 sets no cap."""
    cluster: int = 1
    """Consecutive groups that run together."""

    def __repr__(self) -> str:
        return f"<Step {self.name}: {self.groups} groups of {self.threads}>"

    @property
    def name(self) -> str:
        return self.generator.__name__

    @cached_property
    def buffers(self) -> list[Buffer]:
        return self._collect(Buffer)

    @cached_property
    def scalars(self) -> list[Scalar]:
        return self._collect(Scalar)

    @cached_property
    def maps(self) -> list[TensorMap]:
        return self._collect(TensorMap)

    @cached_property
    def tables(self) -> list[Table]:
        return self._collect(Table)

    @cached_property
    def sizes(self) -> list[Size]:
        return self._collect(Size)

    @cached_property
    def wide(self) -> bool:
        """Whether sizes and offsets need 64 bits."""
        reaches: list[Buffer | Size] = [*self.buffers, *self.sizes]
        return self.groups >= NARROW or any(argument.needs_width for argument in reaches)

    @cached_property
    def identity(self) -> str:
        """Equal for two steps only if, on one device, their sources are equal. It costs no generation."""
        return repr((self.name, self.arguments, self.threads, self.residents, self.cluster, self.wide))

    def key(self, limits: Limits) -> str:
        """What its compiled kernel is kept under. The cache's version covers only the package's families."""
        if str(self.generator.__module__).startswith(_FAMILIES):
            return self.identity
        return repr(self.source(limits))

    def source(self, limits: Limits) -> Source:
        dialect = dialect_for(limits)
        listing = Listing(dialect, self.wide)
        with listing.active():
            k = Kernel(listing, self.threads, self.cluster)
            self.generator(k, *self.arguments)
            parameters, setup = self._parameters(listing)
        assert k.shared_bytes <= limits.shared_bytes, f"{self.name} outgrew the constraints of its config"
        if k.shared_bytes:
            setup.append(dialect.shared(k.shared_bytes))
        signed, unsigned = (dialect.type(np.dtype(f"{kind}{8 if self.wide else 4}")) for kind in "iu")
        lines = [
            *dialect.definitions,
            f"typedef {signed} index;",
            f"typedef {unsigned} uindex;",
            "",
            dialect.header(self.name, self.threads, self.residents, self.cluster) + "(",
            ",\n".join(f"    {parameter}" for parameter in parameters) + ") {",
            *(f"  {line}" for line in setup),
            *listing.lines,
            "}\n",
        ]
        return Source("\n".join(lines), k.shared_bytes)

    def _parameters(self, listing: Listing) -> tuple[list[str], list[str]]:
        dialect, parameters, setup = listing.dialect, [], []

        def add_pointer(memory: Buffer | Table) -> None:
            pointer_type = f"{memory.type} {dialect.restrict}" if memory.constant else memory.type
            carriers, statements = dialect.buffer(pointer_type, memory.name, isinstance(memory, Table))
            parameters.extend(carriers)
            setup.extend(statements)

        for buffer in self.buffers:
            add_pointer(buffer)
        parameters += [f"{dialect.type(scalar.dtype)} {scalar}" for scalar in self.scalars]
        for tensor_map in self.maps:
            dialect.definitions[DECLARATION] = None
            parameters.append(f"const __grid_constant__ TensorMap {tensor_map.name}")
        for table in self.tables:
            add_pointer(table)
        return parameters + [f"index {size}" for size in self.sizes], setup

    def find(self, kind: type[T]) -> list[T]:
        """The arguments of a type, however deeply they are nested."""
        return list(_walk(self.arguments, kind))

    def _collect(self, kind: type[A]) -> list[A]:
        return [leaf for leaf in self._leaves if isinstance(leaf, kind)]

    @cached_property
    def _leaves(self) -> list[object]:
        return list({id(leaf): leaf for leaf in _walk(self.arguments, _PARAMETERS)}.values())


def _walk(tree: object, kinds: type | tuple[type, ...]) -> Iterator[Any]:
    if isinstance(tree, kinds):
        yield tree
    elif isinstance(tree, tuple):
        for branch in tree:
            yield from _walk(branch, kinds)
    elif is_dataclass(tree):
        for member in fields(tree):
            yield from _walk(getattr(tree, member.name), kinds)
