"""Measure the wide suite against its targets, on the device that KERNSMITH_DEVICE names.

    KERNSMITH_SEED=7 python benchmarks/wide.py

The seed is 0 unless it is given. The floors are for CUDA.
"""

import os

import targets
from targets import report

from kernsmith.bench import wide_suite
from kernsmith.bench.summary import ON_DEVICE, groups, worst_first

MEAN, WORST = (1.3, 2), (0.7, 0.95)
"""The floor and the aim against the vendor's library."""
ROUND_TRIP = (1,)


def specs(device):
    return wide_suite(device, int(os.environ.get("KERNSMITH_SEED", 0)))


def wide(bench):
    on_cuda = bench.device.limits.backend == "cuda"
    targets.compile_all(problems := specs(bench.device))
    surveys = [bench.survey(spec) for spec in problems]
    for survey in surveys:
        for call, reason in survey.failures.items():
            print(f"{survey.problem} failed in {call}: {reason}")
        for peer, reason in survey.result.failed_peers.items() if survey.result else ():
            print(f"{peer} is left out of {survey.problem}: {reason}")
    report("problems that failed or were wrong", sum(not each.correct for each in surveys), 0, less=True)

    listed = set()
    for survey, way in sorted(
        worst_first(surveys), key=lambda pair: pair[1].vendor_ratio or pair[1].ratio or 1
    ):
        ratio, peer = (way.vendor_ratio, way.vendor) if way.vendor else (way.ratio, way.peer)
        if not way.correct:
            report(f"{survey.problem} ({way.interface}, {way.form}): error", way.error, 1, less=True)
        elif ratio and ratio < WORST[1] and (survey.problem, way.on_host) not in listed:
            listed.add((survey.problem, way.on_host))
            report(
                f"{survey.problem} ({way.interface}, {way.form}, {way.seconds * 1e6:.1f} us): {peer}", ratio
            )

    for group in groups(surveys):
        whole, from_host = on_cuda and group.name == ON_DEVICE, on_cuda and group.name.startswith("NumPy")
        if spread := group.vendor:
            report(f"{group.name}: against the vendor, {spread.count} calls", spread.mean, *MEAN * whole)
            report("  worst", spread.worst, *WORST * whole)
        if spread := group.peer:
            label = f"{group.name}: against the fastest peer, {spread.count} calls"
            report(label, spread.mean, *ROUND_TRIP * from_host)
            report("  worst", spread.worst, *ROUND_TRIP * from_host)


SECTIONS = {"wide": wide}

if __name__ == "__main__":
    targets.main(SECTIONS)
