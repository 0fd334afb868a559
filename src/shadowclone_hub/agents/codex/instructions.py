"""The AGENTS.md files. Codex reads none in a project that it does not trust."""

import os
from pathlib import Path

from shadowclone_hub.agents.codex.configuration import CodexConfiguration
from shadowclone_hub.agents.configuration import read_text
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import count, texts
from shadowclone_hub.base.programs import run
from shadowclone_hub.base.text import decode
from shadowclone_hub.sandbox import OwnSandbox

_NAMES = ("AGENTS.override.md", "AGENTS.md")
_DEFAULT_BYTES = 32 * 1024
_SECONDS = 60


async def joined_instructions(request: LaunchRequest, configuration: CodexConfiguration) -> str:
    """Join the owner's instructions and the project's, as Codex does."""
    names = [*_NAMES, *texts(configuration.config.get("project_doc_fallback_filenames"))]
    budget = count(configuration.config.get("project_doc_max_bytes", _DEFAULT_BYTES))
    levels = [] if configuration.trust == "untrusted" else request.levels
    found = []
    for level in levels:
        for name in names:
            data = await read_project_file(request, level / name, budget)
            if data is not None:
                budget -= len(data)
                found.append(decode(data))
                break
    parts = [_owners(configuration.folder), "\n\n".join(filter(str.strip, found))]
    return "\n\n--- project-doc ---\n\n".join(filter(None, parts))


def _owners(folder: Path) -> str:
    """Read the first of the owner's own files of instructions that is not empty."""
    for name in _NAMES:
        if text := (read_text(folder / name) or "").strip():
            return text
    return ""


async def read_project_file(request: LaunchRequest, path: Path, most_bytes: int) -> bytes | None:
    """Read a file from the workspace, or else from the checkout, where git may ignore it."""
    policy = request.policy
    if os.path.lexists(policy.workspace / path):
        # It may be a symlink or a pipe, so it is read with the clone's rights.
        script = 'test -f "$1" || exit 3; head -c "$2" "$1"'
        argv = ["/bin/sh", "-c", script, "sh", str(policy.workspace / path), str(most_bytes)]
        finished = await run(OwnSandbox(policy).command(argv), seconds=_SECONDS)
        return finished.answer(f"Reading {path}", no=3)
    trusted = request.project / path
    return trusted.read_bytes()[:most_bytes] if trusted.is_file() else None
