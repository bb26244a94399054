"""Defaults for devices never measured: for each architecture, each vendor and type, and each type."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from math import log2
from typing import Any

from ..kernels import FAMILIES
from ..kernels.family import Key
from .identity import Identity
from .records import COMPUTED, DEFAULT_OF_IMPORTED, DEFAULT_OF_MEASURED, PENALISED, Section, obstacle, unspell
from .store import Store


def refresh(store: Store, touched: Collection[Key] | None = None) -> None:
    """Compute again the stored defaults that these keys bear on, or all of them."""
    wanted = None if touched is None else {key.bucketed for key in touched}
    with store.transaction():
        sections = [each for each in store.sections() if wanted is None or each.key.bucketed in wanted]
        old = [each for each in sections if each.origin in COMPUTED]
        store.replace_sections(old, list(defaults_from(store, sections)))


def defaults_from(store: Store, sections: Iterable[Section]) -> Iterator[Section]:
    groups = defaultdict[tuple[Key, bool, str], list[Section]](list)
    for section in sections:
        if section.device.name and section.winner and section.origin != "clblast-table":
            kernel = "" if section.key.family in FAMILIES else section.details.get("kernel", "")
            groups[section.key.bucketed, section.is_imported, kernel].append(section)
    for (_, imported, kernel), group in sorted(groups.items(), key=lambda item: item[0]):
        # Of a device's runs, kernsmith's latest counts, or the largest imported one.
        runs = [store.loaded(replace(section)) for section in group]
        runs.sort(key=lambda run: (len(run.trials) * imported, run.generator, run.id))
        levels = defaultdict[Identity, list[Section]](list)
        for device, run in sorted(
            {run.device._replace(backend=""): run for run in runs if run.times}.items()
        ):
            every = Identity("", "", device.type, "")
            for level in {every, every._replace(vendor=device.vendor), device._replace(name="")}:
                levels[level].append(run)
        for level, members in sorted(levels.items()):
            if default := _default_for(level, members, kernel):
                yield default


def _default_for(level: Identity, runs: Sequence[Section], kernel: str) -> Section | None:
    first, times = runs[0], [run.times for run in runs]
    bests = [min(each.values()) for each in times]
    if (config := _pick(runs, times, bests)) is None:
        return None
    shares = {
        str(run.device): _share(best, each.get(config))
        for run, each, best in zip(runs, times, bests, strict=True)
    }
    return Section(
        level,
        first.key,
        DEFAULT_OF_IMPORTED if first.is_imported else DEFAULT_OF_MEASURED,
        generator=min(run.generator for run in runs),
        variant=kernel,
        details={"shares": shares, "vendors": len({run.device.vendor for run in runs})},
        winner=config,
        choice=None if obstacle(first.key.family, config) else config,
    )


def _share(best: float, seconds: float | None) -> float | None:
    if seconds is None:
        return None
    return round(best / seconds, 4) if seconds else 1.0


def _pick(runs: Sequence[Section], times: Sequence[dict[str, float]], bests: Sequence[float]) -> str | None:
    """Among the valid configs that the most devices measured, the one that slows them least in sum."""
    family = runs[0].key.family
    if len(runs) == 1:
        return runs[0].choice if family in FAMILIES else runs[0].winner
    if family == PENALISED:
        bests = [1.0] * len(runs)
    unsound = {config for run in runs for config, trial in run.trials.items() if trial.status != "ok"}
    counts, slowdowns = Counter[str](), defaultdict[str, float](float)
    for each, best in zip(times, bests, strict=True):
        counts.update(each.keys())
        for config, seconds in each.items():
            slowdowns[config] += seconds / best
    shared = sorted(
        (c for c, count in counts.items() if count > 1 and c not in unsound),
        key=lambda c: (-counts[c], slowdowns[c], c),
    )

    def is_valid(config: str) -> bool:
        return family not in FAMILIES or not obstacle(family, config)

    if best_shared := next(filter(is_valid, shared), None):
        return best_shared
    # With nothing shared, take the winner that is most like the others.
    crowned = (run.choice if family in FAMILIES else run.winner for run in runs)
    winners = [each for each in crowned if each and each not in unsound and is_valid(each)]
    return min(
        winners,
        key=lambda one: sum(_distance(unspell(one), unspell(other)) for other in winners),
        default=None,
    )


def _distance(first: dict[str, Any], second: dict[str, Any]) -> float:
    def apart(one: Any, other: Any) -> float:
        sizes = all(isinstance(each, int | float) and each > 0 for each in (one, other))
        return abs(log2(one / other)) if sizes else one != other

    return sum(apart(first.get(name), second.get(name)) for name in first | second)
