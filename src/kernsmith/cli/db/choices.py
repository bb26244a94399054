"""The options by which the db commands choose sections, and the files that they write."""

from pathlib import Path
from typing import Annotated

import typer

from ...database import Identity, Section, Store
from ...database.records import COMPUTED
from ...database.store import paths

Family = Annotated[str | None, typer.Option(help="Only this family, such as gemm.")]
Name = Annotated[str | None, typer.Option(help="Only devices whose name holds this.")]

_SYNONYMS = {"xgemm": "gemm", "matmul": "gemm"}


def runs_in(store: Store, family: str | None, name: str | None) -> list[Section]:
    """Without the computed defaults. Another tool's family may be named with or without the tool."""
    family, part = (family or "").lower(), Identity.of(name or "").name
    family = _SYNONYMS.get(family, family)
    return [
        each
        for each in store.sections()
        if each.origin not in COMPUTED
        and family in ("", each.key.family.lower(), each.key.family.lower().split(":")[-1])
        and part in each.device.name
    ]


def refuse_database(target: Path | None) -> None:
    if target and target.exists() and any(path.exists() and target.samefile(path) for path in paths()):
        raise ValueError(f"{target} is the database itself")
