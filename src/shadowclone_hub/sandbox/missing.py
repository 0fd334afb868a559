"""From a failure's output to the `repo add` option that may fix it."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import psutil

from shadowclone_hub.sandbox.bubblewrap import is_system
from shadowclone_hub.sandbox.hosts import LOWEST_PORT
from shadowclone_hub.sandbox.mounts import all_tools, login_paths
from shadowclone_hub.sandbox.neighbours import at_the_desk
from shadowclone_hub.sandbox.policy import Policy

_MOST = 10
DATA_FOLDERS = (".cache", ".local/share")
_PATH = re.compile(
    r"""['"‘`]((?:~?/|\.)[^'"’`\n]+)['"’`]"""  # noqa: RUF001
    r"""|(?<![\w/.~-])((?:~?/|\.[\w./])[^\s'"`:,;()<>\[\]]+)"""
)
_PORT = re.compile(
    r"(?:localhost:|127\.0\.0\.1:|::1\]?:|\bport[ :=]+|PGSQL\.|', )(\d{4,5})\b", re.I
)
_OWN = (Path("/proc"), Path("/dev"), Path("/var/tmp"))


def named_paths(policy: Policy, text: str) -> Iterator[Path]:
    """Yield the paths in a text. A relative one is read from where commands start."""
    for quoted, bare in _PATH.findall(text):
        name = quoted or bare.rstrip(".")
        folder = policy.user_home if name.startswith("~/") else policy.start
        if name.isprintable():
            yield Path(os.path.normpath(folder / name.removeprefix("~/")))


def missing_paths(policy: Policy, output: str) -> list[str]:
    """Return a phrase for each path in the output that the sandbox hides or keeps read-only."""
    if not policy.confined:
        return []
    visible = [*all_tools(policy), *policy.shown, *map(Path, (*policy.readable, *policy.writable))]
    phrases: dict[str, None] = {}
    for line in output.splitlines():
        for named in named_paths(policy, line):
            path = _neighbour(policy, named) or named
            if not _can_be_granted(policy, path):
                continue
            if "read-only file system" in line.lower() or "EROFS" in line:
                place = next(up for up in (path, *path.parents) if os.access(up, os.F_OK))
                if _can_be_granted(policy, place):
                    option = f"--writable {shlex.quote(str(place))}"
                    phrases[f"the path {place}, which is read-only ({option})"] = None
            elif os.access(path, os.F_OK) and not (
                is_system(path) or any(map(path.is_relative_to, visible))
            ):
                if path.is_socket():
                    what = f"the socket {path}, whose server would act outside the sandbox"
                else:
                    path = _whole(policy, path, is_neighbour=path != named)
                    what = f"the path {path}"
                phrases[f"{what} (--readable {shlex.quote(str(path))})"] = None
    return list(phrases)[:_MOST]


def _neighbour(policy: Policy, path: Path) -> Path | None:
    """Return what a path that leads nowhere from the workspace leads to from the checkout."""
    if path.is_relative_to(policy.workspace) or os.access(path, os.F_OK):
        return None
    theirs = at_the_desk(policy, path)
    return theirs if theirs and os.access(theirs, os.F_OK) else None


def _whole(policy: Policy, path: Path, *, is_neighbour: bool) -> Path:
    """Widen a path to its project or its tool's data, since the next file would fail in turn."""
    if is_neighbour and policy.checkout:
        around = policy.checkout.parents
        folders = [up for up in (path, *path.parents) if up not in around and up.is_dir()]
        repositories = (up for up in folders if os.access(up / ".git", os.F_OK))
        return next(repositories, folders[0] if folders else path)
    if not path.is_relative_to(policy.user_home):
        return path
    names = path.relative_to(policy.user_home).parts
    if not names[0].startswith(".") or names[0] == ".config":  # settings come with logins
        return path
    # Never a whole dot folder, whose own files are often its tool's keys.
    return policy.user_home.joinpath(*names[: 3 if names[0] == ".local" else 2])


def missing_ports(policy: Policy, output: str) -> list[str]:
    """Return a phrase for each port in the output on which only the host listens.

    Inside the sandbox such a connection is simply refused, so the proxy never learns of it.
    """
    named = {int(port) for port in _PORT.findall(output)} - {*policy.ports}
    if not policy.confined or not named:
        return []
    open_ports = {
        connection.laddr[1]
        for connection in psutil.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN and connection.laddr
    }
    ports = sorted(port for port in named & open_ports if port >= LOWEST_PORT)
    return [f"port {port} (--port {port})" for port in ports[:_MOST]]


def _can_be_granted(policy: Policy, path: Path) -> bool:
    return (
        str(path).isprintable()
        and path != Path("/tmp")
        and not policy.user_home.is_relative_to(path)
        and not any(map(path.is_relative_to, (*policy.hubs_folders, policy.workspace, *_OWN)))
        and Path(os.path.realpath(path)) not in login_paths(policy)
    )
