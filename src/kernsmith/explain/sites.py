"""Each step in its place: the problems that it serves, its role, and its share of their work."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from ..codegen import Source, Step
from ..core.layout import SCRATCH, Layout
from ..core.limits import Limits
from ..plans.tree import Node
from . import wording
from .accesses import Access, Pattern
from .subject import Subject


@dataclass(frozen=True, eq=False)
class Kernel:
    number: int
    """Of the first step that runs it."""
    step: Step
    limits: Limits

    @cached_property
    def source(self) -> Source:
        return self.step.source(self.limits)

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.step, self.source)


@dataclass(frozen=True, eq=False)
class Site:
    subject: Subject
    number: int
    """From 1."""
    step: Step
    nodes: tuple[Node, ...]
    """The outermost first."""
    kernel: Kernel

    @property
    def generator(self) -> str:
        return wording.generator(self.step, self.nodes)

    @cached_property
    def operands(self) -> dict[str, tuple[Layout, Access]]:
        """By the names of the parameters."""
        layouts = {each.name: each.layout for each in self.step.buffers}
        layouts |= {each.name: each.layout for each in self.step.maps}
        return {name: (layout, self.kernel.pattern.accesses[name]) for name, layout in layouts.items()}

    @cached_property
    def read(self) -> list[Layout]:
        """Without what only a fallback reads, or only a scalar that is not 0 would."""
        rare = wording.fallbacks(self.step)
        return [
            layout
            for name, (layout, access) in self.operands.items()
            if access.reads
            and name not in rare
            and not (self.beta_zero and access.writes and layout.slot != SCRATCH)
        ]

    @cached_property
    def beta_zero(self) -> bool | None:
        """Whether the old values of the result count for nothing, if a scalar could keep them."""
        weight, subject = wording.old_weight(self.nodes[-1].problem), self.subject
        if weight != "beta":
            return weight == "0" or subject.numbers.get(weight) == 0
        return (
            not subject.reads_output
            if subject.operation.keeps and self.step.name not in wording.MENDING
            else None
        )

    @cached_property
    def written(self) -> list[Layout]:
        return [layout for layout, access in self.operands.values() if access.writes]

    @cached_property
    def role(self) -> str:
        node, trees = self.nodes[-1], self.subject.schedule.trees
        if (own := _own_role(self.step, node)) == "prepare":
            return self._preparing(node)
        if own != "compute" or node.problem.flops:
            return own
        if self.nodes[0] is not trees[-1]:  # it spares an input that overlaps the output, or clears a new one
            return self._preparing(node)
        served = next((each for each in reversed(self.nodes) if each.problem.flops), None)
        if served is None:
            return own
        return self._preparing(served) if all(each.slot == SCRATCH for each in self.written) else "write back"

    @cached_property
    def work(self) -> tuple[float, float]:
        """Operations, and the bytes of reading each input once and writing each output once.

        The steps that compute a problem share what its smaller problems leave, by their groups.
        """
        node = self.nodes[-1]
        if _own_role(self.step, node) != "compute":
            if self.step.name in wording.MENDING:
                return 0, sum(map(_bytes, self.written))
            terms, results = (sum(each.size for each in side) for side in (self.read, self.written))
            sums = max(0, terms - results) * (self.role == "reduce")
            return sums, sum(map(_bytes, (*self.read, *self.written)))
        peers = [each for each in node.parts if isinstance(each, Step) and _own_role(each, node) == "compute"]
        smaller = [each.problem for each in node.parts if isinstance(each, Node)]
        flops = max(0, node.problem.flops - sum(each.flops for each in smaller))
        share = self.step.groups / sum(each.groups for each in peers)
        touched = sum(map(_bytes, (*self.read, *self.written))) if smaller else node.problem.traffic
        return flops * share, min(touched, node.problem.traffic * share)

    @property
    def in_place(self) -> bool:
        return any(self.subject.overlap(read, written) for read in self.read for written in self.written)

    def _preparing(self, node: Node) -> str:
        """A product's factors go by its own names for them, as in its config, and the rest by the call's."""
        layouts = [each for each in self.read if each.size] or self.written
        arrays = wording.arrays_of(node.problem) if node.problem.family == "gemm" else {}
        names = [name for name, each in arrays.items() if _starts_in(layouts[0], each)]
        return f"prepare {(names[0] if names else self.subject.owner(layouts[0])).upper()}"


def sites_of(subject: Subject) -> list[Site]:
    kernels: dict[str, Kernel] = {}
    sites: list[Site] = []
    for number, (step, nodes) in enumerate(_walk(subject.schedule.trees, ()), 1):
        if step.identity not in kernels:
            kernels[step.identity] = Kernel(number, step, subject.device.limits)
        sites.append(Site(subject, number, step, nodes, kernels[step.identity]))
    return sites


def busiest_kernels(sites: Sequence[Site]) -> list[Kernel]:
    """By the work of the problems that they compute, which takes no source to tell."""
    loads = {site.kernel: [0.0, 0.0] for site in sites}
    for site in sites:
        if _own_role(site.step, node := site.nodes[-1]) == "compute":
            loads[site.kernel][0] += node.problem.flops
            loads[site.kernel][1] += node.problem.traffic
    return sorted(loads, key=loads.__getitem__, reverse=True)


def _walk(parts: Sequence[Step | Node], above: tuple[Node, ...]) -> Iterator[tuple[Step, tuple[Node, ...]]]:
    for part in parts:
        yield from [(part, above)] if isinstance(part, Step) else _walk(part.parts, (*above, part))


def _own_role(step: Step, node: Node) -> str:
    first = next(each for each in node.parts if isinstance(each, Step))
    if step.name in wording.REDUCING or (step.name in wording.REDUCING_LATER and step is not first):
        return "reduce"
    if step.name in wording.MENDING:
        return "repair"
    return "prepare" if step.name in wording.PREPARING else "compute"


def _starts_in(part: Layout, whole: Layout) -> bool:
    return part.slot == whole.slot and part.offset in whole.span


def _bytes(layout: Layout) -> int:
    return min(prod(layout.distinct().shape) * layout.dtype.itemsize, len(layout.span))
