"""What a setup gets because we found it, and the owner did not write it."""

import re
from collections.abc import Collection

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.workspaces.workspace import Workspace

STEP_SEPARATOR = " && "
# A step that may fail leaves this file in the clone's home if it does, and then no copy is kept.
FAILURE_MARK = ".setup-incomplete"
# The folder that a step fills, by how the step begins.
_FOLDERS = {
    r"(corepack|npm|pnpm|yarn|bun) ": "node_modules",
    r"(uv|python3|\.venv/bin/python|POETRY_\S+|poetry) ": ".venv",
    r"bundle install": "vendor/bundle",
}
_ALSO_LEFT = ("*.egg-info",)  # by an editable install


def steps_left(setup: str, folder: str, included: Collection[str]) -> str | None:
    """Return a found setup without the steps whose dependencies .worktreeinclude has brought."""
    places = ("", *(f"{around}/" for around in folders_of(f"{folder}/"))) if folder else ("",)

    def is_brought(dependencies: str | None) -> bool:
        wanted = tuple(f"{place}{dependencies}/" for place in places)
        return dependencies is not None and any(f"{path}/".startswith(wanted) for path in included)

    steps = [step for step in setup.split(STEP_SEPARATOR) if not is_brought(_folder_of(step))]
    return STEP_SEPARATOR.join(steps) or None


def ignore_dependencies(ws: Workspace, setup: str) -> None:
    """Have a new workspace's git ignore what a found setup installs.

    The project's .gitignore need not know those folders, and an agent's `git add -A` would take
    them.
    """
    folders = {_folder_of(step) for step in setup.split(STEP_SEPARATOR)} - {None}
    with (ws.path / ".git/info/exclude").open("a") as rules:
        rules.writelines(f"**/{folder}/\n" for folder in (*folders, *_ALSO_LEFT))


def _folder_of(step: str) -> str | None:
    return next((folder for start, folder in _FOLDERS.items() if re.match(start, step)), None)
