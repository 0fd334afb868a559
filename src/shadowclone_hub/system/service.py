"""A home's background service: its name, its file, and the environment that it runs in.

A service starts with a bare environment, so the owner's is recorded at install. Anyone on the
machine may read a service's definition, so only the plain variables go there. The others, which
hold keys and proxy passwords, go in a private file that the service reads as it starts.
"""

import getpass
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

import attrs

from shadowclone_hub.base.data import Malformed, structure_json
from shadowclone_hub.base.environment import FINAL_STATUS_VARIABLE, SERVICE_VARIABLE
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import DEFAULT_HOME, HOME_VARIABLE, Home, write_private
from shadowclone_hub.base.text import one_line

ON_MACOS = sys.platform == "darwin"

# Python reads these as it starts, which is too early for the private file.
_READ_AT_START = ("LANG", "LC_ALL", "LC_CTYPE", "PYTHONPATH")


@attrs.frozen
class Service:
    """The background service of one home, which runs `serve` or `link`."""

    home: Home

    @property
    def name(self) -> str:
        """The service's name. Each home has its own, so that several can run side by side."""
        if self.home == Home(DEFAULT_HOME):
            return "shadowclone-hub"
        return f"shadowclone-hub-{hashlib.sha256(bytes(self.home.root)).hexdigest()[:8]}"

    @property
    def file(self) -> Path:
        """The unit file or property list that defines the service."""
        if ON_MACOS:
            return Path.home() / "Library" / "LaunchAgents" / f"{self.name}.plist"
        # Not by XDG_CONFIG_HOME, which one shell of the owner's may set and the next may not.
        return Path.home() / ".config" / "systemd" / "user" / f"{self.name}.service"

    @property
    def is_installed(self) -> bool:
        """Whether its file exists."""
        return self.file.exists()

    @property
    def is_advisable(self) -> bool:
        """Whether to suggest it. It would lack a `--config`, and a container has no manager."""
        has_manager = ON_MACOS or shutil.which("systemctl") is not None
        return has_manager and not (self.is_link and self.home.applied_file.exists())

    @property
    def is_link(self) -> bool:
        """Whether this machine has joined a hub, and so runs `link`."""
        return self.home.link_file.exists()

    @property
    def job(self) -> str:
        """The command that it runs: `link` or `serve`."""
        return "link" if self.is_link else "serve"

    @property
    def lock(self) -> Path:
        """Held while its job runs, as this service or by hand."""
        return self.home.link_lock if self.is_link else self.home.serve_lock

    @property
    def log_file(self) -> Path:
        """The log that its job writes."""
        return self.home.logs / ("link.log" if self.is_link else "hub.log")

    def command(self) -> list[str]:
        """Return the arguments that start its job."""
        # -P: nothing in the folder where it starts is imported.
        return [_printable(sys.executable), "-P", "-m", "shadowclone_hub", self.job]

    def file_environment(self, final_status: int) -> dict[str, str]:
        """Return the variables for the service's file, none of which is secret.

        A link that no restart can help exits with `final_status`.
        """
        final = {FINAL_STATUS_VARIABLE: str(final_status)} if self.is_link else {}
        return {SERVICE_VARIABLE: self.name, **final, **self._plain_environment()}

    def _plain_environment(self) -> dict[str, str]:
        folders = (_lasting(folder) for folder in os.get_exec_path() if folder.startswith("/"))
        variables = {
            HOME_VARIABLE: str(self.home.root),
            "PATH": os.pathsep.join(dict.fromkeys(folders)),
            "HOME": str(Path.home()),
            **dict.fromkeys(("USER", "LOGNAME"), getpass.getuser()),
            **{name: os.environ[name] for name in _READ_AT_START if name in os.environ},
        }
        return {name: _printable(value) for name, value in variables.items()}

    def record_environment(self, private: Mapping[str, str]) -> None:
        """Write the private file that the service takes its environment from."""
        self.home.create()
        variables = {**private, **self._plain_environment()}
        write_private(self._environment_file, json.dumps(variables, indent=2) + "\n")

    def recorded_environment(self) -> dict[str, str]:
        """Read the private file. Raises `OwnerError` if it is missing or damaged."""
        try:
            return structure_json(self._environment_file.read_bytes(), dict[str, str])
        except (FileNotFoundError, Malformed):
            raise OwnerError(
                f"{self._environment_file} is missing or damaged. "
                "Run `shadowclone-hub service` to write it anew."
            ) from None

    def forget_environment(self) -> None:
        """Delete the private file."""
        self._environment_file.unlink(missing_ok=True)

    @property
    def _environment_file(self) -> Path:
        return self.home.state / "environment.json"


def _lasting(folder: str) -> str:
    """Resolve a folder of PATH that lasts only for one session.

    fnm gives each shell its own symlink to a Node.js, and a reboot removes those.
    """
    per_session = "/fnm_multishells/" in folder or folder.startswith("/run/user/")
    return os.path.realpath(folder) if per_session else folder


def _printable(value: str) -> str:
    """Return the value, or raise `OwnerError` if a service's file cannot hold it."""
    if not value.isprintable():
        raise OwnerError(
            f"{one_line(ascii(value))} has a character that a service's file cannot hold. "
            "Rename that folder, or take it off PATH."
        )
    return value
