"""One machine's owner: a fresh HOME, a bare environment, git, and the command line."""

import contextlib
import functools
import getpass
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import attrs
import psutil

from demo.processes import kill_all, processes_in
from shadowclone_hub.base.environment import PROCESS_TAG
from shadowclone_hub.base.home import Home
from tests.support.in_process import run_here
from tests.support.programs import SYSTEM_PATH, program
from tests.support.waiting import PATIENCE, until

COMMAND = (sys.executable, "-m", "shadowclone_hub")
_RUNNER = "shadowclone_hub.runner"


@attrs.frozen
class Running:
    """A command that stays running, with stdout and stderr in one file."""

    process: subprocess.Popen
    output_file: Path

    @property
    def output(self):
        return self.output_file.read_text(errors="replace")

    def wait_for(self, pattern):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not ended, f"it exited with {self.process.returncode}:\n{self.output}"
            return match

        return until(found, f"{pattern!r} in {self.output_file}")

    def end(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)


def command_line(process):
    """Empty once it has ended."""
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def _is_runner(process):
    with contextlib.suppress(psutil.Error):
        arguments = process.cmdline()
        # A runner's new child has the runner's command line until it calls exec.
        return _RUNNER in arguments and psutil.Process(process.ppid()).cmdline() != arguments
    return False


def _home_of(process):
    environ = process.environ()
    # A runner from the tests' own fork server shows that one's environment.
    is_forked = "HOME" not in environ and PROCESS_TAG in environ
    return "".join(process.cmdline()[-3:-2]) if is_forked else environ.get("HOME", "")


class Owner:
    def __init__(self, folder, command=COMMAND):
        self.folder = Path(folder)
        self.command = command
        self.user_home = self.folder / "home"
        self.bin = self.folder / "bin"
        self.user_home.mkdir(parents=True)
        self.bin.mkdir()
        self.home = Home(self.user_home / ".shadowclone-hub")
        self.env = {
            "HOME": str(self.user_home),
            "PATH": f"{self.bin}:{SYSTEM_PATH}",
            "USER": getpass.getuser(),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            # So that systemd-inhibit never dials this machine's own bus.
            "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={self.folder}/no-bus",
            "SHADOWCLONE_HUB_HOME": str(self.home.root),
        }
        (self.user_home / ".gitconfig").write_text(
            "[user]\nname = Test Owner\nemail = owner@example.com\n[init]\ndefaultBranch = main\n"
        )
        self._running = []

    def install(self, *names):
        """Put real programs on this owner's PATH."""
        for name in names:
            if not (self.bin / name).exists():
                (self.bin / name).symlink_to(program(name))

    def run(self, *arguments, exits=0, input=""):
        """Run a command to its end. `exits=None` accepts any status."""
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            env=self.env,
            cwd=self.user_home,
            input=input,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert exits in (None, done.returncode), f"{done.returncode}: {done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def set_up(self, *arguments, **options):
        """Run a command that only prepares a test, and give its output.

        It runs in this process, unless the owner has another installation or namespace.
        """
        run = functools.partial(run_here, self) if self.command == COMMAND else self.run
        return run(*arguments, **options).stdout

    def json_here(self, *arguments, **options):
        """Like `json`, but run as `set_up` is."""
        return json.loads(self.set_up(*arguments, "--json", **options))

    def pairing_code(self, *options):
        return self.json_here("pair", *options)["code"]

    def spawn(self, *arguments, prefix=()):
        output_file = self.folder / f"{arguments[0]}-{len(self._running)}.out"
        with output_file.open("wb") as output:
            process = subprocess.Popen(
                [*prefix, *self.command, *map(str, arguments)],
                env=self.env,
                cwd=self.user_home,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._running.append(Running(process, output_file))
        return self._running[-1]

    def serve(self, *arguments, port=0, prefix=()):
        """Start `serve` and wait until it answers. `port=None` takes the saved port."""
        port_option = () if port is None else ("--port", port)
        hub = self.spawn("serve", *port_option, *arguments, prefix=prefix)
        hub.wait_for("Connector URL")
        return hub

    def serve_on_small_disk(self, size):
        """Start `serve` with its home on a disk of this size, which later commands see as well.

        Gives the hub, and the path by which the test reaches that home.
        """
        self.home.root.mkdir(mode=0o700, exist_ok=True)
        # The working folder stays the one that the mount covers, so its files can be copied.
        mount = f'cd "$0" && mount -t tmpfs -o size={size} small "$0" && cp -a . "$0" && cd'
        if self.home.work_entry.is_symlink():  # a home on a disk of its own keeps its workspaces
            self.home.work.rename(self.home.root / "inside")
            self.home.work_entry.unlink()
            (self.home.root / "inside").rename(self.home.work_entry)
        unshare = (program("unshare"), "-rm", "sh", "-c", f'{mount} && exec "$@"', self.home.root)
        hub = self.serve(prefix=unshare)
        pid = hub.process.pid
        enter = (program("nsenter"), f"--target={pid}", "--user", "--mount")
        self.command = (*enter, "--preserve-credentials", *self.command)
        return hub, Path(f"/proc/{pid}/root{self.home.root}")

    @property
    def url(self):
        """Where this owner's hub listens."""
        port = self.json_here("status")["port"]
        return f"http://127.0.0.1:{port}"

    def git(self, folder, *arguments, exits=0):
        done = subprocess.run(
            ["git", "-C", folder, *arguments], env=self.env, capture_output=True, timeout=PATIENCE
        )
        assert exits in (None, done.returncode), done.stderr
        return done.stdout.decode(errors="surrogateescape").strip()

    def repository(self, name="project", files=None):
        """A new git repository with one commit."""
        path = self.user_home / name
        path.mkdir(parents=True)
        self.git(path, "init", "-q")
        self.commit(path, files or {"README.md": "A project.\n"})
        return path

    def commit(self, repository, files, message="Change files"):
        for name, content in files.items():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            (repository / name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        self.git(repository, "add", "-A")
        self.git(repository, "commit", "-qm", message)
        return self.git(repository, "rev-parse", "HEAD")

    def processes(self):
        """The live processes that this owner's commands led to, detached ones included."""
        return processes_in(self.folder, _home_of)

    def runners(self):
        return list(filter(_is_runner, self.processes()))

    def close(self):
        for running in self._running:
            running.process.kill()
            running.process.wait()
        kill_all(self.processes)
