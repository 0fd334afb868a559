"""Leads an agent back to its workspace when it names another copy of the repository.

A conversation that came by `from` is full of the paths of the owner's checkout or of another
clone's workspace, and a task may name them too. This catches that mistake, not a hostile agent:
it reads a command's words, and cannot know what a program goes on to do.

Both agents show each use of a tool to a `PreToolUse` hook first. Codex runs a copy of this file as
that hook, on `python -IS`, so it imports the standard library alone.
"""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

EVENT = "PreToolUse"
WRITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_READING_TOOLS = ("Read", "Grep", "Glob")
TOOLS = "|".join(("Bash", "apply_patch", *WRITING_TOOLS, *_READING_TOOLS))

_PATCHED_FILE = re.compile(r"^\*\*\* (?:\w+ File|Move to): (.+?)\s*$", re.MULTILINE)
_QUOTING = re.compile(r"""["'\\]""")
_HOME = re.compile(r"(?<![\w/])(~|\$HOME|\$\{HOME\})(?=/)")
_IN_NO_FILE_NAME = re.compile(r"[\x00\ud800-\udc7f\udd00-\udfff]")
_WORD_STARTS = r"(?<![^\s;&|<>(`=,:])"
_REST_OF_WORD = r"[^\s;&|<>()`,:]*"
_USUAL_WORK_FOLDERS = ("/shadowclone-hub-work", "/.shadowclone-hub/work")


class Places(NamedTuple):
    """The folders that tell a clone's own copy of the repository from the others."""

    workspace: str
    checkout: str
    home: str
    source: str  # the id that `from` named, whose workspace may have been on another machine
    readable: Sequence[str]  # what the owner granted
    writable: Sequence[str]
    hub: str = ""  # its home, if that is not the folder above the workspaces

    def hook_answer(self, use: Mapping[str, Any]) -> dict[str, Any]:
        """Answer the hook: refuse a use of a tool that strays, and say where to go instead.

        An empty answer leaves the decision to the agent's usual rules.
        """
        lead = self._lead_for_tool(use["tool_name"], use["tool_input"], use["cwd"])
        if lead is None:
            return {}
        refusal = {"permissionDecision": "deny", "permissionDecisionReason": lead}
        return {"hookSpecificOutput": {"hookEventName": EVENT, **refusal}}

    def lead_for_command(self, command: str, cwd: str) -> str | None:
        """Say which path to use instead, if a command names another copy.

        Only whole paths count. A symlink that a setup made, such as `node_modules`, is meant.
        """
        words = _HOME.sub(lambda _: self.home, _QUOTING.sub("", command))
        # Our own folders are spelled out, since their names may hold spaces.
        starts = [_QUOTING.sub("", folder) for folder in (self.workspace, self.checkout, self.home)]
        start = "|".join(map(re.escape, (*starts, "/", "../")))
        found = re.findall(f"{_WORD_STARTS}(?:{start}){_REST_OF_WORD}", words)
        paths = (os.path.normpath(Path(cwd, word)) for word in (".", *found))
        outside = (path for path in paths if not Path(path).is_relative_to(self.workspace))
        return self._lead(outside, [*self.readable, *self.writable])

    def lead_for_writing(self, files: Iterable[str], cwd: str) -> str | None:
        """Say which path to use instead, if one of these files is in another copy."""
        return self._lead((self._absolute(file, cwd) for file in files), self.writable)

    def _lead_for_tool(self, tool: str, given: Mapping[str, Any], cwd: str) -> str | None:
        if tool == "Bash":
            return self.lead_for_command(given["command"], cwd)
        if tool == "apply_patch":
            return self.lead_for_writing(_PATCHED_FILE.findall(given["command"]), cwd)
        file = given.get("file_path") or given.get("notebook_path") or given.get("path") or "."
        if tool in WRITING_TOOLS:
            return self.lead_for_writing([file], cwd)
        # What the workspace lacks, such as an ignored file, can only be meant where it is.
        path = self._absolute(file, cwd)
        granted = [*self.readable, *self.writable]
        if Path(os.path.normpath(path)).is_relative_to(self.workspace):
            return None
        own = self._own_path(path, granted)
        return self._lead([path], granted) if own and os.path.lexists(own) else None

    def _absolute(self, file: str, cwd: str) -> str:
        return str(Path(cwd, _HOME.sub(lambda _: self.home, file)))

    def _lead(self, paths: Iterable[str], granted: Sequence[str]) -> str | None:
        """Word the advice for the first of these paths that is in another copy."""
        for path in dict.fromkeys(paths):
            if own := self._own_path(path, granted):
                return (
                    f"{path} is in another copy of the repository, which must stay as it is. "
                    f"Only the work in your own copy is saved, so use {own} instead."
                )
        return None

    def _own_path(self, path: str, granted: Sequence[str]) -> Path | None:
        """The same place in the workspace, if the path leads into another copy."""
        real = Path(os.path.realpath(_IN_NO_FILE_NAME.sub("", path)))
        root = self._copy_around(real)
        if root is None or root == Path(self.workspace):
            return None
        # A grant of a folder around the copy was not made for the copy's sake.
        if any(real.is_relative_to(g) and Path(g).is_relative_to(root) for g in granted):
            return None
        return self.workspace / real.relative_to(root)

    def _copy_around(self, path: Path) -> Path | None:
        """Find the root of the checkout or the workspace that holds a path."""
        workspaces = Path(self.workspace).parent
        for folder in (path, *path.parents):
            if folder == Path(self.hub or workspaces.parent):  # even if it is inside the checkout
                return None
            if folder == Path(self.checkout):
                return folder
            if folder.parent == workspaces:
                # `../shared` means what lies beside the checkout.
                beside = Path(self.checkout).parent / folder.name
                return None if beside != Path(self.checkout) and beside.exists() else folder
            on_any_machine = folder.parent.parts[-2:] == workspaces.parts[-2:]
            is_source = folder.name == self.source and folder.parent.name.endswith("work")
            if on_any_machine or is_source or str(folder.parent).endswith(_USUAL_WORK_FOLDERS):
                return folder
        return None


if __name__ == "__main__":
    places = Places(*json.loads(Path(sys.argv[1]).read_bytes()))
    json.dump(places.hook_answer(json.load(sys.stdin.buffer)), sys.stdout)
