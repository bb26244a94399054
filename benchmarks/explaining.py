"""Measure `explain` and `profile` against their targets, on the device that KERNSMITH_DEVICE names.

    python benchmarks/explaining.py [SECTION ...]

`cold` times the whole command in a new process with an empty kernel cache, as the median of three.
The package's bytecode is compiled first, as an installation does.
`sums` sets the steps' median times against that of whole calls, from other runs. It wants a quiet device.
"""

import compileall
import os
import subprocess
import sys
import tempfile
from statistics import median
from time import perf_counter

from targets import main, report

import kernsmith
from kernsmith.bench import Spec
from kernsmith.cli.explain import plan_for

COLD = (
    "gemm 4096x4096x4096",
    "trsm 4096x4096",
    "gemv 8192x8192",
    "fft 1048576",
    "fft 1000003",
    "rfft 1080x1920",
)
ON_A_CPU = (
    "gemm 1024x1024x1024",
    "gemm 64x64x65536",
    "trsm 512x512",
    "trsv 4096",
    "fft 1048576",
    "fft 100003",
    "rfft 1080x1920 inplace=1",
)
ON_A_GPU = (
    "gemm 4096x4096x4096",
    "gemm 8192x8192x8192 --dtype float16",
    "trsm 4096x4096",
    "fft 1048576 --batch 96",
    "fft 1000003 --batch 32",
    "rfft 1080x1920 --batch 96 inplace=1",
)


def seconds_to_explain(*words):
    with tempfile.TemporaryDirectory() as cache:
        command, start = [sys.executable, "-m", "kernsmith", "explain", *words], perf_counter()
        subprocess.run(
            command, env=os.environ | {"KERNSMITH_CACHE": cache}, stdout=subprocess.DEVNULL, check=True
        )
        return perf_counter() - start


def cold(bench):
    compileall.compile_dir(kernsmith.__path__[0], quiet=1)
    for target in ("", " --target sm_90a") if bench.device.limits.is_cpu else ("",):
        for problem in COLD:
            seconds = median(seconds_to_explain(*(problem + target).split()) for _ in range(3))
            report(f"explain {problem}{target}, s", seconds, floor=2, less=True)


def sums(bench):
    for problem in ON_A_CPU if bench.device.limits.is_cpu else ON_A_GPU:
        found = plan_for(Spec.read(problem), bench.device).profile().to_dict()
        whole, steps = found["call"]["median"], found["steps_seconds"]
        name = f"{problem}: {len(found['steps'])} steps, {1e3 * whole:.2f} ms, % off"
        report(name, 100 * abs(steps / whole - 1), floor=5 if whole > 1e-3 else None, less=True)
        report("  a reading of the clock, us", 1e6 * found["reading_seconds"])
        report("  and from calls back to back, % off", 100 * abs(steps / found["call"]["back_to_back"] - 1))


if __name__ == "__main__":
    main({function.__name__: function for function in (cold, sums)})
