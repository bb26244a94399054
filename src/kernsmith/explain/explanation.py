"""An explanation in words."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

from ..core.text import amount, figure
from .facts import document
from .outline import Section
from .resources import Reports
from .sites import Kernel, sites_of
from .subject import Subject

_LEVELS = {"group": "work-group", "item": "work-item"}
_NOTABLE = ("mma", "wgmma.mma", "ldmatrix", "stmatrix", "setmaxnreg")


class Explanation:
    """Made by `plan.explain()`. Print it, or show it in a notebook."""

    def __init__(self, subject: Subject, reports: Reports) -> None:
        self._subject, self._sites = subject, sites_of(subject)
        self._facts = document(subject, self._sites, reports)

    def to_dict(self, source: bool = False) -> dict[str, Any]:
        """All of it, as JSON can hold it. With `source`, the first step to run a kernel has its text."""
        facts = deepcopy(self._facts)
        for kernel in self._kernels if source else ():
            facts["steps"][kernel.number - 1]["source"] = kernel.source.text
        return facts

    @property
    def sources(self) -> dict[str, str]:
        """Each kernel by the name of a file for it, headed by the description of its steps."""
        return {self._file_name(kernel): self._headed(kernel) for kernel in self._kernels}

    def __repr__(self) -> str:
        return "\n".join(self._outline().lines())

    def _repr_html_(self) -> str:
        return self._outline().html()

    @property
    def _kernels(self) -> list[Kernel]:
        return list(dict.fromkeys(site.kernel for site in self._sites))

    def _file_name(self, kernel: Kernel) -> str:
        suffix = "cu" if self._subject.device.limits.backend == "cuda" else "cl"
        return f"{kernel.number:0{len(str(len(self._sites)))}}_{kernel.step.name}.{suffix}"

    def _headed(self, kernel: Kernel) -> str:
        first, *others = (site.number for site in self._sites if site.kernel is kernel)
        again = [("also runs as steps", _listed(others))] * bool(others)
        section = Section(headline(self._facts), again, [_step(self._facts["steps"][first - 1])])
        return "".join(f"// {line}".rstrip() + "\n" for line in section.lines()) + f"\n{kernel.source.text}"

    def _outline(self) -> Section:
        facts = self._facts
        lines = [(name, _array(each)) for name, each in facts["operands"].items()]
        lines += [("work", _work(facts)), ("scratch", amount(facts["scratch_bytes"]))]
        lines += [("steps", str(len(facts["steps"]) or "none, since the result is empty"))]
        return Section(headline(facts), lines, [self._node(each) for each in facts["tree"]])

    def _node(self, node: Mapping[str, Any]) -> Section:
        lines = [("batch", _shape(node["batch"]))] * (len(node["batch"]) > 1)
        traits = {name: value for name, value in node["traits"].items() if value}
        lines += [("traits", _settings(traits))] * bool(traits)
        if (node["number"], node["family"]) == (1, "gemm") and node["arrays"]["a"]["of"] == "b":
            lines.append(
                ("axes", "M runs along the output's faster axis, so it is the call's n, and A is its b")
            )
        lines += [(name, f"in {each['of']}: {_array(each)}") for name, each in node["arrays"].items()]
        if node["key"]:
            lines.append(("tuning key", node["key"]))
        if node["config"]:
            level = f"the {node['level']} level, " if node["level"] else ""
            lines += [
                ("config", _settings(node["config"])),
                ("from", f"{level}{node['source']}: {node['why']}"),
            ]
        lines += [("passed over", f"{each['entry']}: {each['reason']}") for each in node["passed_over"]]
        parts = [
            _step(self._facts["steps"][each - 1]) if isinstance(each, int) else self._node(each)
            for each in node["parts"]
        ]
        return Section(f"Problem {node['number'] or 'before the call'}: {node['problem']}", lines, parts)


def headline(facts: Mapping[str, Any]) -> str:
    device = facts["device"]
    call = f"{facts['operation']} {_settings(facts['options'] | facts['scalars'])}".strip()
    where = f"{device['id']} ({device['name']})" + ", which is not here" * (not device["present"])
    return f"{call} on {where}"


def _step(step: Mapping[str, Any]) -> Section:
    """What depends only on the kernel is said at the first step that runs it."""
    is_first, lines = step["first_with_kernel"] == step["number"], [("launch", _launch(step["launch"]))]
    if is_first:
        for level, sizes in step["decomposition"].items():
            lines.append((_LEVELS.get(level, level), ", ".join(f"{k} {_shape(v)}" for k, v in sizes.items())))
        tensor = step["tensor_cores"]
        cores = f", on tensor cores as {tensor['products']} x {tensor['dtype']}" if tensor else ""
        lines += [("type", step["dtype"] + cores), ("flags", "; ".join(_flags(step["flags"])))]
        lines += [(name, _operand(each)) for name, each in step["operands"].items()]
        lines += _resources(step)
    else:
        lines.append(("kernel", f"that of step {step['first_with_kernel']}"))
        lines += [("tails", _listed(step["flags"]["tails"]))] * bool(step["flags"]["tails"])
    place = "in place" if step["in_place"] else "out of place"
    scratch = f"; uses {amount(step['scratch_bytes'])} of scratch" * bool(step["scratch_bytes"])
    lines.append(("work", f"{_work(step)}; {place}{scratch}"))
    return Section(f"Step {step['number']}: {step['generator']} ({step['kernel']}), {step['role']}", lines)


def _launch(launch: Mapping[str, Any]) -> str:
    words = [f"{launch['groups']} x {launch['threads']} (groups x work-items)"]
    words += [f"clusters of {launch['cluster']}"] * (launch["cluster"] > 1)
    if launch["simd_lanes"]:
        return ", ".join([*words, f"no warps but vectors of up to {launch['simd_lanes']}"])
    return ", ".join([*words, f"warp width {launch['warp_width'] or 'unknown'}"])


def _flags(flags: Mapping[str, Any]) -> Iterator[str]:
    for name in ("transposed", "conjugated"):
        if flags[name]:
            yield f"{_listed(flags[name])} {name}"
    for order in ("row", "column"):
        if names := [name for name, each in flags["order"].items() if each == order]:
            yield f"{_listed(names)} in {order} order"
    yield from (f"{flags[name]} {name}" for name in ("triangle", "side", "storage") if flags[name])
    yield f"tails in {_listed(flags['tails'])}" if flags["tails"] else "no tails"
    yield from (
        name.replace("_", " ") for name in ("unit_diagonal", "beta_zero", "unit_strides") if flags[name]
    )
    yield from ["fused multiply-add"] * flags["fused_multiply_add"] + ["64-bit indices"] * flags[
        "wide_indices"
    ]
    yield f"compiled with {' '.join(flags['compiler_options'])}"


def _operand(operand: Mapping[str, Any]) -> str:
    where = f"a table of {operand['dtype']}" if operand["of"] == "table" else f"in {operand['of']}"
    words = [operand["path"], *[f"vector width {operand['vector_width']}"] * bool(operand["vector_width"])]
    rare = "; only for tiles that are computed again" * operand.get("fallback", False)
    return f"{where}: {', '.join(words + operand['hints'])}{rare}"


def _resources(step: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    found = step["resources"]
    arrays = ", ".join(f"{each['name']} {amount(each['bytes'])}" for each in step["local_arrays"])
    yield "local memory", f"{amount(found['local_bytes'])} ({arrays})" if arrays else "none"
    if notable := [name for name in step["instructions"] if name.startswith(_NOTABLE)]:
        yield "instructions", _listed(notable)
    if found["registers"] is None:
        private = f"; {found['private_bytes']} bytes of private memory" * bool(found["private_bytes"])
        yield "registers", f"unknown: {found['note']}{private}"
        return
    stores, loads = found["spill_store_bytes"], found["spill_load_bytes"]
    spills = f"spills of {stores} bytes stored and {loads} loaded" if stores or loads else "no spills"
    yield "registers", f"{found['registers']}, {spills}"
    if held := found["occupancy"]:
        yield "occupancy", f"{held['share']:.0%}: {held['groups']} resident, limited by {held['limit']}"


def _array(array: Mapping[str, Any]) -> str:
    words = [f"{array['dtype']} {_shape(array['shape']) or 'scalar'}"]
    words += [f"{name} {_listed(array[name])}" for name in ("strides", "distances") if array.get(name)]
    words += [f"from byte {array['offset']}"] * bool(array["offset"])
    words += [
        f"aligned to {array['alignment']} bytes",
        *(name for name in ("conjugated", "negated") if array[name]),
    ]
    return "; ".join(words)


def _work(facts: Mapping[str, Any]) -> str:
    flops, nbytes = facts["flops"], facts["bytes"]
    intensity = f", {figure(flops / nbytes)} operations a byte" if flops and nbytes else ""
    return f"{flops:,.0f} operations, {amount(nbytes)}{intensity}"


def _settings(settings: Mapping[str, Any]) -> str:
    return " ".join(
        f"{name.replace(' ', '_')}={_shape(value)}"
        for name, value in settings.items()
        if value not in (None, ())
    )


def _shape(value: Any) -> str:
    if not isinstance(value, tuple | list):
        return str(value)
    return ("x" if all(isinstance(each, int) and each >= 0 for each in value) else ",").join(map(str, value))


def _listed(values: Sequence[Any]) -> str:
    return ", ".join(map(str, values))
