"""A real `systemd --user` for one owner, which knows nothing of this machine's own.

It runs under bubblewrap, where plain folders take the place of /run and of the control groups.
"""

import subprocess

from tests.support.in_process import write_program
from tests.support.programs import program
from tests.support.waiting import PATIENCE, until

_LOGINCTL = """\
case "$*" in
  *enable-linger*) [ -e "$HOME/may-linger" ] && touch "$HOME/lingers" ;;
  *) if [ -e "$HOME/lingers" ]; then echo Linger=yes; else echo Linger=no; fi ;;
esac"""


class UserSystemd:
    def __init__(self, owner, runtime_folder):
        """`runtime_folder` needs a short path, since sockets go in it."""
        self._owner = owner
        self._runtime = runtime_folder
        self._groups = owner.folder / "cgroups"
        self._units = owner.folder / "units"
        self._own_units = owner.user_home / ".config" / "systemd" / "user"

    def __enter__(self):
        owner = self._owner
        owner.env["XDG_RUNTIME_DIR"] = str(self._runtime)
        write_program(owner, "loginctl", _LOGINCTL)
        (owner.user_home / "may-linger").touch()
        self._units.mkdir()
        for target in ("default", "basic"):
            (self._units / f"{target}.target").write_text("[Unit]\n")
        self._add_group("init.scope")
        paths = subprocess.check_output([program("systemd-path"), "systemd-util"], text=True)
        self._process = subprocess.Popen(
            [
                *(program("bwrap"), "--unshare-user", "--die-with-parent", "--dev-bind", "/", "/"),
                *("--tmpfs", "/run", "--dir", "/run/systemd/system", "--tmpfs", "/sys/fs/cgroup"),
                *("--bind", self._groups, "/sys/fs/cgroup/systemd"),
                *(f"{paths.strip()}/systemd", "--user", "--log-target=console"),
            ],
            env={
                "HOME": str(owner.user_home),
                "XDG_RUNTIME_DIR": str(self._runtime),
                "SYSTEMD_UNIT_PATH": f"{self._own_units}:{self._units}",
                "SYSTEMD_GENERATOR_PATH": str(self._units / "none"),
                "SYSTEMD_ENVIRONMENT_GENERATOR_PATH": str(self._units / "none"),
            },
            stdin=subprocess.DEVNULL,
        )

        def answers():
            assert self._process.poll() is None, "systemd exited"
            return self.ctl("show", "--value", "--property=SystemState") == "running"

        until(answers, "systemd")
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def expect(self, name):
        """Make room for a service, which the kernel would do by itself."""
        self._add_group(f"app.slice/{name}.service")

    def count_in(self, name, pid):
        """List a process in a service's control group, as the kernel lists each descendant."""
        (self._groups / "app.slice" / f"{name}.service" / "cgroup.procs").write_text(f"{pid}\n")

    def ctl(self, *arguments):
        command = [program("systemctl"), "--user", *arguments]
        done = subprocess.run(
            command, env=self._owner.env, capture_output=True, text=True, timeout=PATIENCE
        )
        return done.stdout.strip()

    def show(self, name, field):
        return self.ctl("show", "--value", f"--property={field}", f"{name}.service")

    def _add_group(self, path):
        (self._groups / path).mkdir(parents=True)
        (self._groups / path / "cgroup.procs").touch()
