"""What a finder reads, and what it answers."""

import posixpath
import re
import shutil
import tomllib
from collections.abc import Mapping
from typing import Any, Self

import attrs

from shadowclone_hub.base.text import decode_utf8_or_16
from shadowclone_hub.git.command import Git
from shadowclone_hub.workspaces.stacks import Stack

_MOST_BYTES = 1024 * 1024  # of a manifest


@attrs.frozen
class Commands:
    """What one stack would run."""

    stack: Stack
    needs: str  # the program that must be on PATH
    setup: tuple[str, ...] = ()  # steps, none of which holds `&&`
    check: str | None = None
    preview: str | None = None
    has_tests: bool = True  # or else the check only builds


@attrs.frozen
class Project:
    """One folder of a commit. Paths are relative to it."""

    git: Git
    commit: str
    environ: Mapping[str, str] = attrs.field(repr=False)
    modes: Mapping[str, str]  # of each file of the commit, by its whole path
    folder: str = ""
    unreadable: set[str] = attrs.Factory(set)  # manifests that could not be parsed

    @classmethod
    async def at(cls, git: Git, commit: str, folder: str, environ: Mapping[str, str]) -> Self:
        """List a commit's files, and return its `folder`."""
        entries = (entry.partition("\t") for entry in await git.paths("ls-tree", "-r", commit))
        modes = {path: facts.partition(" ")[0] for facts, _, path in entries}
        return cls(git, commit, environ, modes, folder)

    def whole_path(self, path: str) -> str:
        """Spell a path from the top of the repository."""
        return posixpath.normpath(posixpath.join(self.folder, path))

    def has(self, *paths: str) -> bool:
        """Tell whether any of these files is there."""
        return any(self.whole_path(path) in self.modes for path in paths)

    def is_executable(self, path: str) -> bool:
        """Tell whether a file is there, and may be run."""
        return self.modes.get(self.whole_path(path)) == "100755"

    def files(self, pattern: str) -> list[str]:
        """List the files, at any depth, whose whole relative path matches a regular expression."""
        prefix = f"{self.folder}/" if self.folder else ""
        inside = (path.removeprefix(prefix) for path in self.modes if path.startswith(prefix))
        return list(filter(re.compile(pattern).fullmatch, inside))

    def upwards(self) -> list[Self]:
        """Return this folder and each one around it, the nearest first."""
        if not self.folder:
            return [self]
        return [self, *attrs.evolve(self, folder=posixpath.dirname(self.folder)).upwards()]

    def path_to(self, other: Self) -> str:
        """Return the relative path to another folder of the commit."""
        return posixpath.relpath(f"/{other.folder}", f"/{self.folder}")

    def is_installed(self, program: str) -> bool:
        """Tell whether a program is on PATH."""
        return shutil.which(program, path=self.environ.get("PATH", "")) is not None

    async def text(self, path: str) -> str:
        """Return the start of a file, or "" if there is none."""
        if not self.has(path):
            return ""
        blob = f"{self.commit}:{self.whole_path(path)}"
        data = await self.git.first_bytes(_MOST_BYTES, "cat-file", "blob", blob)
        return decode_utf8_or_16(data[:_MOST_BYTES]).replace("\r\n", "\n")

    async def toml(self, path: str) -> dict[str, Any]:
        """Parse a file. One that is missing is empty, and so is one that is noted as unreadable."""
        try:
            return tomllib.loads(await self.text(path))
        except (ValueError, RecursionError):
            self.unreadable.add(self.whole_path(path))
            return {}


def table(data: object, *keys: str) -> dict[str, Any]:
    """Return the table that these keys lead to in a manifest, or else an empty one."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}
