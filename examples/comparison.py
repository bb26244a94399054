"""Runs an example beside its original: in CuPy on a CUDA device, and otherwise in NumPy and SciPy."""

import argparse
import time
from importlib import import_module
from importlib.util import find_spec

import numpy as np

import kernsmith as ks

DEVICE = ks.empty(0, "float32").device
ON_CUPY = DEVICE.id.startswith("cuda") and find_spec("cupy") is not None
xp = import_module("cupy" if ON_CUPY else "numpy")
fft = import_module("cupyx.scipy.fft" if ON_CUPY else "scipy.fft")


def settings(description, cpu_size, gpu_size, steps):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--size", type=int, default=cpu_size if DEVICE.type == "cpu" else gpu_size)
    parser.add_argument("--steps", type=int, default=steps)
    return parser.parse_args()


def compare(original, prepare, arrays, steps, tolerance):
    """`original(*arrays, steps)` and `prepare(*arrays)(steps)` must agree, in the relative 2-norm."""
    if ON_CUPY:
        xp.cuda.Device(int(DEVICE.id.partition(":")[2])).use()
    theirs, run = [xp.asarray(each) for each in arrays], prepare(*map(ks.asarray, arrays))
    if ON_CUPY:
        expected, their_seconds = _timed(lambda: original(*theirs, steps), xp.cuda.runtime.deviceSynchronize)
        expected = expected.get()
    else:
        with fft.set_workers(-1):
            expected, their_seconds = _timed(lambda: original(*theirs, steps), lambda: None)
    found, seconds = _timed(lambda: run(steps), ks.synchronize)
    difference = np.linalg.norm(found.numpy() - expected) / np.linalg.norm(expected)
    print(f"{DEVICE}, {steps} steps")
    print(f"{'CuPy' if ON_CUPY else 'SciPy':10} {their_seconds * 1000:9.2f} ms")
    print(f"kernsmith  {seconds * 1000:9.2f} ms, {their_seconds / seconds:.2f} times as fast")
    print(f"difference {difference:9.1e}")
    if not difference <= tolerance:
        raise SystemExit(f"the results differ by more than {tolerance}")


def _timed(work, wait):
    """The best of three runs, of which the first may compile."""
    times = []
    for _ in range(3):
        wait()
        start = time.perf_counter()
        result = work()
        wait()
        times.append(time.perf_counter() - start)
    return result, min(times)
