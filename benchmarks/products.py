"""Measure matrix products against their targets, on the device that KERNSMITH_DEVICE names.

    python benchmarks/products.py [SECTION ...]

A section is a suite of `kernsmith bench`, or "high", or "errors". The floors are for an H100 through CUDA.
"""

from collections import defaultdict
from functools import partial
from statistics import geometric_mean

import numpy as np
import targets
from targets import measure, report

import kernsmith as ks
from kernsmith.bench import SUITES

RATIOS = {
    "gemm-single": (2.2, 3),
    "gemm-medium": (1.1, 2),
    "gemm-half": (0.85, 1.05),
    "gemm-half-odd": (2.5, 4),
    "gemm-double": (0.85, 1.05),
    "gemm-double-odd": (1.1, 1.4),
}
"""The floor and the aim of the geometric mean against cuBLAS."""


def by_type(name, bench):
    targets.compile_all(specs := SUITES[name](bench.device))
    results = defaultdict(list)
    for spec in specs:
        results[spec.dtype.name].append(measure(bench, spec))
    return results.items()


def spelled(result):
    return " ".join(result.problem.split()[:2])


def worst(label, results, figure, *bounds):
    result = min(results, key=figure)
    report(f"  {label}, worst ({spelled(result)})", figure(result), *bounds)


def ratio(result):
    return result.ratio


def share(result):
    return result.speed / result.ceiling


def against_cublas(name, bench):
    for dtype, results in by_type(name, bench):
        report(
            f"{name} {dtype}: TFLOP/s, geometric mean", geometric_mean(each.speed for each in results) / 1000
        )
        report("  against cuBLAS", geometric_mean(map(ratio, results)), *RATIOS[name])
        worst("against cuBLAS", results, ratio)


def high(bench):
    for precision, bounds in (("high", (3.5, 5)), ("tf32", ())):
        result = measure(bench, f"matmul 4096x4096x4096 precision={precision}")
        report(f"{result.problem}: TFLOP/s", result.speed / 1000)
        report("  against cuBLAS", result.ratio, *bounds)


def skinny(bench):
    for _, results in by_type("gemm-skinny", bench):
        for result in results:
            report(f"{result.problem}: against cuBLAS", result.ratio)
            report(
                "  share of the roofline", share(result), min(0.85, 1.1 * share(result) / result.ratio), 0.95
            )


def batches(name, bench):
    for dtype, results in by_type(name, bench):
        report(f"{name} {dtype}: against cuBLAS", geometric_mean(map(ratio, results)))
        worst("against cuBLAS", results, ratio, *(0.95,) * (name == "gemm-small"))
        report("  share of the ceiling", geometric_mean(map(share, results)), 0, 0.92)
        worst("share of the ceiling", results, share, *(0.7, 0.92) * (name == "gemm-tiny"))


def random_shapes(bench):
    for dtype, results in by_type("gemm-random", bench):
        report(f"{len(results)} random shapes, {dtype}: against cuBLAS", geometric_mean(map(ratio, results)))
        worst("against cuBLAS", results, ratio, 0.7)


def level3(bench):
    for dtype, results in by_type("level3", bench):
        for name in ("symm", "syrk", "syr2k", "trmm", "trsm"):
            ours = [each for each in results if each.problem.startswith(f"{name} ")]
            report(
                f"{name} {dtype}: TFLOP/s, geometric mean", geometric_mean(each.speed for each in ours) / 1000
            )
            report("  against cuBLAS", geometric_mean(map(ratio, ours)))
            worst("against cuBLAS", ours, ratio, *((1.5, 2.5) if dtype == "float32" else (0.8, 1.2)))


def clblast(bench):
    """Through OpenCL."""
    results = [measure(bench, spec, ["SciPy", "NumPy"]) for spec in SUITES["blas3"](bench.device)]
    for result in (rivalled := [each for each in results if each.peers]):
        report(f"{result.problem}: against CLBlast", result.ratio, 1)
    report("level 3 against CLBlast, geometric mean", geometric_mean(map(ratio, rivalled)), 2)


def errors(bench):
    """Of 4096 x 4096 x 4096 in float32: in the 2-norm, and the worst element's as a share of |A| |B|."""
    generator, ways = np.random.default_rng(0), {"FMA units": {"config": {"ENGINE": 0}}}
    ways |= {precision: {"precision": precision} for precision in ("highest", "high", "tf32")}
    for data, draw in (("normal", generator.standard_normal), ("positive", generator.random)):
        a, b = (draw((4096, 4096), "float32") for _ in "ab")
        rows, arrays = a[::32].astype(float), [ks.asarray(a), ks.asarray(b)]
        exact, size = rows @ b, abs(rows) @ abs(b)
        for name, options in ways.items():
            error = ks.plan(ks.matmul, *arrays, **options)(*arrays)[::32].numpy() - exact
            report(f"{name}, {data} data: relative error", np.linalg.norm(error) / np.linalg.norm(exact))
            report("  worst element", np.max(abs(error) / size))


SECTIONS = {
    **{name: partial(against_cublas, name) for name in RATIOS},
    **{name: partial(batches, name) for name in ("gemm-tiny", "gemm-small")},
    "high": high,
    "gemm-skinny": skinny,
    "gemm-random": random_shapes,
    "level3": level3,
    "blas3": clblast,
    "errors": errors,
}

if __name__ == "__main__":
    targets.main(SECTIONS)
