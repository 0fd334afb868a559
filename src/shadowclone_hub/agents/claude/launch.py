"""Starts the Claude Code that the owner has at the desk, for one turn or in a terminal."""

import glob
import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs
import trio

from shadowclone_hub.agents.claude import conversations, settings
from shadowclone_hub.agents.claude.configuration import OwnersConfiguration
from shadowclone_hub.agents.claude.driver import ClaudeDriver
from shadowclone_hub.agents.claude.folder import ABILITIES, ClaudeFolder
from shadowclone_hub.agents.claude.login import (
    CREDENTIALS,
    IN_THE_AGENT_SANDBOX,
    Login,
    looks_secret,
)
from shadowclone_hub.agents.claude.requests import ClaudeRequests
from shadowclone_hub.agents.claude.servers import ClaudeServers
from shadowclone_hub.agents.driver import AgentMessage, Opened
from shadowclone_hub.agents.keys import holds_a_secret
from shadowclone_hub.agents.kind import Launch, LaunchRequest, Wire
from shadowclone_hub.agents.private import take_over
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.base.text import choices
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.sandbox import CA_VARIABLES, AgentSandbox, OwnSandbox, Share

_HEADLESS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--permission-prompt-tool", "stdio"),
)
_PERMISSION_MODES = {Kind.CHANGE: "acceptEdits", Kind.QUESTION: "manual", Kind.PLAN: "plan"}
_VARIABLES = {
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    # Else a turn could end, and read as done, while its work still runs.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # Together they give TodoWrite, whose every call holds the whole list.
    "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
    "CLAUDE_CODE_ENABLE_TASKS": "0",
}
# What Claude Code sets for its commands, and they need.
_FOR_COMMANDS = (
    *("GIT_*", "__CLAUDE_CC_*", "CLAUDECODE", "CLAUDE_CODE_EXECPATH", "BUN_OPTIONS", "AI_AGENT"),
    *("COREPACK_ENABLE_AUTO_PIN", "CLAUDE_CODE_ENTRYPOINT"),
)
# In a sandbox, these would choose the programs and folders of the agent's process or of the shop.
_THE_SANDBOXES = re.compile(
    r"PATH|HOME|SHELL|TMPDIR|XDG_RUNTIME_DIR|LD_\w+|BUN_OPTIONS|SHADOWCLONE_\w+"
    r"|CLAUDE_(CODE_(SHELL\w*|TMPDIR|PROCESS_WRAPPER|SUBPROCESS_ENV_SCRUB)|ENV_FILE)"
)
_ONLY_FOR_COMMANDS = re.compile(r"NODE_OPTIONS|BUN_\w+|GIT_\w+|RIPGREP_\w+|OPENSSL_\w+")
# In its folder: the account with the end of the key, its copies, and an organization's variables.
_WITH_SECRETS = (".claude.json", ".claude.json.backup", "backups", "remote-settings.json")
_PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)


async def launch(job: LaunchRequest) -> Launch:
    ready = await _ClaudeLaunch.of(job)
    transcript = await trio.to_thread.run_sync(conversations.find, job.private, job.conversation)
    heard: dict[str, str] = {}
    if transcript:
        heard = await trio.to_thread.run_sync(conversations.users_messages, transcript)
    opened = Opened(str(job.conversation if heard else uuid.uuid4()), fresh=not heard)
    session = ["--resume", opened.conversation, "--allow-account-switch"]
    flags = [
        *_HEADLESS,
        *("--append-system-prompt", job.briefing),
        *(["--session-id", opened.conversation] if opened.fresh else session),
    ]
    confined = job.command_sandbox.policy.confined
    requests = ClaudeRequests(
        own_folders=[job.private / name for name in ("plans", "memory", "agent-memory")],
        compounds_ask_by_rule=confined and settings.asks_about_commands(ready.folder.configuration),
        hook=job.places.hook_answer,
    )
    driver = ClaudeDriver(
        opened=opened,
        heard_before=list(_arrived(job.doubtful, heard)),
        requests=requests,
        key_expires=ready.login.expires,
    )
    # Only on the first turn: on a later one, a git that the agent broke would fail the launch.
    nested_skills = await _nested_skills(job) if opened.fresh else []
    return Launch(
        await ready.command(flags, terminal=False),
        driver,
        secrets=ready.secrets,
        left_out=[*ready.left_out, *nested_skills],
        login=(IN_THE_AGENT_SANDBOX if confined else ready.login.folder) / CREDENTIALS,
    )


async def terminal(job: LaunchRequest) -> Command:
    ready = await _ClaudeLaunch.of(job)
    transcript = await trio.to_thread.run_sync(conversations.find, job.private, job.conversation)
    if transcript:
        return await ready.command(["--resume", str(transcript)], terminal=True)
    named = ["--session-id", str(job.conversation)] if conversations.is_id(job.conversation) else []
    return await ready.command(named, terminal=True)


def _arrived(doubtful: Sequence[AgentMessage], heard: Mapping[str, str]) -> Iterator[str]:
    """Messages that went as one are in the transcript under the last one's id."""
    for number, message in enumerate(doubtful):
        later = (heard[each.id] for each in doubtful[number + 1 :] if each.id in heard)
        if message.id in heard or any(message.text.strip() in words for words in later):
            yield message.id


async def _nested_skills(job: LaunchRequest) -> list[str]:
    """At the desk they load once the agent works there. A clone could have written them."""
    policy = job.command_sandbox.policy
    pattern = f":(glob){glob.escape(policy.folder) or '.'}/*/**/.claude/skills/**"
    listed = await run(OwnSandbox(policy).command(["git", "ls-files", "-z", pattern]), seconds=60)
    names = os.fsdecode(listed.output("git ls-files")).split("\0")
    folders = {name.partition("/.claude/")[0] for name in names if name}
    sentence = (
        f"The skills in {choices(folders)} are left out. A clone has those of its own folder and "
        "its parents, so register such a folder with `repo add`."
    )
    return [sentence] if folders else []


@attrs.frozen
class _ClaudeLaunch:
    """All that the owner's set-up comes to, once the agent's folder is filled."""

    job: LaunchRequest
    login: Login
    folder: ClaudeFolder
    servers: ClaudeServers

    @classmethod
    async def of(cls, job: LaunchRequest) -> "_ClaudeLaunch":
        await trio.to_thread.run_sync(take_over, job.private, Wire.CLAUDE)
        configuration = await trio.to_thread.run_sync(OwnersConfiguration.of_job, job)
        login = await Login.of(job, configuration)
        ready = cls(
            job,
            login,
            ClaudeFolder(job, configuration),
            ClaudeServers(job, configuration, login.secrets),
        )
        await trio.to_thread.run_sync(ready._write)
        return ready

    @property
    def secrets(self) -> list[str]:
        general = [value for name, value in self._general.items() if looks_secret(name, value)]
        return [*self.login.secrets, *general, *self.servers.secrets]

    @property
    def left_out(self) -> list[str]:
        configuration = self.folder.configuration
        parts = [
            *settings.left_out(configuration, self.job),
            *self.folder.left_out,
            *self.servers.left_out,
        ]
        if not self.job.command_sandbox.policy.confined:
            return parts
        if fixed := [name for name in configuration.env if _THE_SANDBOXES.fullmatch(name)]:
            parts.append(f"The sandbox sets these variables itself: {choices(fixed)}.")
        named = self.job.command_sandbox.policy.variables
        if kept := [name for name in self._withheld if name not in named]:
            parts.append(
                f"Commands lack these secrets of the settings: {choices(kept)}. To give them one, "
                "export it for the node, and name it in `repo add --env`."
            )
        return parts

    async def command(self, flags: Sequence[str], *, terminal: bool) -> Command:
        job, folder = self.job, self.folder
        readable = [*folder.readable, *folder.libraries, *filter(None, [job.attachments])]
        if job.command_sandbox.policy.confined:
            readable += [folder.configuration.folder / name for name in ABILITIES]
        secret = [
            IN_THE_AGENT_SANDBOX,
            self.login.folder / CREDENTIALS,
            self._mcp_file,
            *self.login.files,
        ]
        secret += [job.private / name for name in _WITH_SECRETS]
        ours = settings.ours(job, folder.memory, readable, secret)
        if terminal:
            ours["permissions"]["ask"] += settings.checkout_rules(job)
        agent_sandbox = self._agent_sandbox(terminal)
        refuse_tainted(
            job, (share.source for share in (*agent_sandbox.shown, *agent_sandbox.shared))
        )
        argv = [
            *job.agent.argv(job.environ),
            *flags,
            *("--permission-mode", _PERMISSION_MODES[job.kind]),
            *("--mcp-config", str(self._mcp_file), "--strict-mcp-config"),
            # Settings, skills and subagents then come from there, and never from the workspace.
            *("--project-config-root", str(folder.project / job.command_sandbox.policy.folder)),
            *("--settings", json.dumps(ours)),
            # Else the first turn's prompt would stay, with another kind's briefing or folder.
            *("--system-prompt-snapshot", "off"),
            *(f"--add-dir={added}" for added in sorted(folder.added)),
            *(f"--plugin-dir={plugin}" for plugin in folder.plugins),
            *([f"--model={job.model}"] if job.model else []),
            *([f"--effort={job.effort}"] if job.effort else []),
        ]
        return await job.command_sandbox.agent_command(argv, self._variables(), agent_sandbox)

    @property
    def _mcp_file(self) -> Path:
        return self.job.private / "mcp.json"

    @property
    def _general(self) -> dict[str, str]:
        """The settings' variables that are not about the model or its provider."""
        configuration = self.folder.configuration
        its_own = configuration.variables(self.job.environ)
        return {name: value for name, value in configuration.env.items() if name not in its_own}

    @property
    def _withheld(self) -> list[str]:
        """Those of them that look secret or hold the login, which no sandboxed command gets."""
        secrets = self.login.secrets
        return [
            name
            for name, value in self._general.items()
            if looks_secret(name, value) or holds_a_secret(value, secrets)
        ]

    def _write(self) -> None:
        self.folder.fill(self.login.variables.get("ANTHROPIC_API_KEY", ""))
        self.servers.choose()
        write_private(self._mcp_file, json.dumps({"mcpServers": self.servers.config}))

    def _variables(self) -> dict[str, str]:
        job = self.job
        variables = self._general | self.login.variables
        if job.command_sandbox.policy.confined:
            variables = {
                name: value
                for name, value in variables.items()
                if not (_THE_SANDBOXES.fullmatch(name) or _ONLY_FOR_COMMANDS.fullmatch(name))
            }
            variables["SHELL"] = "/bin/bash"
        if job.effort:
            variables.pop("CLAUDE_CODE_EFFORT_LEVEL", None)  # it would beat the flag
        return variables | _VARIABLES | {"CLAUDE_CONFIG_DIR": str(job.private)}

    def _agent_sandbox(self, terminal: bool) -> AgentSandbox:
        private, folder, login = self.job.private, self.folder, self.login
        # It is in the /tmp that commands share, and they must not put links in it.
        scratch = Path(f"/tmp/claude-{os.getuid()}")
        withheld = self._withheld
        certificates = [
            Path(value) for n, value in folder.configuration.env.items() if n in CA_VARIABLES
        ]
        for_both = [
            *map(Share, (*folder.libraries, *filter(None, [self.job.attachments]))),
            *map(Share, filter(Path.is_absolute, certificates)),
            # A skill may name its own files by their place at the desk.
            *(Share(folder.configuration.folder / name, private / name) for name in ABILITIES),
        ]
        return AgentSandbox(
            shown=[
                Share(private, writable=True),
                Share(IN_THE_AGENT_SANDBOX, login.folder, writable=True),
                Share(scratch, private / "tmp", writable=True),
                *map(Share, (*login.files, *sorted(folder.instructions))),
                *for_both,
            ],
            shared=[
                Share(private / "shell-snapshots", writable=True),
                Share(scratch, private / "tmp"),
                *map(Share, (private / "projects", *folder.readable)),  # long outputs, and skills
                *for_both,
            ],
            linked=["bash", "git"],
            passed=_FOR_COMMANDS,
            command_variables={
                name: value
                for name, value in self._general.items()
                if not (name in withheld or _THE_SANDBOXES.fullmatch(name))
                if not _PROXY.fullmatch(name)
            },
            file_tools=True,
            terminal=terminal,
        )
