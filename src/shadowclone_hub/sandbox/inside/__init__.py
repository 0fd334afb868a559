"""Programs that run in a sandbox or just before, on `python -IS` with the standard library alone.

Their text is read once, on import, so that an upgrade under a running runner changes nothing.

The server starts for each operation, and the client for each command. So they and `devices` import
no pathlib, typing or contextlib, and use the C modules under `socket` and `signal`, which halves
their start.
"""

import functools
import marshal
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
# For `python -c`: runs what `compiled` made, from stdin.
RUN_COMPILED = "import marshal, sys; exec(marshal.loads(sys.stdin.buffer.read()))"


@functools.cache
def compiled(source: str) -> bytes:
    """Compile a program for `PYTHON`, which is our own version, so that no sandbox need do that."""
    return marshal.dumps(compile(source, "<sandbox>", "exec", dont_inherit=True))
