"""`AgentKind`: all that other rooms know of a kind of agent, and the values that it is given."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import attrs

from shadowclone_hub.agents.driver import AgentMessage, Driver, Json
from shadowclone_hub.agents.strays import Places
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.urls import origin_of
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.sessions import SessionState

if TYPE_CHECKING:  # slow to import, and quick commands need only `Agent`
    from shadowclone_hub.agents.conversations import Conversations
    from shadowclone_hub.base.programs import Command
    from shadowclone_hub.sandbox import Policy, Sandbox

Environ = Mapping[str, str]

_OUR_PROGRAM = re.compile(r"(^|[/\s])shadowclone[-_]hub($|[\s@=])")


class Mode(StrEnum):
    """How much a clone may do without asking."""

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
    """An agent as the owner has it: its command, and what it is granted."""

    name: str
    command: tuple[str, ...]
    wire: Wire = Wire.ACP
    env: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()

    def program(self, environ: Environ) -> str | None:
        """Find the agent's program on `PATH`."""
        found = shutil.which(self.command[0], path=environ.get("PATH", os.defpath))
        return found and os.path.abspath(found)  # noqa: PTH100 (a symlink's name can matter)

    def argv(self, environ: Environ) -> list[str]:
        """Return its command with the program's whole path, or raise `OwnerError`."""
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
    """The built-in model, in place of the owner's.

    The launch neither reads nor shows the owner's login, and puts a decoy that holds `key` in its
    place.
    """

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
    check: str | None = None  # the command that will judge its work
    reviewed_since: str | None = None  # the commit at which the change that it reviews begins
    model: str | None = None
    effort: Effort | None = None
    mcp: Sequence[str] = ()  # the owner's servers that it may use
    attachments: Path | None = None  # a folder that the agent may read
    conversation: str | None = None
    source: str | None = None  # the clone or local session that `from` named
    doubtful: Sequence[AgentMessage] = ()  # handed to an earlier agent, which never confirmed them
    confirmed: Sequence[str] = ()  # the texts of the messages before those, if any is doubtful
    stand_in: StandIn | None = None
    hub_origins: Collection[str] = ()

    def is_hub(self, words: Iterable[str]) -> bool:
        """Whether an MCP server's URL, or its command and arguments, lead to this hub."""
        return any(
            _OUR_PROGRAM.search(word) or _with_one_loopback(origin_of(word)) in self.hub_origins
            for word in words
        )

    @property
    def policy(self) -> "Policy":
        """What the clone's commands may reach, and where they start."""
        return self.command_sandbox.policy

    @property
    def confined(self) -> bool:
        """Whether the agent and its commands run in sandboxes."""
        return self.policy.confined

    @property
    def levels(self) -> list[Path]:
        """The folders from a checkout's root down to the one in which the agent starts."""
        start = Path(self.policy.folder)
        return [*reversed(start.parents), start]

    @property
    def places(self) -> Places:
        """The folders by which a path into another copy of the repository is told."""
        policy = self.policy
        return Places(
            workspace=str(policy.workspace),
            checkout=str(self.checkout),
            home=str(policy.user_home),
            source=self.source or "",
            readable=policy.readable,
            writable=policy.writable,
            hub=str(policy.hidden),
        )

    @property
    def briefing(self) -> str:
        """What the agent is told of its situation and its job."""
        return (
            "You work unattended in your own copy of the repository, for an owner who follows on "
            f"a phone. Your copy is {self.policy.workspace}. Where the task or the "
            f"conversation has a path in another copy, such as {self.checkout}, use the same file "
            f"in yours, and leave the other as it is. {self._about_commits}"
            f"{self.kind.traits.briefing}{self._about_the_check}{self._about_the_review}"
        )

    @property
    def _about_the_review(self) -> str:
        if self.kind != Kind.REVIEW:
            return ""
        change = f" The change is `git diff {self.reviewed_since} HEAD`."
        check = f" The owner's check is `{self.check}`."
        return (change if self.reviewed_since else "") + (check if self.check else "")

    @property
    def _about_commits(self) -> str:
        if not self.kind.traits.writes:
            return ""
        if self.mode == Mode.ASK:  # a commit would wait for the owner's permission
            return "You need not commit, since your changes are committed for you. "
        return "Commit your work. "

    @property
    def _about_the_check(self) -> str:
        if not (self.check and self.kind.traits.writes):
            return ""
        return (
            f" After your turn, the owner's check `{self.check}` runs on your last commit, and "
            "the work is done only if it passes. Never weaken it or a test to get a pass."
        )


@attrs.frozen
class Launch:
    """An agent that is ready to start: its command, and the driver that speaks to it."""

    command: "Command"
    driver: Driver
    secrets: Sequence[str] = attrs.field(default=(), repr=False)  # values to mask, from now on
    # A whole sentence for each part of the owner's configuration that it lacks.
    left_out: Sequence[str] = ()
    login: Path | None = None  # the login's file, as the agent's own process sees it
    # Says whether a newer login is saved by now. None if no other program could renew this one.
    login_is_renewed: Callable[[], bool] | None = None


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
    state: SessionState = SessionState.CLOSED


class SelfTest(Protocol):
    def __call__(self, request: Json, script: SelfTestScript) -> bytes:
        """Answer one request to the built-in model with the script's next step, as a stream."""


class TerminalLauncher(Protocol):
    async def __call__(self, request: LaunchRequest) -> "Command":
        """Make the command for the agent's own terminal interface, on the clone's conversation."""


class AgentKind(Protocol):
    """One kind of agent. A kind inherits from this, and leaves alone what it does not have."""

    # Names in a project's root, or in a folder on the way to the clone's, that hold settings.
    project_files: tuple[str, ...] = ()
    # Whether `sandboxed` runs its commands in the command sandbox, away from its login.
    sandboxes_only_its_commands: bool = False
    # Whether two that start together would spend the same refresh token.
    starts_alone: bool = False
    self_test: SelfTest | None = None
    working_versions: str = ""  # those that are known to pass the self-test
    conversations: "Conversations | None" = None
    terminal: TerminalLauncher | None = None

    async def launch(self, request: LaunchRequest) -> Launch:
        """Prepare the agent's private folder, and make the command and the driver for one turn."""

    def remove_leftovers(self, policy: "Policy") -> None:
        """Remove from a workspace what the agent would have, had it not been killed."""
        return

    def variables(self, agent: Agent, environ: Environ) -> dict[str, str]:
        """Pick the node's variables that the agent needs, even if they look secret. It blocks."""

    async def login(self, agent: Agent, environ: Environ) -> str:
        """Say in a phrase how it is logged in, or raise `OwnerError`. No login is refreshed."""


def _with_one_loopback(origin: str | None) -> str | None:
    return origin and origin.replace("//localhost:", "//127.0.0.1:")
