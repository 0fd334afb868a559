"""Fills the clone's own CODEX_HOME for one launch. Nothing of an earlier turn's settings stays."""

import json
import shlex
import shutil
from pathlib import Path

import tomli_w
import trio

from shadowclone_hub.agents import strays
from shadowclone_hub.agents.codex.configuration import CodexConfiguration
from shadowclone_hub.agents.codex.instructions import joined_instructions
from shadowclone_hub.agents.codex.login import CodexLogin
from shadowclone_hub.agents.codex.servers import COMMAND_SANDBOX
from shadowclone_hub.agents.codex.settings import CodexSettings
from shadowclone_hub.agents.configuration import read_text
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.folder import renew_folder
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.shapes import table
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.files import replace_file
from shadowclone_hub.base.home import write_private
from shadowclone_hub.sandbox.inside import PYTHON

EXEC_SERVER = ("exec-server", "--listen", "stdio")
_REBUILT = ("rules", "agents", "memories", "files")
# Read on import, so that an upgrade under a running runner changes nothing.
_SCRIPT = Path(strays.__file__).read_text(encoding="utf-8")


async def fill_folder(
    request: LaunchRequest, configuration: CodexConfiguration, login: CodexLogin, ours: Json
) -> list[str]:
    """Write the rules, settings and instructions, with `ours` over the owner's settings.

    It returns a sentence for each part of the owner's configuration that is left out.
    """
    private = request.private
    _forget_old_paths(private)
    await trio.to_thread.run_sync(_copy_folders, request, configuration)
    (private / "environments.toml").unlink(missing_ok=True)
    if not request.confined:
        ours = ours | _install_hook(request)
    settings = CodexSettings(request, configuration, login.keys)
    await settings.write(login.config, ours)
    (private / "AGENTS.override.md").unlink(missing_ok=True)
    write_private(private / "AGENTS.md", await joined_instructions(request, configuration))
    return settings.left_out


def send_tools_to_the_command_sandbox(request: LaunchRequest, program: str) -> None:
    """Make the command sandbox the only place where Codex can run a tool."""
    command_sandbox = {
        "id": COMMAND_SANDBOX,
        "program": str(request.command_sandbox.client),
        "args": [program, *EXEC_SERVER],
    }
    environments = {
        "default": COMMAND_SANDBOX,
        "include_local": False,
        "environments": [command_sandbox],
    }
    write_private(request.private / "environments.toml", tomli_w.dumps(environments))


def _forget_old_paths(private: Path) -> None:
    """Remove Codex's index of its rollouts if the folder has moved. Codex then builds it again."""
    marker = private / "last-path"
    if marker.is_file() and marker.read_bytes() != bytes(private):
        for file in private.glob("state_*.sqlite*"):
            file.unlink()
    replace_file(marker, bytes(private))


def _copy_folders(request: LaunchRequest, configuration: CodexConfiguration) -> None:
    """Empty the folders that each launch rebuilds, and copy the rules and memories in."""
    private = request.private
    for name in _REBUILT:
        renew_folder(private / name)
    for number, layer in enumerate(configuration.layers):
        for file in sorted(layer.glob("rules/*.rules")):
            refuse_tainted(request, [file])
            write_private(private / f"rules/{number}-{file.name}", read_text(file) or "")
    memories = configuration.folder / "memories"
    if table(configuration.config, "features").get("memories") and memories.is_dir():
        ignored = shutil.ignore_patterns(".git")
        shutil.copytree(
            memories, private / "memories", symlinks=True, ignore=ignored, dirs_exist_ok=True
        )


def _install_hook(request: LaunchRequest) -> Json:
    """Write the hook that keeps Codex out of other copies, and return the settings for it.

    Codex is told to trust all hooks, so no other may stay.
    """
    script = request.private / "strays.py"
    places = request.private / "places.json"
    (request.private / "hooks.json").unlink(missing_ok=True)
    write_private(script, _SCRIPT)
    write_private(places, json.dumps(request.places))
    hook = {"type": "command", "command": shlex.join(map(str, (PYTHON, "-IS", script, places)))}
    return {"hooks": {strays.EVENT: [{"matcher": strays.TOOLS, "hooks": [hook]}]}}
