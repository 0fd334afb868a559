"""An owner's machine in a folder, with one workspace, for tests of the sandbox alone."""

import subprocess
from pathlib import Path

import attrs
import psutil

from shadowclone_hub.base.programs import run
from shadowclone_hub.sandbox import AgentSandbox, OwnSandbox, Policy, open_sandbox, open_setup
from tests.support.files import write
from tests.support.programs import SYSTEM_PATH, program


class Machine:
    def __init__(self, folder):
        program("bwrap")
        self.folder = Path(folder).resolve()
        self.home = self.folder / "home"
        self.hub = self.home / ".shadowclone-hub"
        self.environ = {"HOME": str(self.home), "PATH": SYSTEM_PATH}
        self.checkout = self.repository(self.home / "app")
        self.workspace = self.policy().workspace

    def repository(self, folder):
        subprocess.run(["git", "init", "-q", "--template=", folder], check=True, env=self.environ)
        (folder / ".git/hooks").mkdir()
        (folder / ".git/commondir").write_text("./\n")
        with (folder / ".git/config").open("a") as config:
            config.write("[user]\nname = Owner\nemail = owner@example.com\n")
        return folder

    def policy(self, clone="first", **changes):
        workspace = self.hub / "work" / clone
        if not workspace.exists():
            self.repository(workspace)
        policy = Policy(
            confined=True,
            workspace=workspace,
            environ=dict(self.environ),
            hidden=self.hub,
            storage=self.hub / "sandboxes" / clone,
            cache=self.hub / "caches/app",
            checkout=self.checkout,
        )
        return attrs.evolve(policy, **changes)

    def write(self, files, folder=None):
        write(folder or self.home, files)

    def put_on_path(self, *folders):
        self.environ["PATH"] = ":".join(
            [*(str(self.home / f) for f in folders), self.environ["PATH"]]
        )

    async def turn(self, script, clone="first", **changes):
        async with open_sandbox(self.policy(clone, **changes)) as command_sandbox:
            return await sh(command_sandbox, script)

    async def setup(self, script, clone="first", note=print, **changes):
        async with open_setup(self.policy(clone, **changes), note) as command_sandbox:
            return await sh(command_sandbox, script)


def living(word):
    """The processes that have this word among their arguments."""
    return [p for p in psutil.process_iter(["cmdline"]) if word in (p.info["cmdline"] or ())]


async def command_in(sandbox, policy, command_sandbox, argv):
    """A command for the sandbox named "agent" or "own", or else for that of the commands."""
    if sandbox == "agent":
        return await command_sandbox.agent_command(argv, {}, AgentSandbox())
    return (OwnSandbox(policy) if sandbox == "own" else command_sandbox).command(argv)


async def attempt(command_sandbox, script):
    return await run(command_sandbox.command(["/bin/sh", "-ec", script]))


async def sh(command_sandbox, script):
    """The output of a script that must succeed."""
    finished = await attempt(command_sandbox, script)
    assert finished.ok, finished.text + finished.stderr
    return finished.text.strip()
