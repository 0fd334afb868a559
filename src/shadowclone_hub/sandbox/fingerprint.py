"""All that a setup depends on outside the workspace, as one hash."""

import contextlib
import os
from pathlib import Path

from shadowclone_hub.base.files import digest
from shadowclone_hub.base.version import VERSION
from shadowclone_hub.sandbox.environment import work_environment
from shadowclone_hub.sandbox.managers import stand_in_files
from shadowclone_hub.sandbox.mounts import all_tools
from shadowclone_hub.sandbox.policy import Policy
from shadowclone_hub.sandbox.registries import registry_copies
from shadowclone_hub.sandbox.toolchains import search_folders


def setup_fingerprint(policy: Policy, script: str) -> str:
    """Hash the command, its variables, the toolchains and the granted paths. It blocks."""
    variables = {
        name: value.replace(str(policy.workspace), "")
        for name, value in work_environment(policy).items()
        if name not in policy.tag
    }
    paths = {*map(str, all_tools(policy)), *policy.readable}
    for folder in {os.path.realpath(each) for each in search_folders(variables["PATH"])}:
        with contextlib.suppress(OSError), os.scandir(folder) as programs:
            paths.update(program.path for program in programs)
    facts = (
        (VERSION, script, policy.folder, policy.writable),
        sorted(variables.items()),
        sorted(stand_in_files(policy).items()),
        sorted(registry_copies(policy).items()),
        [(path, _version_of(path)) for path in sorted(paths)],
    )
    return digest(ascii(facts))


def _version_of(path: str | Path) -> tuple[int, ...]:
    """Return what changes when the file that a path leads to is edited or replaced."""
    with contextlib.suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
