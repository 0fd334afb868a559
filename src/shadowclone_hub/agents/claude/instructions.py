"""The CLAUDE.md files and rules that Claude Code would not find in the workspace by itself."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import attrs

from shadowclone_hub.agents.claude.configuration import ClaudeConfiguration
from shadowclone_hub.agents.configuration import absolute, home
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.text import read_text_file

_NAMES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_IMPORT = re.compile(r"(?:^|(?<=\s))@((?:\\ |[^\s#])+)")
_IMPORT_DEPTH = 5  # Claude Code follows imports no further


@attrs.define
class ClaudeInstructions:
    """Puts the owner's instructions into the agent's folder, and notes what they import."""

    request: LaunchRequest
    configuration: ClaudeConfiguration
    added: set[Path] = attrs.field(factory=set, init=False)  # folders with more instructions
    # The owner's own files, which a sandbox has to show, and how deeply each is imported.
    files: dict[Path, int] = attrs.field(factory=dict, init=False)

    def add(self) -> None:
        """Add the user's instructions, those of the checkout's parents, and its untracked ones."""
        request = self.request
        rules = request.private / "rules"
        workspace = request.policy.workspace
        self._symlink(self.configuration.folder / "CLAUDE.md", request.private / "CLAUDE.md")
        for file in _rule_files(self.configuration.folder / "rules"):
            self._symlink(file, rules / file.relative_to(self.configuration.folder / "rules"))
        for number, parent in enumerate(reversed(request.checkout.parents)):
            for file in _instruction_files(parent):
                if file.is_relative_to(home(request.environ) / ".claude"):
                    continue
                if parent in workspace.parents:
                    self._show(file)
                else:
                    self._symlink(file, rules / f"parent-{number:02}" / file.relative_to(parent))
        for level in self.request.levels:
            for file in _instruction_files(request.project / level):
                self._add_project_instructions(level, file.relative_to(request.project / level))

    def _add_project_instructions(self, level: Path, name: Path) -> None:
        """Add a file of the project's if it is untracked, as CLAUDE.local.md is.

        It does not go in the workspace, where git could take it.
        """
        request = self.request
        text = read_text_file(request.project / level / name)
        if self.configuration.project.get("hasClaudeMdExternalIncludesApproved") is True:
            for file in self._imports(text, (request.checkout / level / name).parent):
                if not file.is_relative_to(request.checkout):
                    self._show(file)
        in_workspace = request.policy.workspace / level / name
        if os.path.lexists(in_workspace):
            return

        def in_place(found: re.Match[str]) -> str:
            target = os.path.normpath(in_workspace.parent / found[1])
            return "@" + target.replace(" ", "\\ ") if os.access(target, os.R_OK) else found[0]

        if str(name) in _NAMES:
            # Not as a user's rule, whose imports of a clone's files could lead on to the login.
            folder = request.private / "untracked" / str(len(level.parts))
            copy = folder / name
            text = _IMPORT.sub(in_place, text)
            self.added.add(folder)
        else:
            copy = request.private / "rules" / "project" / level / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_private(copy, text)

    def _symlink(self, file: Path, symlink: Path) -> None:
        """Add a file by a symlink, so that its relative imports still lead to the owner's files."""
        if file.is_file():
            refuse_tainted(self.request, [file])
            symlink.parent.mkdir(parents=True, exist_ok=True)
            symlink.symlink_to(file.resolve())
            self._show(file.resolve())

    def _show(self, file: Path, depth: int = 0) -> None:
        """Have the sandbox show a file, and all that it imports."""
        refuse_tainted(self.request, [file])
        if depth < self.files.get(file, _IMPORT_DEPTH + 1):
            self.files[file] = depth
            for imported in self._imports(read_text_file(file), file.resolve().parent):
                self._show(imported, depth + 1)

    def _imports(self, text: str, folder: Path) -> Iterator[Path]:
        """Yield the readable files that a text names with `@`."""
        for name in _IMPORT.findall(text):
            path = absolute(name.replace("\\ ", " "), folder, self.request.environ)
            if os.path.isfile(path) and os.access(path, os.R_OK):  # noqa: PTH113 (any word)
                yield Path(path)


def _instruction_files(folder: Path) -> list[Path]:
    named = [folder / name for name in _NAMES if os.access(folder / name, os.R_OK)]
    return [file for file in named if file.is_file()] + _rule_files(folder / ".claude/rules")


def _rule_files(rules: Path) -> list[Path]:
    """List the Markdown files below a folder, through symlinks but never in a circle."""
    files = []
    seen = set()
    for folder, folders, names in os.walk(rules, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        files += [Path(folder, name) for name in names if name.endswith(".md")]
    return sorted(file for file in files if file.is_file())
