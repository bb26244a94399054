"""The presets that run combinations of transfers: sweep and rsweep."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations, count, islice, product
from math import comb
from pathlib import Path
from random import Random

from ..kernels.transfer import TransferConfig
from .machine import Machine
from .method import Method, read_config
from .presets import indices, obstacle
from .settings import Settings
from .survey import Case, Survey, limit
from .transfers import ABSENT_EXECUTORS, ABSENT_MEMORIES, EXECUTORS, MEMORIES, MOST_TESTS, Place, Transfer


def sweep(nbytes: int, settings: Settings, machine: Machine, at_random: bool = False) -> Survey:
    """Runs every combination of the possible transfers, the smallest combinations first."""
    pool = _possible(nbytes, settings, machine)
    fewest, most = settings.number("SWEEP_MIN"), settings.number("SWEEP_MAX", 24)
    if not (lengths := range(fewest, min(most or len(pool), len(pool)) + 1)):
        raise ValueError(
            f"{len(pool)} transfers are possible, so no test has from {fewest} to {most or len(pool)}"
        )
    tests, seconds = settings.number("SWEEP_TEST_LIMIT"), settings.number("SWEEP_TIME_LIMIT")
    total, longest = 0, fewest
    for longest in lengths:
        if (total := total + comb(len(pool), longest)) > (tests - 1 if tests else MOST_TESTS):
            break
    if not (tests or seconds):
        advice = "set SWEEP_TEST_LIMIT or SWEEP_TIME_LIMIT" + ", or lower SWEEP_MAX" * (not at_random)
        limit(MOST_TESTS + 1 if at_random else total, 0, advice)
    random_sizes = settings.switch("SWEEP_RAND_BYTES")
    random = Random(settings.number("SWEEP_SEED", int(time.time())) if at_random or random_sizes else 0)
    config = read_config(settings) if any(each.executor.letter == "G" for each in pool) else TransferConfig()
    method = Method.read(settings, machine, [pool] if lengths[-1] > 1 else [[each] for each in pool])

    # No test needs more of a supply of memory than the longest test of the transfers that need it most.
    needs = {each: machine.needs(each, method.offset) for each in pool}
    for supply in {supply for need in needs.values() for supply in need}:
        keenest = sorted(pool, key=lambda each: -needs[each][supply])
        machine.check(keenest[: lengths[-1] if at_random else longest], method.offset)

    def series() -> Iterator[Case]:
        chosen: Iterable[Sequence[Transfer]] = chain.from_iterable(combinations(pool, n) for n in lengths)
        if at_random:
            chosen = (random.sample(pool, random.choice(lengths)) for _ in count())
        start = time.monotonic()
        for number, test in enumerate(islice(chosen, tests or MOST_TESTS), 1):
            if random_sizes:
                test = [replace(each, nbytes=4 * random.randint(1, nbytes // 4)) for each in test]
            yield Case(test, config, number=number)
            if seconds and time.monotonic() - start > seconds:
                return

    path = settings.text("SWEEP_FILE")
    cases = _saving(series(), Path(path)) if path else series()
    return Survey(cases, method, stops_at_failure=not settings.switch("CONTINUE_ON_ERROR"))


def rsweep(nbytes: int, settings: Settings, machine: Machine) -> Survey:
    """Runs random combinations of the possible transfers."""
    return sweep(nbytes, settings, machine, at_random=True)


def _possible(nbytes: int, settings: Settings, machine: Machine) -> list[Transfer]:
    def places(name: str, executes: bool) -> Iterator[tuple[Place, ...]]:
        known, absent = (
            (EXECUTORS, ABSENT_EXECUTORS) if executes else ({**MEMORIES, "N": None}, ABSENT_MEMORIES)
        )
        for letter in dict.fromkeys(settings.text(name).strip().upper()):
            if letter not in known:
                raise settings.fault(
                    name, f"holds {letter!r}, which is {absent.get(letter, 'no known letter')}"
                )
            if letter == "N":
                yield ()
            else:
                yield from ((Place(letter, index),) for index in indices(settings, machine, letter, executes))

    pool, reasons = [], dict[str, None]()
    ends = places("SWEEP_EXE", True), places("SWEEP_SRC", False), places("SWEEP_DST", False)
    for (executor,), sources, targets in product(*ends):
        name = {"C": "NUM_CPU_SE", "G": "NUM_GPU_SE"}.get(executor.letter)
        transfer = Transfer(sources, executor, targets, settings.number(name) if name else 1, nbytes)
        if reason := obstacle(machine, transfer):
            reasons[reason] = None
        else:
            pool.append(transfer)
    for reason in reasons:
        machine.note(f"some transfers are left out, since {reason}")
    return pool


def _saving(cases: Iterable[Case], path: Path) -> Iterator[Case]:
    """Each test is on disk before it runs."""
    with path.open("w", encoding="utf-8") as file:
        for case in cases:
            entries = " ".join(f"({each} {each.workers} {each.nbytes})" for each in case.transfers)
            print(f"# Test {case.number}\n-{len(case.transfers)} {entries}", file=file, flush=True)
            yield case
