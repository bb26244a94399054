"""What `kernsmith explain` does before the package's imports, to answer soon. Other programs are left alone.

Python imports the whole package before it reaches the command, so this is the package's first import.
"""

import ctypes
import gc
import os
import sys
from contextlib import suppress
from threading import Thread
from time import monotonic


def _is_explain() -> bool:
    words = sys.argv[1:]
    if sys.argv[0] == "-m":  # as Python has it until the module is found
        program = sys.orig_argv[-1 - len(words)].removeprefix("-m")
    else:
        program = os.path.basename(sys.argv[0]).removesuffix(".exe")
    return program == "kernsmith" and words[:1] == ["explain"]


def _start_cuda() -> None:
    """The driver takes about as long to start as the imports do, and needs no GIL for it."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuInit(0)


started = monotonic() if sys.argv and _is_explain() else None
"""When this process began its imports, if it is that command."""

if started is not None:
    gc.disable()  # nearly all that it allocates lives to the end
    if not any(word.startswith(("--target", "--help")) for word in sys.argv):
        Thread(target=_start_cuda).start()
