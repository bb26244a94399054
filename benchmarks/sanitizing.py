"""Launch every family and engine once, for a tool that watches the device.

    compute-sanitizer --tool memcheck --report-api-errors no python benchmarks/sanitizing.py [PART OF]
    compute-sanitizer --tool racecheck python benchmarks/sanitizing.py [PART OF]

`2 8` runs the third of eight shares. Each array has an allocation of its own, with no room to spare.
A thread's first launch may fail and be repeated in the right context, so the API's errors are left out.
"""

import subprocess
import sys

import kernsmith as ks
from kernsmith.bench import Spec
from kernsmith.bench.placement import arrays_at
from kernsmith.bench.wide import drawn
from kernsmith.core.samples import random_values
from kernsmith.runtime import current_queue
from kernsmith.runtime.cuda import context

SELDOM_DRAWN = [
    *(f"gemm 300x264x136 --dtype {dtype} beta=1 ENGINE=1" for dtype in ("float16", "float32", "float64")),
    *(
        f"gemm 300x264x136 --dtype {dtype} ENGINE=2 CLUSTER=2"
        for dtype in ("float16", "float32", "complex64")
    ),
    "gemm 301x263x135 ENGINE=3 SPLIT=2",
    "gemm 301x263x135 precision=high ENGINE=2 PLANES=2",
    "gemm 300x264x136 --dtype float64 ENGINE=5",
    "gemm 301x263x135 --dtype complex128 transa=C ENGINE=5 SPLIT=2",
    "gemm 301x263x135 ENGINE=0 PACKA=1 SPLIT=2",
    "matmul 13x13x13 --batch 101",
    "matmul 301x1x2001",
    "trsm 601x67",
    "trmm 37x21 side=R",
    *(f"{op} 5x3 --batch 5001" for op in ("trsm", "symm", "syrk", "ger")),
    "trsv 1001",
    "symv 1001",
    "sbmv 5001 k=9 order=F",
    "fft 32768",
    "fft 100003",
    "fft 257 --batch 9",
    "rfft 90x100x22",
]


def launch(spec):
    queue, extents = current_queue(), {}
    for (layout,) in spec.operands.values():
        extents[layout.slot] = random_values([layout.span.stop], spec.dtype, 0).view("u1")[: layout.span.stop]
    blocks = {slot: queue.upload(data) for slot, data in extents.items()}
    arrays = arrays_at(spec.operands, {slot: each.address for slot, each in blocks.items()}, blocks, queue)
    args, kwargs = spec.call(arrays)
    plan = ks.plan(spec.function, *args, **kwargs, config=spec.config)
    plan(*arrays)
    ks.synchronize()
    return {step.name for step in plan.steps}


def main(part="0", of="1"):
    context._SPARE_SHIFT = 63  # spare blocks are rounded up, which would hide an overrun
    specs = [*map(Spec.read, SELDOM_DRAWN), *drawn(current_queue().context.device.limits, 1 << 19, 200, 0)]
    kernels = set().union(*map(launch, share := specs[int(part) :: int(of)]))
    print(f"{len(share)} problems ran {' '.join(sorted(kernels))}")
    if part == "0":
        transfers = ["bandwidth", "cmdline", "100000", "2 3 G0->G0->G0 C0->G0->G0G0"]
        subprocess.run([sys.executable, "-m", "kernsmith", *transfers], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main(*sys.argv[1:])
