"""Measure `kernsmith bandwidth` against its targets, on the device that KERNSMITH_DEVICE names.

    python benchmarks/transfers.py [SECTION ...]

Figures come from the command itself, in a new process and with default settings but for those shown. The
driver's copies are timed here, back to back, so that no launch counts against them. The targets are for a
discrete GPU. The exit code is 1 after a missed floor or a wrong result.
"""

import json
import os
import subprocess
import sys
import tempfile
from statistics import median
from time import perf_counter

from targets import main, report

from kernsmith.bandwidth import Machine
from kernsmith.bandwidth.buffers import CHUNK, source_words
from kernsmith.runtime import race
from kernsmith.runtime.endpoint import Kind


def command(*words, **variables):
    arguments = [sys.executable, "-m", "kernsmith", "bandwidth", *map(str, words), "--json"]
    done = subprocess.run(
        arguments, env=os.environ | variables, stdout=subprocess.PIPE, check=True, timeout=600
    )
    return json.loads(done.stdout)


def tests_of(lines):
    with tempfile.NamedTemporaryFile("w", suffix=".cfg") as file:
        print(*lines, sep="\n", file=file, flush=True)
        return command(file.name)["tests"]


def large(device):
    return 1 << (30 if device.type == "gpu" else 26)


def drivers_copy(source_kind, target_kind, nbytes):
    """In GB/s, counting each byte once."""
    machine = Machine()
    endpoint = machine.endpoints[0]
    source, target = (
        endpoint.allocate(kind, nbytes, machine.nearest(0)) for kind in (source_kind, target_kind)
    )
    for start in range(0, nbytes // 4, CHUNK):
        source.write(4 * start, source_words(b"", 0, start, CHUNK).view("u1"))
    stream = endpoint.stream()
    copy = stream.copier(source, target, 0, nbytes)
    work = copy if endpoint.device.limits.backend == "cuda" else lambda: stream.run(copy, False)
    return nbytes / race(stream.queue, {"driver": work}, burst=0.02)["driver"] / 1e9


def copy(bench):
    nbytes, units = large(bench.device), bench.device.limits.compute_units
    counts = ",".join(map(str, [units, 8 * units, nbytes >> 16, nbytes >> 14, nbytes >> 12]))
    found = command(
        "gfxsweep", nbytes, "--blocksizes", "256,1024", "--unrolls", "1,4", "--num-sub-execs", counts
    )
    driver = drivers_copy(Kind.DEVICE, Kind.DEVICE, nbytes)
    print(*found["table"], found["best"]["command"], sep="\n")
    report("The driver's copy within the device: GB/s", driver)
    report("Best G0->G0->G0, CPU-timed: % of the driver", 100 * found["best"]["GB/s"] / driver, 95, 101)
    by_events = max(test["transfers"][0]["GB/s"] for test in found["tests"])
    report("Best G0->G0->G0, event-timed: % of the driver", 100 * by_events / driver, 95, 101)


def pinned(bench):
    ways = {"C0->D0->G0": (Kind.PINNED, Kind.DEVICE), "G0->D0->C0": (Kind.DEVICE, Kind.PINNED)}
    for (route, kinds), test in zip(ways.items(), tests_of(f"1 1 {route}" for route in ways), strict=True):
        driver, speed = drivers_copy(*kinds, test["bytes"]), test["transfers"][0]["GB/s"]
        report(f"{route}: GB/s", speed)
        report(f"  % of the driver's {driver:.2f}", 100 * speed / driver, 95, 100)


def cold(bench):
    with tempfile.TemporaryDirectory() as folder:
        start = perf_counter()
        found = command(
            "gfxsweep", "1M", KERNSMITH_CACHE=folder, CUDA_CACHE_DISABLE="1", POCL_KERNEL_CACHE="0"
        )
        seconds = perf_counter() - start
    report(
        "The default gfxsweep at 1 MiB: cells verified", sum(test["verified"] for test in found["tests"]), 80
    )
    report("  seconds, with no cached kernel", seconds, 10, 3, less=True)


def spread(bench):
    nbytes = large(bench.device)
    runs = [command("cmdline", nbytes, f"1 {nbytes >> 14} G0->G0->G0")["tests"][0] for _ in range(5)]
    for name, speeds in (
        ("event-timed", [test["transfers"][0]["GB/s"] for test in runs]),
        ("CPU-timed", [test["GB/s"] for test in runs]),
    ):
        width = 100 * (max(speeds) - min(speeds)) / median(speeds)
        report(f"Five processes, {name}, at {median(speeds):.1f} GB/s: range in %", width, 3, 1, less=True)


if __name__ == "__main__":
    main({function.__name__: function for function in (copy, pinned, cold, spread)})
