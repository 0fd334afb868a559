"""What a sandbox is given, as plain values, and what it offers."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

import attrs
import trio

from shadowclone_hub.base.programs import Command

Variables = Mapping[str, str]
NO_VARIABLES: Variables = MappingProxyType({})
# The owner's permission for a host.
Ask = Callable[[str], Awaitable[bool]]


@attrs.frozen(kw_only=True)
class Policy:
    """What one clone may see and reach. Unless `confined`, only folders and variables count."""

    confined: bool
    workspace: Path
    environ: Variables = attrs.field(repr=False)  # the node's
    hidden: Path  # the hub's home
    storage: Path  # this room's own, per clone, with the lasting home. It goes with the workspace.
    cache: Path  # this room's own, per repository: what setups fetched
    folder: str = ""  # below the workspace, where the agent, the setup and the check start
    work: Path | None = None  # the folder of all workspaces, which may lie outside `hidden`
    checkout: Path | None = None  # the owner's. What mise trusts there, it trusts in the workspace.
    variables: Variables = attrs.field(default=NO_VARIABLES, repr=False)  # from --env
    tag: Variables = NO_VARIABLES  # in every process's environment, so that it is found
    shown: Sequence[Path] = ()  # more read-only folders, even inside `hidden`, if they exist
    submodules: Sequence[str] = ()
    programs: Sequence[str] = ()  # the agent's, whose toolchain is shown
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    allow_hosts: Sequence[str] = ()
    ports: Sequence[int] = ()
    read_only: bool = False  # only our own commands can write the workspace

    @property
    def start(self) -> Path:
        """The folder in which the agent, the setup and the check start."""
        return self.workspace / self.folder

    @property
    def hubs_folders(self) -> tuple[Path, ...]:
        """The hub's home and, if that lies elsewhere, the folder of the workspaces."""
        if self.work is None or self.work.is_relative_to(self.hidden):
            return (self.hidden,)
        return self.hidden, self.work

    def grants(self, path: Path) -> bool:
        """Say whether --readable or --writable names this path, or a folder above it."""
        return any(map(path.is_relative_to, (*self.readable, *self.writable)))

    @property
    def home(self) -> Path:
        """The folder that sandboxes show as the home, or a symlink to it."""
        return self.storage / "home"

    @property
    def user_home(self) -> Path:
        """The owner's home. A sandbox has a home of its own at the same path."""
        return Path(self.environ.get("HOME") or "/home/clone")


@attrs.frozen
class Share:
    """A file or folder of the host that shows at `path`. It is left out if it does not exist."""

    path: Path
    source: Path = attrs.field(default=attrs.Factory(lambda self: self.path, takes_self=True))
    writable: bool = attrs.field(default=False, kw_only=True)


@attrs.frozen(kw_only=True)
class AgentSandbox:
    """The sandbox of an agent's own process, which has the login and the host's network.

    It holds the system's libraries, the agent's installation and an empty home, but no other
    program. The agent runs its commands in the command sandbox, through `Sandbox.client` or a
    `linked` name.
    """

    shown: Sequence[Share] = ()  # the login, and the agent's private folder
    shared: Sequence[Share] = ()  # shown to its commands
    files: Mapping[Path, str] = attrs.field(factory=dict, repr=False)  # shown read-only
    linked: Sequence[str] = ()  # names in /usr/bin that pass a command on, as the client does
    executable: Sequence[Path] = ()  # files and folders that may run beside the agent
    passed: Sequence[str] = ()  # the agent's variables that reach commands: NAME or PREFIX*
    command_variables: Variables = attrs.field(default=NO_VARIABLES, repr=False)  # for each one
    # Whether its file tools run here, and so need the workspace, /tmp and the granted paths.
    # If not, the workspace is an empty folder.
    file_tools: bool = False
    terminal: bool = False  # it keeps the caller's terminal


@attrs.frozen(kw_only=True)
class SharedSandbox:
    """What the command sandbox also shows when an agent that runs its own commands lives in it."""

    home: Path | None = None  # where the lasting home moves, so that it outlives the workspace
    readable: Sequence[str] = ()
    writable: Sequence[str] = ()


class Sandbox(Protocol):
    """Where a turn's commands run: one sandbox, or the host if the policy is not confined."""

    @property
    def policy(self) -> Policy: ...

    @property
    def client(self) -> Path:
        """The program by which an agent runs a command here: `CLIENT PROGRAM ARGUMENT...`."""

    @property
    def refused(self) -> Sequence[str]:
        """A phrase for each refused host, with the `repo add` option that grants it."""

    def gave_up_on(self, host: str) -> bool:
        """Say whether no command still waits for the owner's answer about this host."""

    def used_network_since(self, time: float) -> bool:
        """Say whether a permitted connection was tried or open since then, by trio's clock."""

    def command(self, argv: Sequence[str | Path], variables: Variables = NO_VARIABLES) -> Command:
        """Return a command that runs here, in the policy's `start` folder."""

    async def connect(self, port: int) -> trio.SocketStream:
        """Connect to a server that a command has started on the loopback, by IPv4 or else IPv6.

        Raises `OSError` if none listens there. A port that leads out of the sandbox, as the proxy's
        and those of `--port` do, counts as one on which none listens.
        """

    async def listeners(self) -> set[str]:
        """Return a name for each socket that listens here, which is good only for comparing."""

    async def agent_command(
        self,
        argv: Sequence[str | Path],
        variables: Variables,
        agent_sandbox: AgentSandbox | SharedSandbox,
    ) -> Command:
        """Return the command for the agent's own process.

        The command sandbox starts afresh for it, so earlier commands end.
        """
