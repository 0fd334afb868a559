"""Starts Claude Code with the owner's configuration, for one turn or in a terminal."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs
import trio

from shadowclone_hub.agents.claude import conversations, permissions, settings
from shadowclone_hub.agents.claude.configuration import read_configuration
from shadowclone_hub.agents.claude.driver import ClaudeDriver
from shadowclone_hub.agents.claude.folder import ClaudeFolder
from shadowclone_hub.agents.claude.login import CREDENTIALS, ClaudeLogin, login_for
from shadowclone_hub.agents.claude.own_sandbox import own_sandbox_works
from shadowclone_hub.agents.claude.requests import ClaudeRequests
from shadowclone_hub.agents.claude.servers import choose_servers
from shadowclone_hub.agents.claude.skills import ABILITIES, nested_skills
from shadowclone_hub.agents.claude.variables import ClaudeVariables
from shadowclone_hub.agents.driver import AgentMessage, Opened
from shadowclone_hub.agents.folder import take_over
from shadowclone_hub.agents.kind import Launch, LaunchRequest, Wire
from shadowclone_hub.agents.login import LOGIN_IN_THE_SANDBOX
from shadowclone_hub.agents.servers import McpServers
from shadowclone_hub.agents.taint import refuse_tainted
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.programs import Command
from shadowclone_hub.sandbox import CA_VARIABLES, AgentSandbox, Share

_HEADLESS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--permission-prompt-tool", "stdio"),
)
# What Claude Code sets for its commands, and they need.
_FOR_COMMANDS = (
    *("GIT_*", "__CLAUDE_CC_*", "CLAUDECODE", "CLAUDE_CODE_EXECPATH", "BUN_OPTIONS", "AI_AGENT"),
    *("COREPACK_ENABLE_AUTO_PIN", "CLAUDE_CODE_ENTRYPOINT"),
)
# In its folder: the account with the end of the key, its copies, and an organization's variables.
_WITH_SECRETS = (".claude.json", ".claude.json.backup", "backups", "remote-settings.json")


async def launch_turn(request: LaunchRequest) -> Launch:
    """Make the command and the driver for one turn. It resumes the conversation if it can."""
    ready = await _ClaudeLaunch.of(request)
    transcript = await trio.to_thread.run_sync(
        conversations.find, request.private, request.conversation
    )
    heard: dict[str, str] = {}
    if transcript:
        heard = await trio.to_thread.run_sync(conversations.users_messages, transcript)
    opened = Opened(str(request.conversation if heard else uuid.uuid4()), fresh=not heard)
    session = ["--resume", opened.conversation, "--allow-account-switch"]
    flags = [
        *_HEADLESS,
        *("--append-system-prompt", request.briefing),
        *(["--session-id", opened.conversation] if opened.fresh else session),
    ]
    confined = request.confined
    requests = ClaudeRequests(
        own_folders=[request.private / name for name in ("plans", "memory", "agent-memory")],
        compounds_ask_by_rule=confined
        and permissions.asks_about_commands(ready.folder.configuration),
        hook=request.places.hook_answer,
    )
    driver = ClaudeDriver(
        opened=opened,
        heard_before=list(_arrived(request.doubtful, heard)),
        requests=requests,
        key_expires=ready.login.expires,
        login_renews=ready.login.renews,
    )
    # Only on the first turn: on a later one, a git that the agent broke would fail the launch.
    skills_left_out = await nested_skills(request) if opened.fresh else []
    return Launch(
        await ready.command(flags, terminal=False),
        driver,
        secrets=ready.secrets,
        left_out=[*ready.left_out, *skills_left_out],
        login=(LOGIN_IN_THE_SANDBOX if confined else ready.login.folder) / CREDENTIALS,
    )


async def launch_terminal(request: LaunchRequest) -> Command:
    """Make the command for Claude Code's terminal interface, on the clone's conversation."""
    ready = await _ClaudeLaunch.of(request)
    transcript = await trio.to_thread.run_sync(
        conversations.find, request.private, request.conversation
    )
    if transcript:
        return await ready.command(["--resume", str(transcript)], terminal=True)
    if conversations.is_id(request.conversation):
        return await ready.command(["--session-id", str(request.conversation)], terminal=True)
    return await ready.command([], terminal=True)


def _arrived(doubtful: Sequence[AgentMessage], heard: Mapping[str, str]) -> Iterator[str]:
    """Yield the ids of the doubtful messages that the transcript holds.

    Messages that went as one are in the transcript under the last one's id.
    """
    for number, message in enumerate(doubtful):
        later = (heard[each.id] for each in doubtful[number + 1 :] if each.id in heard)
        if message.id in heard or any(message.text.strip() in words for words in later):
            yield message.id


@attrs.frozen
class _ClaudeLaunch:
    """All that the owner's configuration comes to, once the agent's folder is filled."""

    request: LaunchRequest
    login: ClaudeLogin
    folder: ClaudeFolder
    servers: McpServers
    variables: ClaudeVariables

    @classmethod
    async def of(cls, request: LaunchRequest) -> "_ClaudeLaunch":
        """Read the owner's configuration and login, and fill the agent's folder."""
        await trio.to_thread.run_sync(take_over, request.private, Wire.CLAUDE)
        configuration = await trio.to_thread.run_sync(read_configuration, request)
        login = await login_for(request, configuration)
        folder = ClaudeFolder(request, configuration)
        await trio.to_thread.run_sync(folder.fill, login.variables.get("ANTHROPIC_API_KEY", ""))
        servers = await trio.to_thread.run_sync(
            choose_servers, request, configuration, login.secrets
        )
        ready = cls(request, login, folder, servers, ClaudeVariables(request, configuration, login))
        mcp_config = json.dumps({"mcpServers": servers.config})
        await trio.to_thread.run_sync(write_private, ready._mcp_file, mcp_config)
        return ready

    @property
    def secrets(self) -> list[str]:
        """The values to mask in all that the clone shows."""
        return [*self.login.secrets, *self.variables.secrets, *self.servers.secrets]

    @property
    def left_out(self) -> list[str]:
        """A sentence for each part of the owner's configuration that the clone lacks."""
        return [
            *settings.left_out(self.folder.configuration, self.request),
            *self.folder.skills.left_out,
            *self.servers.left_out,
            *self.variables.left_out(),
        ]

    async def command(self, flags: Sequence[str], *, terminal: bool) -> Command:
        """Make the command that starts Claude Code with these flags beside the usual ones."""
        request = self.request
        folder = self.folder
        readable = [
            *folder.readable,
            *folder.skills.libraries,
            *filter(None, [request.attachments]),
        ]
        if request.confined:
            readable += [folder.configuration.folder / name for name in ABILITIES]
        secret = [
            LOGIN_IN_THE_SANDBOX,
            self.login.folder / CREDENTIALS,
            self._mcp_file,
            *self.login.files,
        ]
        secret += [request.private / name for name in _WITH_SECRETS]
        ours = settings.ours(request, folder.memory, readable, secret)
        own_sandbox = settings.default_sandbox(folder.configuration, request)
        if own_sandbox and await own_sandbox_works(request.environ):
            ours["sandbox"] = own_sandbox
        if terminal:
            ours["permissions"]["ask"] += permissions.checkout_rules(request)
        agent_sandbox = self._agent_sandbox(terminal=terminal)
        shares = [*agent_sandbox.shown, *agent_sandbox.shared]
        refuse_tainted(request, (share.source for share in shares))
        argv = [
            *request.agent.argv(request.environ),
            *flags,
            *("--permission-mode", permissions.permission_mode(request.kind.traits)),
            *("--mcp-config", str(self._mcp_file), "--strict-mcp-config"),
            # Settings, skills and subagents then come from there, and never from the workspace.
            *("--project-config-root", str(folder.project / request.policy.folder)),
            *("--settings", json.dumps(ours)),
            # Else the first turn's prompt would stay, with another kind's briefing or folder.
            *("--system-prompt-snapshot", "off"),
            *(f"--add-dir={added}" for added in sorted(folder.instructions.added)),
            *(f"--plugin-dir={plugin}" for plugin in folder.skills.plugins),
        ]
        if request.model:
            argv.append(f"--model={request.model}")
        if request.effort:
            argv.append(f"--effort={request.effort}")
        variables = self.variables.for_agent()
        return await request.command_sandbox.agent_command(argv, variables, agent_sandbox)

    @property
    def _mcp_file(self) -> Path:
        return self.request.private / "mcp.json"

    def _agent_sandbox(self, *, terminal: bool) -> AgentSandbox:
        """Say what the agent's own process sees, and what its commands see of that."""
        private = self.request.private
        folder = self.folder
        login = self.login
        # It is in the /tmp that commands share, and they must put no symlinks in it.
        scratch = Path(f"/tmp/claude-{os.getuid()}")
        env = folder.configuration.env
        certificates = [Path(value) for name, value in env.items() if name in CA_VARIABLES]
        for_both = [
            *map(Share, (*folder.skills.libraries, *filter(None, [self.request.attachments]))),
            *map(Share, filter(Path.is_absolute, certificates)),
            # A skill may name its own files by their place in the owner's folder.
            *(Share(folder.configuration.folder / name, private / name) for name in ABILITIES),
        ]
        return AgentSandbox(
            shown=[
                Share(private, writable=True),
                Share(LOGIN_IN_THE_SANDBOX, login.folder, writable=True),
                Share(scratch, private / "tmp", writable=True),
                *map(Share, (*login.files, *sorted(folder.instructions.files))),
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
            command_variables=self.variables.for_commands(),
            file_tools=True,
            terminal=terminal,
        )
