"""Running git so that it calls no hook, signer or monitor, and never waits at a prompt."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, Finished, run
from shadowclone_hub.base.text import one_line

_OPTIONS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
    "commit.gpgsign": "false",
    "gc.auto": "0",
    "log.showSignature": "false",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
_VARIABLES = {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}
# Set when we are started from a hook or an alias; they would point git at another repository.
_LOCATIONS = {
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
}


class GitError(OwnerError):
    pass


@attrs.frozen
class Git:
    """git in one repository. `place` decides where and how a command runs."""

    folder: Path
    place: Callable[[Sequence[str | Path], Mapping[str, str]], Command]
    variables: Mapping[str, str] = attrs.Factory(dict)

    def given(self, **variables: str) -> "Git":
        return attrs.evolve(self, variables={**self.variables, **variables})

    def command(self, *arguments: str | Path) -> Command:
        options = [word for item in _OPTIONS.items() for word in ("-c", "=".join(item))]
        argv: list[str | Path] = ["git", "-C", self.folder, *options, *arguments]
        return self.place(argv, {**_VARIABLES, **self.variables})

    async def __call__(
        self,
        *arguments: str | Path,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
    ) -> str:
        """Its output without the last line end, or `GitError`."""
        finished = await self._run(arguments, stdin, stdout)
        if finished.status != 0:
            cause = one_line(finished.stderr, 400).rstrip(".") or f"status {finished.status}"
            raise GitError(f"git {arguments[0]} failed: {cause}.")
        return os.fsdecode(finished.stdout).removesuffix("\n")

    async def ask(self, *arguments: str | Path, stdin: bytes = b"") -> str | None:
        """For commands whose failure means "no"."""
        try:
            return await self(*arguments, stdin=stdin)
        except GitError:
            return None

    async def paths(self, command: str, *arguments: str | Path) -> list[str]:
        return (await self(command, "-z", *arguments)).split("\0")[:-1]

    async def commit_of(self, name: str) -> str | None:
        return await self.ask(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}"
        )

    async def _run(
        self, arguments: Sequence[str | Path], stdin: bytes | IO[bytes], stdout: IO[bytes] | None
    ) -> Finished:
        try:
            return await run(self.command(*arguments), stdin=stdin, stdout=stdout)
        except FileNotFoundError as error:
            raise OwnerError(f"{error.filename} was not found. Install or restore it.") from None


def owners_git(folder: Path | str) -> Git:
    """git with the owner's rights and settings. Never for a workspace."""

    def place(argv: Sequence[str | Path], variables: Mapping[str, str]) -> Command:
        inherited = {name: value for name, value in os.environ.items() if name not in _LOCATIONS}
        return Command(argv, {**inherited, **variables})

    return Git(Path(folder), place)


def nul_separated(paths: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
