"""What a process learns for its first sandbox, learnt ahead so that its forks need not."""

import contextlib
from pathlib import Path

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.sandbox import inside
from shadowclone_hub.sandbox.bubblewrap import no_nesting
from shadowclone_hub.sandbox.policy import Variables
from shadowclone_hub.sandbox.toolchains import toolchains


def warm_up_sandboxes(environ: Variables) -> None:
    """Fill the caches that notice a change. The list of root's private files is not one."""
    with contextlib.suppress(OwnerError, OSError):  # this machine has no sandbox
        no_nesting(environ)
        inside.compiled(inside.SERVER)
        toolchains(environ.get("PATH", ""), (), Path(environ.get("HOME", "/")))
