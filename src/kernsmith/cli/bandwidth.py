"""kernsmith bandwidth: its forms and flags."""

import inspect
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ..bandwidth import ABSENT_PRESETS, PRESETS, Machine, Settings, custom
from ..bandwidth.grammar import size_of
from ..bandwidth.plot import Plot
from ..bandwidth.survey import sized
from ..bandwidth.variables import SWITCH, VARIABLES, flag
from .bandwidth_listings import LISTINGS, list_expansion
from .bandwidth_run import run
from .options import Csv, Debug, DeviceId, Json, session, writable
from .output import Report

DEFAULT_BYTES = 256 << 20
PARSING = {"ignore_unknown_options": True}
"""An advanced line starts with a minus sign."""


def bandwidth(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FORM",
            help="FILE [SIZE], PRESET [SIZE], cmdline SIZE TEXT or dryrun SIZE TEXT, as in: "
            f"cmdline 64M '1 4 (C0->G0->G0)'. PRESET is one of {', '.join(PRESETS)}.",
            show_default=False,
        ),
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the figures too.")] = None,
    device: DeviceId = None,
    as_json: Json = False,
    as_csv: Csv = False,
    debug: Debug = False,
    **variables: Any,
) -> None:
    """Measure and verify transfers between memories, in TransferBench's notation.

    The options from --num-iterations on are also environment variables, as in NUM_ITERATIONS=100.
    """
    with session(context, debug, device):
        flags = {
            name.upper(): str(int(value) if isinstance(value, bool) else value)
            for name, value in variables.items()
            if value is not None
        }
        settings, machine = Settings(os.environ, flags), Machine()
        as_csv = as_csv or (not as_json and settings.switch("OUTPUT_TO_CSV"))
        report, (name, *rest) = Report(as_json, as_csv), words or ["help"]
        if unknown := [word for word in (name, *rest) if re.match("--[A-Za-z]|-[a-z]$", word)]:
            raise ValueError(f"there is no option {unknown[0]}; --help lists them")
        form = name.lower()
        if plot and form in (*LISTINGS, "dryrun"):
            raise ValueError(f"{form} measures nothing that --plot could draw")
        if form in LISTINGS:
            _refuse_more(rest)
            LISTINGS[form](report, machine)
            return
        picture = Plot(writable("--plot", plot)) if plot else None
        if form in ("cmdline", "dryrun"):
            if len(rest) < 2:
                raise ValueError(f"give a size and a test, as in: {form} 64M '1 4 (G0->G0->G0)'")
            nbytes, script = size_of(rest[0]), custom.read_text(" ".join(rest[1:]), form, machine.census)
            if form == "dryrun":
                list_expansion(
                    report, [replace(x, transfers=sized(x.transfers, nbytes)) for x in script.tests]
                )
                return
            survey = custom.survey(script, nbytes, settings, machine)
        else:
            _refuse_more(rest[1:])
            nbytes = size_of(rest[0]) if rest else DEFAULT_BYTES
            if form not in PRESETS:
                survey = custom.survey(
                    custom.read_file(_file(name), machine.census), nbytes, settings, machine
                )
            elif nbytes:
                survey = PRESETS[form](nbytes, settings, machine)
            else:
                raise ValueError(f"{form} needs one size; 0 sweeps sizes only for a file or cmdline")
        status = run(survey, settings, machine, report, picture)
    raise typer.Exit(status)


def _file(name: str) -> Path:
    if os.path.exists(name):
        return Path(name)
    if reason := ABSENT_PRESETS.get(name.lower()):
        raise ValueError(f"kernsmith lacks TransferBench's preset {name}: {reason}")
    raise ValueError(f"{name!r} is neither a file nor one of {', '.join([*PRESETS, 'cmdline', 'dryrun'])}")


def _refuse_more(words: Sequence[str]) -> None:
    if words:
        raise ValueError(f"unexpected argument {words[0]!r}")


def _option(name: str) -> inspect.Parameter:
    default, allowed, meaning = VARIABLES[name]
    if allowed is SWITCH:
        option = typer.Option(f"{flag(name)}/--no-{flag(name)[2:]}", help=f"{meaning}.", show_default=False)
        annotation: Any = Annotated[bool | None, option]
    else:
        metavar = "TEXT" if allowed is None else "N,..." if isinstance(default, tuple) else "N"
        annotation = Annotated[str | None, typer.Option(flag(name), help=f"{meaning}.", metavar=metavar)]
    return inspect.Parameter(
        name.lower(), inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


# Typer finds a command's options in its signature, so each variable's flag takes the place of **variables.
_own = list(inspect.signature(bandwidth).parameters.values())[:-1]
bandwidth.__signature__ = inspect.Signature([*_own, *map(_option, VARIABLES)])  # type: ignore[attr-defined]
