"""The OpenCL back end, on PyOpenCL."""

import os
import site
import sys
from pathlib import Path


def expose_cpu_runtime() -> None:
    """Tell OpenCL's loader about the runtime from the `cpu` extra, whose own .icd file has a wrong path.

    The loader reads this once, so it must be set before anyone lists the platforms. It loads nothing itself.
    """
    listed = [path for path in os.getenv("OCL_ICD_FILENAMES", "").split(os.pathsep) if path]
    for prefix in (sys.prefix, site.getuserbase()):
        library = Path(prefix, "lib", "libintelocl.so")
        if library.exists():
            os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(dict.fromkeys([*listed, str(library)]))
            return
