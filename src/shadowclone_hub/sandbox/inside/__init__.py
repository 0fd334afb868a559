"""Programs that run in a sandbox or just before, on `python -IS` with the standard library alone.

Their text is read once, on import, so that an upgrade under a running runner changes nothing.
"""

import os
import sys
from pathlib import Path

CLIENT, COPIER, DEVICES, LANDLOCK, SERVER = (
    Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8")
    for name in ("client", "copier", "devices", "landlock", "server")
)
# Not a virtual environment's own, which an upgrade replaces.
PYTHON = Path(os.path.realpath(getattr(sys, "_base_executable", sys.executable)))
PYTHON_PATHS = (
    PYTHON,
    *(
        Path(prefix, name)
        for prefix in (sys.base_prefix, os.path.realpath(sys.base_prefix))
        for name in ("lib", sys.platlibdir)
    ),
)
# Where a sandbox shows them.
FOLDER = Path("/run/shadowclone")
