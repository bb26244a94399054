"""Measure the FFT beyond short, smooth lengths, on the device that KERNSMITH_DEVICE names.

    python benchmarks/transforms.py [SECTION ...]

The sections are the suites of `kernsmith bench`; `clfft`, a sample of them for OpenCL devices; and `lengths`,
which checks every length up to 4096 (every seventh in double precision) and a sample up to 2^27. VkFFT is
slow to plan, so it runs every fourth problem. The exit code is 1 after a missed floor or a wrong result.
"""

import multiprocessing
from functools import partial
from itertools import groupby
from math import log2, sqrt
from random import Random
from statistics import geometric_mean

import numpy as np
import scipy.fft
from targets import compile_all, main, measure, report

import kernsmith as ks
from kernsmith.bench import SUITES
from kernsmith.core.integers import smooth_from

TARGETS = {
    "fft-rough": (1.4, 2),
    "fft-medium": (1.15, 1.8),
    "fft-long": (1.15, 1.5),
    "fft-primes": (1.3, 2),
    "fft-grids": (1.15, 1.6),
    "fft-real-grids": (1.3, 2),
    "fft-real": (0.8, 0.95),
    "filter": (3, 3.8),
    "convolve": (2, 4),
}
"""Against the peer, but for fft-real against the ceiling."""


def described(result):
    peers = "".join(f", {name} {speed:.4g}" for name, speed in result.peers.items())
    return f"  {result.problem.replace('--dtype ', '').replace('--batch ', 'x')}{peers}"


def suite(name, bench):
    compile_all(specs := SUITES[name](bench.device))
    for (op, dtype), group in groupby(
        specs, lambda spec: (spec.op, spec.dtype if name == "fft-rough" else "")
    ):
        results = [measure(bench, spec, ["VkFFT"] * (i % 4 > 0)) for i, spec in enumerate(group)]
        for result in results:
            report(described(result), result.speed)
        label, peer = f"{name}, {op} {dtype}", next(iter(results[0].peers), None)
        report(f"{label}: GB/s, geometric mean", geometric_mean(each.speed for each in results))
        shares = [each.speed / each.ceiling for each in results]
        report("  share of the ceiling", geometric_mean(shares), *TARGETS[name] * (name == "fft-real"))
        for other in filter(None, (peer, "VkFFT")):
            if ratios := [each.speed / each.peers[other] for each in results if other in each.peers]:
                wanted = TARGETS[name] * (other == peer and name != "fft-real")
                report(f"  against {other}, {len(ratios)} problems", geometric_mean(ratios), *wanted)
                report(f"  against {other}, worst", min(ratios), *[0.85] * (other == "cuFFT"))


def clfft(bench):
    for name, step in (
        ("fft-medium", 6),
        ("fft-long", 5),
        ("fft-grids", 3),
        ("fft-real-grids", 3),
        ("fft-real", 5),
    ):
        for spec in (each for each in SUITES[name](bench.device)[::step] if each.op in ("fft", "rfft")):
            result = measure(bench, spec)
            report(described(result), result.speed)
            if theirs := result.peers.get("clFFT"):
                report("    against clFFT", result.speed / theirs, 2 if theirs < 0.4 * result.ceiling else 1)


def share_of_bound(case):
    """The error of fft over that allowed, which is three times as much for Rader's and Bluestein's."""
    length, dtype = case
    x = (
        np.random.default_rng(length)
        .standard_normal((1 + 4096 // length, length, 2), dtype)
        .view(dtype.upper())[..., 0]
    )
    plan = ks.plan(ks.fft.fft, x)
    exact = scipy.fft.fft(x.astype(np.complex128 if dtype == "f" else np.clongdouble))
    filtered = any(step.name == "rader" or "Tabled" in step.identity for step in plan.steps)
    bound = (4.5 if filtered else 1.5) * np.finfo(dtype).eps / 2 * sqrt(max(1, log2(length)))
    return float(np.linalg.norm((plan(x) - exact).ravel()) / np.linalg.norm(exact.ravel()) / bound)


def lengths(bench):
    draw = Random(0)
    sample = [(int(2 ** draw.uniform(12, 23)), "fd"[i % 2]) for i in range(16)]
    sample += [(min(smooth_from(int(2 ** draw.uniform(12, 25)), (3, 5, 7, 11, 13))), "f") for _ in range(15)]
    sample = [(1 << 27, "f"), *sorted(sample, reverse=True)]
    every = [(length, "f") for length in range(1, 4097)] + [(length, "d") for length in range(1, 4097, 7)]
    with multiprocessing.get_context("spawn").Pool() as pool:
        runs = pool.map_async(share_of_bound, sample, 1), pool.map_async(share_of_bound, every, 16)
        for label, cases, run in zip(
            ("a sample up to 2^27", "1 to 4096"), (sample, every), runs, strict=True
        ):
            errors = np.nan_to_num(run.get(), nan=np.inf)
            worst = cases[np.argmax(errors)]
            report(
                f"{label}, {len(cases)} checks: worst share of the bound {worst}", max(errors), 1, less=True
            )


if __name__ == "__main__":
    main({name: partial(suite, name) for name in TARGETS} | {"clfft": clfft, "lengths": lengths})
