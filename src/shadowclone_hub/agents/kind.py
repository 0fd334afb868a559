"""`AgentKind`: all that other rooms know of a kind of agent, and the values that it is given."""

import os
import re
import shutil
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from shadowclone_hub.agents.driver import AgentMessage, Driver, Json
from shadowclone_hub.agents.strays import Places
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.urls import origin_of
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind

if TYPE_CHECKING:  # slow to import, and quick commands need only `Agent`
    from shadowclone_hub.base.programs import Command
    from shadowclone_hub.sandbox import Sandbox

Environ = Mapping[str, str]

_OUR_PROGRAM = re.compile(r"(^|[/\s])shadowclone[-_]hub($|[\s@=])")


class Mode(StrEnum):
    SANDBOXED = "sandboxed"
    ASK = "ask"
    UNRESTRICTED = "unrestricted"


class Wire(StrEnum):
    """The protocol that an agent speaks on stdio."""

    CLAUDE = "claude"
    CODEX = "codex"
    ACP = "acp"


@attrs.frozen(kw_only=True)
class Agent:
    name: str
    command: tuple[str, ...]
    wire: Wire = Wire.ACP
    env: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()

    def program(self, environ: Environ) -> str | None:
        """Where it is installed."""
        found = shutil.which(self.command[0], path=environ.get("PATH", os.defpath))
        return found and os.path.abspath(found)  # noqa: PTH100 (a link's name can matter)

    def argv(self, environ: Environ) -> list[str]:
        program = self.program(environ)
        if program is None:
            raise OwnerError(f"{self.command[0]} is no longer on PATH. Install it again.")
        return [program, *self.command[1:]]


BUILT_IN = (
    Agent(name="claude", command=("claude",), wire=Wire.CLAUDE),
    Agent(name="codex", command=("codex",), wire=Wire.CODEX),
)


@attrs.frozen
class StandIn:
    """The built-in model. The launch neither reads nor shows the owner's login, and puts a decoy
    that holds `key` in its place."""

    url: str
    key: str


@attrs.frozen(kw_only=True)
class LaunchRequest:
    """What one launch is given."""

    agent: Agent
    environ: Environ = attrs.field(repr=False)  # the node's
    mode: Mode
    command_sandbox: "Sandbox"  # its policy has the workspace, and the folder to start in
    private: Path  # the agent's own folder, which lasts as long as the clone
    checkout: Path  # the root of the owner's, to translate paths. Never read settings there.
    project: Path  # stands for `checkout`, with a trusted copy of the kind's `project_files`
    checkout_is_foreign: bool = False  # it holds unmerged commits of a clone or a pull request
    kind: Kind = Kind.CHANGE
    model: str | None = None
    effort: Effort | None = None
    mcp: Sequence[str] = ()  # the owner's servers that it may use
    attachments: Path | None = None  # a folder that the agent may read
    conversation: str | None = None
    source: str | None = None  # the clone or desk session that `from` named
    doubtful: Sequence[AgentMessage] = ()  # handed to an earlier agent, which never confirmed them
    stand_in: StandIn | None = None
    hub_origins: Collection[str] = ()

    def is_hub(self, words: Iterable[str]) -> bool:
        """Whether an MCP server's URL, or its command and arguments, lead to this hub."""
        return any(
            _OUR_PROGRAM.search(word) or _with_one_loopback(origin_of(word)) in self.hub_origins
            for word in words
        )

    @property
    def levels(self) -> list[Path]:
        """The folders from a checkout's root down to the one in which the agent starts."""
        start = Path(self.command_sandbox.policy.folder)
        return [*reversed(start.parents), start]

    @property
    def places(self) -> Places:
        policy = self.command_sandbox.policy
        return Places(
            workspace=str(policy.workspace),
            checkout=str(self.checkout),
            home=str(policy.user_home),
            source=self.source or "",
            readable=policy.readable,
            writable=policy.writable,
        )

    @property
    def briefing(self) -> str:
        return (
            "You work unattended in your own copy of the repository, for an owner who follows on "
            f"a phone. Your copy is {self.command_sandbox.policy.workspace}. Where the task or the "
            f"conversation has a path in another copy, such as {self.checkout}, use the same file "
            f"in yours, and leave the other as it is. {self.kind.traits.briefing}"
        )


@attrs.frozen
class Launch:
    command: "Command"
    driver: Driver
    secrets: Sequence[str] = attrs.field(default=(), repr=False)  # values to mask, from now on
    left_out: Sequence[str] = ()  # a sentence for each part of the owner's set-up that it lacks
    login: Path | None = None  # the login's file, as the agent's own process sees it


@attrs.frozen
class SelfTestScript:
    """What the built-in model does: run `command`, read `file` with a file tool, and end."""

    command: str
    file: Path | None


@attrs.frozen(kw_only=True)
class LocalSession:
    """One of the owner's own conversations."""

    id: str
    title: str
    updated_at: datetime
    file: Path


@attrs.frozen(kw_only=True)
class Conversations:
    """Moves them between folders. Each function blocks, so call it in a thread."""

    # (environ, a checkout's root, not before) -> the sessions in it or below it
    local_sessions: Callable[[Environ, Path, datetime], list[LocalSession]]
    # (session, environ, an empty folder) -> the id. The folder then holds only plain files.
    pack_local: Callable[[LocalSession, Environ, Path], str]
    # (private, conversation, an empty folder) -> whether it was there
    pack: Callable[[Path, str, Path], bool]
    # (a packed folder, perhaps another machine's; its id; private) -> the id of the fork
    unpack: Callable[[Path, str, Path], str]
    # (a packed folder, its id) -> what was said, for an agent of another kind
    recap: Callable[[Path, str], str]


@attrs.frozen(kw_only=True)
class AgentKind:
    launch: Callable[[LaunchRequest], Awaitable[Launch]]
    # The node's variables that it needs, even if they look secret. It blocks.
    variables: Callable[[Agent, Environ], dict[str, str]]
    # A phrase that says how it is logged in, or `OwnerError`. It never refreshes a login.
    login: Callable[[Agent, Environ], Awaitable[str]]
    # Names in a project's root, or in a folder on the way to the clone's, that hold settings.
    project_files: tuple[str, ...] = ()
    # Whether `sandboxed` runs its commands in the shop, away from its login and its network.
    uses_command_sandbox: bool = False
    # The built-in model's event stream for one request, and the versions known to pass.
    self_test: Callable[[Json, SelfTestScript], bytes] | None = None
    working_versions: str = ""
    # Two that start together would spend the same refresh token.
    starts_alone: bool = False
    conversations: Conversations | None = None
    # Its own terminal interface, on the job's conversation.
    terminal: Callable[[LaunchRequest], Awaitable["Command"]] | None = None


def _with_one_loopback(origin: str | None) -> str | None:
    return origin and origin.replace("//localhost:", "//127.0.0.1:")
