"""Finding a project's setup, check and preview command in a commit's files.

Each finder reads a `Project` and answers with the `Commands` of its stack. A project may have
several stacks, whose setups and checks are then joined. None of the project's code runs.
"""

from collections.abc import Mapping
from pathlib import Path

import attrs

from shadowclone_hub.git.command import owners_git
from shadowclone_hub.git.trust import owners_commit
from shadowclone_hub.workspaces.finding import others
from shadowclone_hub.workspaces.finding.node import find_node
from shadowclone_hub.workspaces.finding.project import Commands, Project
from shadowclone_hub.workspaces.finding.python import find_python
from shadowclone_hub.workspaces.found_setup import STEP_SEPARATOR
from shadowclone_hub.workspaces.stacks import MAKE, Stack

# The first with a preview gives it, and a package.json beside a server only builds its assets.
_FINDERS = (
    find_python,
    others.find_bundler,
    find_node,
    others.find_go,
    others.find_cargo,
    others.find_java,
    others.find_make,
)


@attrs.frozen
class FoundCommands:
    """What was found for one folder, and what stood in the way."""

    commands: Mapping[str, str] = attrs.Factory(dict)  # by "setup", "check" and "preview"
    stacks: tuple[Stack, ...] = ()
    missing: Mapping[str, str] = attrs.Factory(dict)  # by a stack's name, the program that it lacks
    unreadable: tuple[str, ...] = ()


async def find_commands(
    repository: Path, base: str, folder: str, environ: Mapping[str, str]
) -> FoundCommands:
    """Find the commands for `folder`, in the newest commit of the owner's at or under `base`."""
    commit = await owners_commit(repository, environ, base)
    project = await Project.at(owners_git(repository, environ), commit, folder, environ)
    present = [found for finder in _FINDERS if (found := await finder(project))]
    usable = [each for each in present if project.is_installed(each.needs)]
    commands = {
        "setup": STEP_SEPARATOR.join(step for each in usable for step in each.setup),
        "check": " && ".join(_checks(usable)),
        "preview": next((each.preview for each in usable if each.preview), ""),
    }
    return FoundCommands(
        {option: command for option, command in commands.items() if command},
        tuple(each.stack for each in present),
        {each.stack.name: each.needs for each in present if each not in usable},
        tuple(sorted(project.unreadable)),
    )


def _checks(found: list[Commands]) -> list[str]:
    """Prefer the stacks' own tests, then make's, which often only wrap those, and then a build."""
    checks = [each for each in found if each.check]
    tests = [each for each in checks if each.has_tests]
    own_tests = [each for each in tests if each.stack is not MAKE]
    return [each.check for each in own_tests or tests or checks if each.check]
