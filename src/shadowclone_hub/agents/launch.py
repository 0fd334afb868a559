"""What each way of launching an agent is given, and what it gives back."""

import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from shadowclone_hub.agents.driver import Driver
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command
from shadowclone_hub.clones.environment import vendor_variables
from shadowclone_hub.clones.store.records import Clone, Letter
from shadowclone_hub.sandbox.bubblewrap import Mount
from shadowclone_hub.sandbox.commands import Sandbox
from shadowclone_hub.sandbox.mounts import scratch_folders
from shadowclone_hub.tools.masking import is_secret

# Where the sandbox shows the owner's login. It is the folder, since both agents replace the file.
LOGIN = Path("/run/login")

BRIEFING = (
    "You work unattended in your own copy of the repository, for an owner who follows on a phone. "
    "Commit your work. Whatever HEAD holds when your turn ends is saved for the owner, so stay on "
    "this branch and do not push. Every process that you started ends with your turn. End with a "
    "short report of what you did and what is left."
)


@attrs.frozen
class Launch:
    command: Command
    driver: Driver


@attrs.frozen
class Plan:
    sandbox: Sandbox
    doubtful: Sequence[Letter]  # handed to an earlier agent, which never confirmed them

    @property
    def clone(self) -> Clone:
        return self.sandbox.clone

    @property
    def private(self) -> Path:
        folder = self.sandbox.home.agent_folder(self.clone.id)
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    @property
    def argv(self) -> list[str]:
        agent = self.clone.agent
        program = agent.program()
        if program is None:
            raise OwnerError(f"{agent.command[0]} is no longer on PATH. Install it again.")
        return [program, *agent.command[1:]]

    @property
    def variables(self) -> dict[str, str]:
        return vendor_variables(self.clone.agent, os.environ)

    @property
    def login_variables(self) -> list[str]:
        """Those that the agent's commands must not see."""
        return [n for n in self.variables if is_secret(n) or n.endswith("HEADERS")]

    @property
    def writable(self) -> list[str]:
        """What the agent's commands may write besides the workspace."""
        return ["/tmp", *map(str, scratch_folders()), *self.clone.repository.writable]

    def mounts(self, login: Path) -> list[Mount]:
        return [
            Mount.shown(self.private, writable=True),
            Mount(LOGIN, login if login.is_dir() else None, writable=True),
        ]
