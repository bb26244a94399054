"""All that explanations know of particular families. Another goes by its kernels' own names."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from ..codegen import Buffer, Step
from ..codegen.ptx import WARP
from ..core.dtypes import DType
from ..core.layout import Layout
from ..kernels.family import Config, Problem
from ..kernels.fft.ports import Port
from ..kernels.gemm.tensor.arithmetic import Arithmetic
from ..kernels.gemm.tensor.finish import Retry
from ..kernels.level3.squares import Square
from ..plans.tree import Node

_GENERATORS = {
    "stockham": "Stockham",
    "rader": "Rader",
    "copy_lines": "copy",
    "transpose_tile": "transpose",
    "gemm": "GEMM on the FMA units",
    "gemm_warps": "GEMM on tensor cores, by mma.sync",
    "gemm_doubles": "GEMM on tensor cores, by mma.sync, fed by TMA",
    "gemm_hopper": "GEMM on tensor cores, by wgmma",
    "gemm_tiny": "GEMM of many tiny matrices",
    "split_planes": "split into planes",
    "add_parts": "sum of the parts of K",
    "fill_square": "triangle filled out to a square",
    "fill_elements": "small triangles filled out to squares",
    "multiply_triangle": "product with a small triangle",
    "mend_product": "repair of NaNs",
    "substitute": "substitution",
    "substitute_alone": "substitution, a system to each work-item",
    "substitute_panel": "substitution, by panels",
    "pack_triangle": "triangle packed by blocks of rows",
}
PREPARING = ("split_planes", "clear_mailbox", "fill_square", "fill_elements", "pack_triangle")
MENDING = ("mend_product",)
"""These look through a result, and seldom touch anything else."""
REDUCING = ("add_parts",)
REDUCING_LATER = ("gather", "fold_parts")
"""These compute as the first step of their problem, and reduce after it."""


def generator(step: Step, nodes: Sequence[Node]) -> str:
    """`nodes` are the problems that the step is part of."""
    name = _GENERATORS.get(step.name, step.name.replace("_", " "))
    return (
        f"Bluestein, by {name}" if any(getattr(each.answer.config, "PADDED", 0) for each in nodes) else name
    )


def arrays_of(problem: Problem[Any]) -> dict[str, Layout]:
    ports = {name: each for name, each in problem.fields.items() if isinstance(each, Port)}
    planes = {
        name + part * (len(port.guides) > 1): guide
        for name, port in ports.items()
        for part, guide in zip((".real", ".imag"), port.guides, strict=False)
    }
    squares = {name: each.layout for name, each in problem.fields.items() if isinstance(each, Square)}
    return planes or squares | problem.layouts


def extents(problem: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The lengths of one item, and the shape of the batch."""
    if hasattr(problem, "sizes"):
        return tuple(problem.sizes[:3]), problem.target.shape[:-2]
    if hasattr(problem, "lengths"):
        return problem.lengths, problem.batch
    if hasattr(problem, "square") or hasattr(problem, "left"):
        return problem.target.shape[-2:], problem.target.shape[:-2]
    if hasattr(problem, "form"):
        return problem.form.shape, tuple(problem.batch)
    return max((each.shape for each in arrays_of(problem).values()), key=prod, default=()), ()


def decomposition(step: Step) -> dict[str, dict[str, Any]]:
    """What a group, a warp and a work-item each take, by the config that the kernel was written for."""
    config = _config(step)
    has = config.__contains__
    if has("MWG"):
        m, n = config["MWG"], config["NWG"]
        levels = {"group": {"M": m, "N": n, "K": config["KWG"]}}
        if has("MDIMC"):
            return levels | {
                "item": {"M": m // config["MDIMC"], "N": n // config["NDIMC"], "K": config["KWI"]}
            }
        levels["group"]["stages"] = config["STAGES"]
        if has("MWARPS"):
            return levels | {"warp": {"M": m // config["MWARPS"], "N": n // config["NWARPS"]}}
        return levels | {"warpgroup": {"M": m, "N": n // max(1, step.threads // (4 * WARP) - 1)}}
    if has("MWI"):
        return {"group": {"matrices": config["MATRICES"]}, "item": {"M": config["MWI"], "N": config["NWI"]}}
    if has("RADICES"):
        item = {"radices": config["RADICES"], "transforms in a vector": config["LANES"]}
        return {"group": {"transforms": config["ROWS"]}, "item": item}
    if config.get("TILE_X"):
        return {"group": {"X": config["TILE_X"], "Y": config["TILE_Y"]}}
    if has("COPY_VW"):
        x, y = config["COPY_VW"], config["COPY_WPT"]
        return {
            "group": {"X": x * config["COPY_DIMX"], "Y": y * config["COPY_DIMY"]},
            "item": {"X": x, "Y": y},
        }
    if has("BLOCKS"):
        rows, columns = config["ROWS"], config["LANES"]
        group = {"unknowns": rows * config["BLOCKS"], "right sides": columns * config["COLUMNS"]}
        return {"group": group, "item": {"unknowns": rows, "right sides": columns}}
    if has("VECTORS"):
        columns = config["VECTORS"] * config["LANES"]
        group = {"unknowns": config["DEPTH"], "right sides": columns}
        return {"group": group, "item": {"unknowns at a time": config["ROWS"], "right sides": columns}}
    if has("BLOCK"):
        return {"group": {"unknowns": config["BLOCK"]}, "item": {"unknowns at a time": config["ROUND"]}}
    if has("ROWS") and has("STEPS"):
        columns, lines = config["VW"] * config["WPT"], config["ROWS"] * config["STEPS"]
        group = {"lines": lines * config["DIMY"], "columns": columns * config["DIMX"]}
        if (tiles := step.threads // (config["DIMX"] * config["DIMY"])) > 1:
            group["such tiles"] = tiles
        return {"group": group, "item": {"lines": lines, "columns": columns}}
    if has("WPT") and has("LANES"):
        group = {"parts": config["THREADS"] // config["LANES"]}
        return {"group": group, "item": {"terms at a time": config["VW"] * config["WPT"]}}
    return {}


def tails(step: Step, problem: Any) -> list[str]:
    """The axes whose last tile is only partly filled."""
    group, (lengths, batch) = decomposition(step).get("group", {}), extents(problem)
    sizes = dict(zip("MNK", lengths, strict=False)) | {"X": prod(lengths[-1:]), "Y": prod(lengths[-2:-1])}
    sizes |= {"matrices": prod(batch), "transforms": prod(batch), "unknowns": prod(lengths[:1])}
    if "M" in group and is_turned(step, problem):
        sizes["M"], sizes["N"] = sizes["N"], sizes["M"]
    if len(lengths) == 1 and "X" in group:  # one line is cut into many
        group = {"X": group["X"]}
    if "right sides" in group:  # the step has only a part of the problem's rows
        sizes |= {"right sides": lengths[-1], "unknowns": step.buffers[0].layout.shape[-1]}
    if form := getattr(problem, "form", None):
        sizes |= {"lines": form.lines, "columns": form.length}
    names = {"matrices": "batch", "transforms": "batch"}
    return [names.get(axis, axis) for axis, tile in group.items() if sizes.get(axis, 0) % tile]


def is_turned(step: Step, problem: Any) -> bool:
    """Whether a product's kernel computes the transpose, with M along C's slower axis."""
    return hasattr(problem, "sizes") and _config(step).get("ENGINE") == 3


def old_weight(problem: Any) -> str:
    """What multiplies the old values of a problem's target: a number, or the name of a scalar."""
    return problem.weights[1] if hasattr(problem, "sizes") else "beta"


def tensor_work(step: Step) -> tuple[DType, int] | None:
    """The type that tensor cores multiply, and their products for each of the problem's."""
    found = [] if step.name in PREPARING else step.find(Arithmetic)
    return (found[0].element, len(found[0].products)) if found else None


def fallbacks(step: Step) -> set[str]:
    """The parameters that are read only for a tile which the planes cannot be trusted with."""
    retries = Step(step.generator, tuple(step.find(Retry)), 0, 0)
    return {each.name for each in retries.find(Buffer)}


def _config(step: Step) -> Mapping[str, Any]:
    """A nested one serves only a part of the kernel."""
    configs = [each for each in step.arguments if isinstance(each, Config)] or step.find(Config)
    return configs[0].settings if configs else {}
