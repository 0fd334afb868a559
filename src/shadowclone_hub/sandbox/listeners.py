"""Which sockets listen, in a sandbox or among our own descendants. These functions block."""

import contextlib
from pathlib import Path

import psutil

_TCP_LISTEN = "0A"
_UNIX_LISTEN = "00010000"


def listeners_inside(bubblewrap_pid: int) -> set[str]:
    """Name each listening socket of the network that this bubblewrap has made."""
    found = set()
    with contextlib.suppress(psutil.Error):  # the sandbox has ended
        for server in psutil.Process(bubblewrap_pid).children():
            tcp = [*_rows(server, "tcp"), *_rows(server, "tcp6")]
            found |= {f"tcp {row[1]}" for row in tcp if row[3] == _TCP_LISTEN}
            unix = _rows(server, "unix")
            found |= {f"unix {row[6:]}" for row in unix if row[3:4] == [_UNIX_LISTEN]}
    return found


def listeners_of_descendants() -> set[str]:
    """Name each socket on which a descendant of this process listens."""
    found = set()
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            tcp = process.net_connections("tcp")
            found |= {str(each.laddr) for each in tcp if each.status == psutil.CONN_LISTEN}
            found |= {str(each.laddr) for each in process.net_connections("unix") if each.laddr}
    return found


def _rows(process: psutil.Process, table: str) -> list[list[str]]:
    with contextlib.suppress(OSError):  # a kernel may lack IPv6
        lines = Path(f"/proc/{process.pid}/net/{table}").read_text(errors="replace").split("\n")
        return [line.split() for line in lines[1:-1]]
    return []
