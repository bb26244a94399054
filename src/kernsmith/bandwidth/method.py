"""How tests are run and verified, as the settings have it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ..kernels.transfer import Launching, TransferConfig
from .machine import Machine
from .settings import Settings
from .transfers import Transfer

KERNEL_VARIABLES = {
    "wave_order": "GFX_WAVE_ORDER",
    "word_size": "GFX_WORD_SIZE",
    "temporal": "GFX_TEMPORAL",
    "block_size": "GFX_BLOCK_SIZE",
    "unroll": "GFX_UNROLL",
}


@dataclass(frozen=True)
class Method:
    iterations: int = 10
    """Below 0, seconds. 0 runs until an interrupt."""
    warmups: int = 3
    validate: int = 0
    """After the last run (0), after each (1), or never (-1)."""
    validate_sources: bool = False
    pattern: bytes = b""
    launching: Launching = Launching()  # noqa: RUF009
    single_stream: bool = True
    events: bool = True
    stamped: bool = False
    """Read the kernel's own clock even where a launch carries only one transfer."""
    keeps_samples: bool = False
    search: tuple[int, int] = (1, 0)
    """The fewest and most sub-executors that a search tries."""

    @property
    def offset(self) -> int:
        """In bytes."""
        return 4 * self.launching.offset

    @classmethod
    def read(
        cls,
        settings: Settings,
        machine: Machine,
        tests: Iterable[Iterable[Transfer]],
        iterations: int | None = None,
    ) -> Self:
        """Only the variables that bear on such tests are read."""
        letters, shared, searches = set[str](), False, False
        for test in tests:
            kernels = [each.executor for each in test if each.executor.letter == "G"]
            letters.update(each.executor.letter for each in test)
            shared |= len(set(kernels)) < len(kernels)
            searches |= any(not each.workers for each in test)

        # Without a clock in the kernel, only a launch of its own gives a transfer a time of its own.
        clocked = shared and machine.has_clocks
        single_stream = shared and settings.switch("USE_SINGLE_STREAM", clocked)
        if single_stream and not clocked:
            machine.note("kernels have no clock on this device, so transfers in one launch all get its time")
        sliced = "C" in letters or ("G" in letters and not settings.switch("GFX_SINGLE_TEAM"))
        count, repeats = settings.number("NUM_ITERATIONS", iterations), settings.number("NUM_SUBITERATIONS")
        launching = Launching(
            settings.number("BYTE_OFFSET") // 4,
            settings.number("BLOCK_BYTES") // 4 if sliced else 1,
            max(repeats, 1),
            settings.number("GFX_BLOCK_ORDER") if single_stream else 0,
        )
        search = (
            (settings.number("MIN_VAR_SUBEXEC"), settings.number("MAX_VAR_SUBEXEC")) if searches else (1, 0)
        )
        if 0 < search[1] < search[0]:
            raise settings.fault("MAX_VAR_SUBEXEC", f"is less than MIN_VAR_SUBEXEC, {search[0]}")
        if (validate := settings.number("ALWAYS_VALIDATE")) < 0:
            machine.note("nothing is verified, since ALWAYS_VALIDATE is -1")
        if not (count and repeats):
            if searches:
                raise settings.fault(
                    "NUM_SUBITERATIONS" if count else "NUM_ITERATIONS", "is 0, which a search cannot use"
                )
            machine.note("the first test runs until Ctrl-C and is then reported; no other runs")
        return cls(
            count if repeats else 0,
            settings.number("NUM_WARMUPS"),
            validate,
            settings.switch("VALIDATE_SOURCE"),
            _pattern(settings),
            launching,
            single_stream,
            letters != {"C"} and settings.switch("USE_HIP_EVENTS"),
            search=search,
        )


def read_config(settings: Settings, **chosen: int) -> TransferConfig:
    """The kernel's settings, but for those that a preset chooses."""
    read = {field: settings.number(name) for field, name in KERNEL_VARIABLES.items() if field not in chosen}
    return TransferConfig(
        **read,
        **chosen,
        single_team=settings.switch("GFX_SINGLE_TEAM"),
        warp_workers=settings.switch("GFX_SE_TYPE"),
    )


def _pattern(settings: Settings) -> bytes:
    try:
        pattern = bytes.fromhex(settings.text("FILL_PATTERN").lower().removeprefix("0x"))
    except ValueError:
        raise settings.fault("FILL_PATTERN", "takes pairs of hexadecimal digits, such as DEADBEEF") from None
    return pattern
