"""The AGENTS.md files. Codex reads none in a project that it does not trust."""

import os
from pathlib import Path

from shadowclone_hub.agents.codex.settings import CodexSettings, read_text
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import count, texts
from shadowclone_hub.base.programs import run
from shadowclone_hub.base.text import decode
from shadowclone_hub.sandbox import OwnSandbox

_NAMES = ("AGENTS.override.md", "AGENTS.md")
_DEFAULT_BYTES = 32 * 1024
_SECONDS = 60


async def instructions(job: LaunchRequest, settings: CodexSettings) -> str:
    """The owner's and the project's, joined as Codex joins them."""
    owners = ((read_text(settings.folder / name) or "").strip() for name in _NAMES)
    names = [*_NAMES, *texts(settings.config.get("project_doc_fallback_filenames"))]
    budget = count(settings.config.get("project_doc_max_bytes", _DEFAULT_BYTES))
    found = []
    for step in job.levels if settings.trust != "untrusted" else ():
        for name in names:
            if (data := await read_project_file(job, step / name, budget)) is not None:
                budget -= len(data)
                found.append(decode(data))
                break
    parts = next(filter(None, owners), ""), "\n\n".join(filter(str.strip, found))
    return "\n\n--- project-doc ---\n\n".join(filter(None, parts))


async def read_project_file(job: LaunchRequest, path: Path, most_bytes: int) -> bytes | None:
    """From the workspace, or else from the checkout, where git may ignore it."""
    policy = job.command_sandbox.policy
    if os.path.lexists(policy.workspace / path):
        # It may be a link or a pipe, so it is read with the clone's rights.
        script = 'test -f "$1" || exit 3; head -c "$2" "$1"'
        argv = ["/bin/sh", "-c", script, "sh", str(policy.workspace / path), str(most_bytes)]
        finished = await run(OwnSandbox(policy).command(argv), seconds=_SECONDS)
        return finished.answer(f"Reading {path}", no=3)
    return (
        (job.project / path).read_bytes()[:most_bytes] if (job.project / path).is_file() else None
    )
