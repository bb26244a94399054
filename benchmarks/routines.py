"""Measure the vector and matrix-vector routines against their targets, as targets.py does for the rest.

    python benchmarks/routines.py [SECTION ...]

The targets on shares of the ceiling are for CUDA. The section clblast has those for OpenCL.
"""

from statistics import geometric_mean

from targets import main, measure, report

from kernsmith.bench import SUITES
from kernsmith.bench.routines import ROUTINES


def shares(bench, suite, *targets, against=()):
    on_cuda = bench.device.limits.backend == "cuda"
    for spec in SUITES[suite](bench.device):
        result = measure(bench, spec)
        report(f"{result.problem}: share of the ceiling", result.speed / result.ceiling, *targets * on_cuda)
        for peer, speed in result.peers.items():
            report(f"  against {peer} ({speed:.4g} GB/s)", result.speed / speed, *against * on_cuda)


def level1(bench):
    shares(bench, "level1", 0.88, 0.98)


def gemv(bench):
    shares(bench, "gemv", 0.85, 0.97)


def structured(bench):
    shares(bench, "structured", 0.6, 0.9, against=(0.95,))


def trsv(bench):
    shares(bench, "trsv", against=(1.2, 2.5))


def clblast(bench):
    ratios = []
    for spec in SUITES["blas"](bench.device) if bench.device.limits.backend == "opencl" else ():
        result = measure(bench, spec, ["SciPy"])
        if speed := result.peers.get("CLBlast"):
            report(f"{result.problem}: against CLBlast ({speed:.4g} GB/s)", result.speed / speed, 1)
            if spec.op != "omatcopy" and {"a", "ap"} & {*ROUTINES[spec.op].signature.split()}:
                ratios.append(result.speed / speed)
    if ratios:
        report(f"level 2, {len(ratios)} routines: against CLBlast, geometric mean", geometric_mean(ratios), 2)


SECTIONS = {function.__name__: function for function in (level1, gemv, structured, trsv, clblast)}

if __name__ == "__main__":
    main(SECTIONS)
