"""Claude Code with the owner's login and model, and none of their servers, hooks or plugins."""

import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from shadowclone_hub.agents.claude.driver import ClaudeDriver
from shadowclone_hub.agents.driver import Json, Opened
from shadowclone_hub.agents.launch import BRIEFING, LOGIN, Launch, Plan
from shadowclone_hub.agents.owner_settings import claude_folder, claude_settings
from shadowclone_hub.base.home import write_private
from shadowclone_hub.sandbox.bubblewrap import Mount
from shadowclone_hub.sandbox.commands import Role
from shadowclone_hub.sandbox.placeholders import IGNORE_FILE, IGNORE_RULES

_FLAGS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--permission-prompt-tool", "stdio", "--permission-mode", "acceptEdits"),
    *("--strict-mcp-config", "--setting-sources", "", "--disable-slash-commands"),
    *("--append-system-prompt", BRIEFING),
)
_VARIABLES = {
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    # With no setting sources, only this and --add-dir load the repository's CLAUDE.md.
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    # Else a turn could end, and read as done, while its work still runs.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
}
# These outlast a turn, leave the workspace or reach the owner's other agents.
_DENIED_TOOLS = (
    *("CronCreate", "ScheduleWakeup", "Monitor", "RemoteTrigger", "Workflow"),
    *("EnterWorktree", "ListAgents", "SendMessage"),
)


async def launch_claude(plan: Plan) -> Launch:
    clone, private = plan.clone, plan.private
    heard = set(_message_ids(private, clone.conversation))
    opened = Opened(str(clone.conversation if heard else uuid.uuid4()), fresh=not heard)
    settings = claude_settings(os.environ)
    settings["disableAllHooks"] = True
    settings["permissions"]["deny"] += _DENIED_TOOLS
    variables = plan.variables | _VARIABLES
    # Empty means the default place, which on macOS is the keychain.
    variables.setdefault("CLAUDE_SECURESTORAGE_CONFIG_DIR", os.environ.get("CLAUDE_CONFIG_DIR", ""))
    variables["CLAUDE_CONFIG_DIR"] = str(private)
    mounts = []
    if clone.confined:
        login = Path(variables["CLAUDE_SECURESTORAGE_CONFIG_DIR"] or claude_folder(os.environ))
        write_private(private / "ignore", IGNORE_RULES)
        mounts = [*plan.mounts(login), Mount(IGNORE_FILE, private / "ignore")]
        variables["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(LOGIN)
        _confine(settings, plan)
    argv = [
        *plan.argv,
        *_FLAGS,
        *("--session-id" if opened.fresh else "--resume", opened.conversation),
        *("--settings", json.dumps(settings), "--add-dir", str(plan.sandbox.workspace)),
        *([f"--model={clone.model}"] if clone.model else []),
    ]
    driver = ClaudeDriver(opened, [letter.id for letter in plan.doubtful if letter.id in heard])
    return Launch(plan.sandbox.command(Role.AGENT, argv, variables, mounts), driver)


def _confine(settings: Json, plan: Plan) -> None:
    """Its own sandbox keeps its commands from the login and the network, which ours gives it."""
    settings["sandbox"] = {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": False,
        "network": {
            "allowedDomains": plan.clone.repository.allow_hosts,
            "allowAllUnixSockets": True,  # their own; ours hides the host's
        },
        "filesystem": {
            "denyRead": [str(LOGIN)],
            "denyWrite": [str(plan.private)],
            "allowWrite": plan.writable,
        },
        "credentials": {"envVars": [{"name": n, "mode": "deny"} for n in plan.login_variables]},
    }
    settings["permissions"]["allow"] = ["Read", "Bash", "Edit(//tmp/**)"]
    settings["permissions"]["deny"] += [
        f"Read(/{LOGIN}/**)",
        f"Edit(/{LOGIN}/**)",
        f"Edit(/{plan.private}/**)",
        "Read(//proc/**)",
    ]


def _message_ids(private: Path, session: str | None) -> Iterator[str]:
    """Those of the user's messages in a transcript."""
    for transcript in private.glob(f"projects/*/{session}.jsonl"):
        with transcript.open("rb") as lines:
            for line in lines:
                try:
                    entry = json.loads(line)
                except ValueError:
                    continue  # cut short by a kill
                match entry:
                    case {"type": "user", "uuid": id} | {"attachment": {"source_uuid": id}}:
                        yield id
