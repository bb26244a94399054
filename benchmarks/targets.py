"""Measure kernsmith against its speed and memory targets, on the device that KERNSMITH_DEVICE names.

    python benchmarks/targets.py [SECTION ...]

Each line gives a figure, its floor and its aim. The exit code is 1 if a floor is missed or a result is wrong.
Every run has an empty database, so only shipped defaults take part.
"""

import gc
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

import kernsmith as ks
from kernsmith.bench import SUITES, Bench, Spec
from kernsmith.kernels.family import Arena
from kernsmith.plans.tree import choose, resolve
from kernsmith.runtime import current_queue

missed = []


def report(name, value, floor=None, aim=None, less=False):
    sign = -1 if less else 1
    verdict = "MISSED" if floor is not None and sign * value < sign * floor else "floor met"
    verdict = (
        "" if floor is None else "aim met" if aim is not None and sign * value >= sign * aim else verdict
    )
    bounds = "  ".join(
        f"{label} {bound:.4g}" for label, bound in (("floor", floor), ("aim", aim)) if bound is not None
    )
    print(f"{name:68} {value:9.4g}  {bounds:24} {verdict}", flush=True)
    if verdict == "MISSED":
        missed.append(name)


def measure(bench, spec, without=()):
    result = bench.measure(Spec.read(spec) if isinstance(spec, str) else spec, without)
    if not result.correct:
        report(f"{result.problem}: error, as a share of that allowed", result.error, 1, less=True)
    return result


def warm_cache(spec):
    device = current_queue().context.device
    problem = spec.posed()[0]
    for step in resolve(problem, choose(problem, device), device, Arena()).steps:
        device.compile_ahead(step)


def compile_all(specs):
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.map(warm_cache, specs, chunksize=1)


def fft(bench):
    specs = SUITES["fft" if bench.device.type == "gpu" else "quick"](bench.device)
    if bench.device.type == "cpu":
        for result in (measure(bench, spec) for spec in specs if spec.op == "fft"):
            report(f"{result.problem}: GB/s", result.speed)
            if "clFFT" in result.peers:
                report("  against clFFT", result.speed / result.peers["clFFT"], 2)
            report("  against scipy.fft", result.speed / result.peers["scipy.fft"], 0, 1.5)
        return
    compile_all(specs)
    for dtype in ("complex64", "complex128"):
        results = [measure(bench, spec, ["VkFFT"]) for spec in specs if spec.dtype == dtype]
        shares = sorted((result.speed / result.ceiling, result.problem.split()[1]) for result in results)
        mean, name = statistics.geometric_mean, f"FFT {dtype}, {len(results)} lengths"
        report(f"{name}: GB/s, geometric mean", mean(result.speed for result in results))
        report("  against cuFFT", mean(result.ratio for result in results), 1.02)
        report("  against cuFFT, worst", min(result.ratio for result in results))
        report("  share of the ceiling", mean(share for share, _ in shares), 0, 0.97)
        report(
            f"  share of the ceiling, worst ({', '.join(length for _, length in shares[:5])})",
            shares[0][0],
            0.7,
            0.88,
        )
        report(
            "  error as a share of that allowed, worst", max(result.error for result in results), 1, less=True
        )


def gemm(bench):
    on_cpu = bench.device.type == "cpu"
    result = measure(bench, "matmul 1024x1024x1024" if on_cpu else "matmul 4096x4096x4096")
    report(f"{result.problem}: TFLOP/s", result.speed / 1000, *(() if on_cpu else (40, 50)))
    for peer, speed in result.peers.items():
        report(
            f"  against {peer} ({speed / 1000:.3g})",
            result.speed / speed,
            *((0.4, 0.85) if peer == "NumPy" else ()),
        )


def copy(bench):
    report("ceiling: GB/s", bench.bandwidth / 1e9)
    for op, side in (("copy", 8192), ("transpose", 8192), ("transpose", 8191)):
        result = measure(bench, f"{op} {side}x{side}")
        targets = () if bench.device.type == "cpu" else (0.95, 0.99) if op == "copy" else (0.8, 0.93)
        report(f"{result.problem}: share of the ceiling", result.speed / result.ceiling, *targets)


def host_microseconds(statement, names):
    """Bursts are short, so that the queue never fills and the host never waits."""
    timer = timeit.Timer(statement, "ks.synchronize()", globals=names | {"ks": ks})
    return statistics.median(timer.repeat(31, 200)) / 200 * 1e6


def host(bench):
    if bench.device.limits.backend != "cuda":
        return
    import cupy
    import torch

    for name, put, library in (
        ("ks.Array", ks.asarray, None),
        ("CuPy", cupy.array, cupy),
        ("PyTorch", partial(torch.tensor, device="cuda"), torch),
    ):
        x, y = (put(np.ones((4, 16), "complex64")) for _ in "xy")
        a, b, c = (put(np.ones((16, 16), "float32")) for _ in "abc")
        names = {"x": x, "y": y, "a": a, "b": b, "c": c, "library": library}
        names |= {"fft_plan": ks.plan(ks.fft.fft, x), "matmul_plan": ks.plan(ks.matmul, a, b)}
        for call in ("fft_plan(x, out=y)", "matmul_plan(a, b, out=c)"):
            report(f"{name}, {call}: us", host_microseconds(call, names), 7, 5, less=True)
        names["outs"] = cycle([put(np.ones((4, 16), "complex64")) for _ in range(100)])
        call = "fft_plan(x, out=next(outs))"  # too many addresses for graphs
        report(f"{name}, {call}: us", host_microseconds(call, names), 7, 5, less=True)
        report(f"{name}, fft_plan(x): us", host_microseconds("fft_plan(x)", names))
        for call in ("rfft(a)", "fft2(x)", "dct(a)", "filter(x, y)", "convolve(a, b)", "fft(x, scale=2.0)"):
            report(f"{name}, ks.fft.{call}: us", host_microseconds(f"ks.fft.{call}", names))
        for call in ("fft.fft(x)", "matmul(a, b)"):
            bounds = (host_microseconds(f"library.{call}", names), 7) if library else ()
            report(f"{name}, ks.{call}: us", host_microseconds(f"ks.{call}", names), *bounds, less=True)


FIRST_CALL = """
import json, sys, time, kernsmith as ks
from kernsmith.bench import Spec
from kernsmith.bench.case import outline
times = []
for problem in sys.argv[1:]:
    spec = Spec.read(problem)
    *inputs, out = outline(spec)
    ks.synchronize()
    start = time.perf_counter()
    spec.function(*inputs, out=out)
    times.append(time.perf_counter() - start)
print(json.dumps(times))
"""


def first(bench):
    """In a new process, the device being open. The first problem also pays for loading the compiler."""
    problems = [
        "copy 999x999",
        "transpose 999x999",
        "fft 60 --batch 99",
        "fft 1001 --batch 99",
        "fft 4095 --batch 99",
        "matmul 500x500x500",
        "matmul 4096x4096x4096",
    ]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"KERNSMITH_CACHE": folder, "CUDA_CACHE_DISABLE": "1"}
        for label, scale, floor, aim in (("new: s", 1, 0.5, 0.2), ("from the disk cache: ms", 1000, 20, 5)):
            times = json.loads(
                subprocess.check_output([sys.executable, "-c", FIRST_CALL, *problems], env=environment)
            )
            for problem, seconds in zip(problems, times, strict=True):
                bounds = (floor, aim) if bench.device.limits.backend == "cuda" else ()
                report(f"first call of {problem}, {label}", seconds * scale, *bounds, less=True)


def memory(bench):
    """100,000 calls, each with a shape drawn anew. The second half should end where it began."""

    def used():
        ks.synchronize()
        gc.collect()
        host_mib = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20
        if bench.device.limits.backend != "cuda":
            return host_mib, bench.device.queue.pool.managed_bytes / 2**20
        from cuda.bindings import driver

        _, free, total = driver.cuMemGetInfo()
        return host_mib, (total - free) / 2**20

    draw, x = random.Random(0).randint, ks.asarray(np.ones((4096, 64), "complex64"))
    marks = []
    for _ in range(2):
        for _ in range(50_000 // 3 + 1):
            ks.fft.fft(x[: draw(8, 4096)])
            ks.transpose(x[: draw(65, 4096), : draw(33, 64)])
            depth = draw(1, 64)
            ks.matmul(x[: draw(64, 127), :depth], x[:depth])
        marks.append(used())
    for name, before, after in zip(("host", "device"), *marks, strict=True):
        report(
            f"growth of {name} memory over the last 50,000 of 100,000 calls: MiB",
            after - before,
            8,
            less=True,
        )


def main(sections):
    """Run those that the command line names, or else all."""
    if unknown := set(sys.argv[1:]) - sections.keys():
        sys.exit(f"unknown sections {unknown}; there are {', '.join(sections)}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KERNSMITH_DATABASE"] = f"{folder}/absent.sqlite"
        bench = Bench(rounds=3)
        print(bench.device)
        for name in sys.argv[1:] or sections:
            sections[name](bench)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main({function.__name__: function for function in (copy, gemm, fft, host, first, memory)})
