"""Measure the tuner and the database against their targets.

    python benchmarks/tuning.py converge          time from the global default to 95% of the best known GEMM
    python benchmarks/tuning.py untuned [SEED]    defaults against tuned configs, on shapes drawn anew
    python benchmarks/tuning.py replay FOLDER     evaluations to 95% on a folder of Kernel Tuner caches
    python benchmarks/tuning.py database FOLDER   importing a folder, and a look-up among a million trials
    python benchmarks/tuning.py standard FILE     tune and export the shipped defaults' problems

Every run starts from an empty database and an empty kernel cache.
"""

import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter, thread_time

from targets import missed, report

import kernsmith as ks
from kernsmith.bench import Bench, Spec
from kernsmith.database import Identity, Section, Store, Target, Trial, levels, look_up, shipped
from kernsmith.database.formats import own
from kernsmith.database.records import MEASURED, spell
from kernsmith.runtime import current_queue
from kernsmith.tuning import replay as replaying
from kernsmith.tuning.errands import Job
from kernsmith.tuning.session import Options, Session
from kernsmith.tuning.station import Station

STANDARD = [
    "matmul 4096x4096x4096",
    "matmul 2048x2048x2048",
    "matmul 1024x1024x1024",
    "matmul 512x512x512",
    "matmul 16384x32x4096",
    "matmul 32x16384x4096",
    "matmul 64x64x262144",
    "matmul 8192x8192x64",
    "gemm 4096x4096x4096 transb=T",
    "matmul 2048x2048x2048 --dtype float64",
    "matmul 2048x2048x2048 --dtype complex64",
    "transpose 8191x8191 --dtype float16",
]


def tune_each(specs, seconds):
    with Store(writable=True) as store, Station(current_queue().context.device) as station:
        for spec in specs:
            yield spec, Session(Job.of(spec.posed()[0]), station, store, Options(seconds)).run()


def converge():
    spec = Spec.read(STANDARD[0])
    known = Bench().measure(spec).seconds
    device = current_queue().context.device
    stranger = replace(device.restricted(architecture="generic"), name="unknown", vendor="unknown")
    shipped.PATH = Path(os.devnull)
    shipped._lines.cache_clear()
    with ks.device(stranger):
        a, history = ks.empty((4096, 4096), "float32"), []
        start = perf_counter()
        tuning = ks.tune(
            ks.matmul,
            a,
            a,
            budget=20,
            progress=lambda _, best: history.append((perf_counter() - start, best)),
        )
    flops, best = spec.posed()[0].flops / 1e12, min(known, tuning.seconds)
    report("global default: TFLOP/s", flops / tuning.default_seconds)
    report("best known: TFLOP/s", flops / best)
    report(
        f"after {len(history)} trials and {perf_counter() - start:.1f} s: TFLOP/s",
        flops / tuning.seconds,
        0.95 * flops / best,
    )
    reached = next((seconds for seconds, time in history if time <= best / 0.95), float("inf"))
    report("time to 95% of the best known: s", reached, 40, 15, less=True)


def untuned(seed="0", seconds="8"):
    draw = random.Random(int(seed))

    def size(low, high):
        return round(2 ** draw.uniform(low, high))

    texts = [
        f"matmul {size(7, 12.5)}x{size(7, 12.5)}x{size(7, 12.5)} --dtype {dtype}"
        for dtype in ["float32"] * 4 + ["float64"]
    ]
    texts += ["matmul " + "x".join(str(size(4, 9.5) * 8) for _ in "mnk") for _ in range(3)]
    texts += [
        f"transpose {size(10, 13.5)}x{size(10, 13.5)}",
        f"fft {draw.choice((840, 1155, 2730, 3500))} --batch {size(12, 14)}",
    ]
    shares = []
    for spec, tuning in tune_each(map(Spec.read, texts), float(seconds)):
        shares.append(tuning.seconds / tuning.default_seconds)
        report(f"  {spec} ({len(tuning.trials)} trials)", shares[-1])
    report("untuned against tuned, geometric mean", statistics.geometric_mean(shares), 0.85, 0.95)


def standard(path, seconds="10"):
    for spec, tuning in tune_each(map(Spec.read, STANDARD), float(seconds)):
        report(f"  {spec} ({len(tuning.trials)} trials): gain", tuning.default_seconds / tuning.seconds)
    with Store() as store, open(path, "w") as file:
        own.write_json((store.loaded(each) for each in store.sections("origin = ?", MEASURED)), file)


def replay(folder):
    spaces = {str(run.device): replaying.times_of(run) for run in replaying.recorded(Path(folder))}
    complete = [name for name, times in spaces.items() if len(times) == max(map(len, spaces.values()))]

    def evaluations(name, priors, seed):
        times = spaces[name]
        goal = min(filter(None, times.values())) / 0.95
        tried = enumerate(replaying.replay(times, priors, seed), start=1)
        return next(count for count, config in tried if (times[config] or goal + 1) <= goal or count == 300)

    for label, floor, aim in (("with the other GPUs as priors", 30, 10), ("no prior", 88.7, 44.3)):
        medians = []
        for name in complete:
            priors = [times for other, times in spaces.items() if other != name and label != "no prior"]
            medians.append(statistics.median(evaluations(name, priors, seed) for seed in range(15)))
            report(f"  {name}", medians[-1])
        report(f"median evaluations to 95%, {label}: mean", statistics.mean(medians), floor, aim, less=True)


def database(folder):
    start = perf_counter()
    subprocess.run([sys.executable, "-m", "kernsmith", "db", "import", folder], check=True)
    report("import: s", perf_counter() - start, 20, less=True)
    report(
        "import: peak memory, GB", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6, 1, less=True
    )

    target, draw = Target.of(current_queue().context.device), random.Random(0)
    problem = Spec.read(STANDARD[0]).posed()[0]
    winner = spell(problem.configure(target.limits).settings)
    with Store(writable=True) as store, store.transaction():
        for number in range(2000):  # 40 shapes on each of 50 devices
            device = (
                target.identity
                if number % 50 == 0
                else Identity.of(f"GPU {number % 50}", "AMD", "gpu", "gfx1100")
            )
            key = problem.key._replace(shape=(*(draw.randint(64, 8192) for _ in "mnk"), 1))
            trials = {
                winner.replace('"BAND":', f'"BAND":{band}'): Trial(1 + draw.random())
                for band in range(1, 500)
            }
            store.merge(
                Section(
                    device,
                    key,
                    MEASURED,
                    target.driver,
                    problem.version,
                    choice=winner,
                    seconds=1,
                    trials=trials | {winner: Trial(1)},
                )
            )
        levels.refresh(store)
        count = sum(total for total, _ in store.counts().values())
    command = [sys.executable, __file__, "--look-up"]
    fresh = [subprocess.run(command, check=True, capture_output=True).stdout.split() for _ in range(9)]
    wall, cpu = (statistics.median(map(float, each)) for each in zip(*fresh, strict=True))
    report(f"cold look-up among {count:,} trials, median of 9 processes: ms", wall, 5, less=True)
    report("  of which on the CPU: ms", cpu)


def first_look_up():
    """Print the milliseconds that a process's first look-up takes, on the clock and on the CPU."""
    device, problem = current_queue().context.device, Spec.read(STANDARD[0]).posed()[0]
    start, cpu = perf_counter(), thread_time()
    assert look_up(problem, Target.of(device)).entry
    print((perf_counter() - start) * 1000, (thread_time() - cpu) * 1000)


if __name__ == "__main__":
    if sys.argv[1:] == ["--look-up"]:
        sys.exit(first_look_up())
    sections = {each.__name__: each for each in (converge, untuned, standard, replay, database)}
    if len(sys.argv) < 2 or sys.argv[1] not in sections:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"KERNSMITH_CACHE": folder, "KERNSMITH_DATABASE": f"{folder}/tuning.sqlite"}
        sections[sys.argv[1]](*sys.argv[2:])
    sys.exit(bool(missed))
