"""Sets the demo's hub up in a folder, through the command line, and takes it down again."""

import getpass
import json
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from demo.processes import kill_all, processes_in

HERE = Path(__file__).parent
PYTHON = Path(sys.executable).resolve()
PATIENCE = 90
# A project, a kind and a task, whose words choose the agent's story.
TASKS = (
    ("shop", "change", "Fix the rounding of the cart's total"),
    ("shop", "change", "Add discount codes"),
    ("shop", "plan", "Add a dark theme"),
    ("shop", "question", "Where is the total worked out?"),
    ("handbook", "change", "Count the handbook's words"),
    ("handbook", "change", "Write down our returns policy"),
)


class Failed(Exception):
    """A step of the demo did not work."""


class DemoHub:
    """All that it makes is in `folder`, and nothing of the user's own settings reaches it."""

    def __init__(self, folder, *, quick=False):
        self.folder = folder
        self.bin = folder / "bin"
        self.is_sandboxed = True
        self._agent_flags = ["--quick"] if quick else []
        self._server = None
        self._env = {
            "HOME": str(folder / "home"),
            "PATH": f"{self.bin}:{PYTHON.parent}:/usr/local/bin:/usr/bin:/bin",
            "USER": getpass.getuser(),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
        }

    def set_up(self):
        """Make the agents and the projects."""
        home = self.folder / "home"
        home.mkdir()
        self.bin.mkdir()
        (home / ".gitconfig").write_text(
            "[user]\nname = Demo Owner\nemail = owner@example.com\n[init]\ndefaultBranch = main\n"
        )
        agent = shutil.copytree(HERE / "agent", self.folder / "agent")
        variables = [f"{name}={value}" for name, value in self._env.items()]
        self._script("hub", "env", "-i", *variables, sys.executable, "-m", "shadowclone_hub")
        self._script("claude", PYTHON, "-BS", agent, *self._agent_flags)
        self._script("scripted", PYTHON, "-BS", agent, "--acp", *self._agent_flags)
        python = [] if sys.base_prefix == "/usr" else [f"--readable={sys.base_prefix}"]
        self.run("config", "set", "max-clones", "8")
        self.run("config", "set", "keep-awake", "off")
        for name in ("robot", "critic"):
            # The host is never dialled. An agent without one gives each of its clones a warning.
            model = "--allow-host=model.example.com"
            self.run("agent", "add", name, model, f"--readable={agent}", *python, "--", "scripted")
        shop = self._project("shop")
        self.run("repo", "add", shop, "--name=shop", "--agent=robot", "--publish", "--merge")
        [added] = self.json("repo", "list")
        self.is_sandboxed = added["mode"] == "sandboxed"
        # In `ask`, a check needs its mode spelled out.
        commands = ["--check=python3 -m unittest", "--preview=python3 app.py"]
        self.run("repo", "add", shop, f"--mode={added['mode']}", *commands, *python)
        handbook = [self._project("handbook"), "--name=handbook", "--agent=claude", "--merge"]
        self.run("repo", "add", *handbook, "--mode=ask")

    def serve(self, port):
        """Start the hub, and return its board's address."""
        log = self.folder / "hub.log"
        with log.open("wb") as output:
            self._server = subprocess.Popen(
                [self.bin / "hub", "serve", f"--port={port}"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + PATIENCE
        while "Connector URL" not in log.read_text():
            if self._server.poll() is not None or time.monotonic() > deadline:
                raise Failed(f"The hub did not start:\n{log.read_text()}")
            time.sleep(0.05)
        return self.json("status")["board_url"]

    def start_clones(self):
        """Start a clone for each task, and a review of the first once that has ended."""
        first, *_ = [
            self.json("clone", "start", f"--repo={project}", f"--kind={kind}", task)["clone"]
            for project, kind, task in TASKS
        ]
        while first["state"] in ("queued", "working"):
            first = self.json("clone", "show", first["id"], "--wait=20")["clone"]
        self.run("clone", "start", "--kind=review", f"--from={first['id']}", "--agent=critic")

    def close(self):
        """End the hub, and the clones and previews, which would outlive it."""
        if self._server:
            self._server.kill()
            self._server.wait()
        kill_all(lambda: processes_in(self.folder))

    def run(self, *arguments):
        """Run a command of the hub's, and return its output."""
        return self._run(self.bin / "hub", *arguments)

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def _run(self, *command):
        done = subprocess.run(
            command,
            env=self._env,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        if done.returncode:
            raise Failed(f"{shlex.join(map(str, command))} failed:\n{done.stderr}")
        return done.stdout

    def _script(self, name, *command):
        (self.bin / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        (self.bin / name).chmod(0o755)

    def _project(self, name):
        """Make a repository of a made-up project, with a bare one beside it as its origin."""
        path = shutil.copytree(HERE / "projects" / name, self.folder / "home" / name)
        origin = self.folder / f"{name}.git"
        self._run("git", "init", "--bare", origin)
        for step in ("init", "add -A", "commit -m Begin"):
            self._run("git", "-C", path, *step.split())
        self._run("git", "-C", path, "remote", "add", "origin", origin)
        self._run("git", "-C", path, "push", "-u", "origin", "main")
        return path
