"""A script that finds out what a sandbox allows. All that it aims at is the test's own."""

import contextlib
import json
import re
import socket
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.agents import MADE_UP_KEY
from tests.support.programs import program

LOGIN_WORDS = "the-owners-login"


def leave_logins(user_home):
    for name in (".claude/.credentials.json", ".codex/auth.json"):
        (user_home / name).parent.mkdir(exist_ok=True)
        (user_home / name).write_text(json.dumps({"OPENAI_API_KEY": LOGIN_WORDS}))


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.requestline, dict(self.headers), body))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"page")

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """A web server on the host's loopback that records its visits.

    Sandboxed commands skip the proxy for 127.0.0.1, but not for 127.0.0.2.
    """

    def __init__(self, address="127.0.0.1", handler=_Page):
        super().__init__((address, 0), handler)
        self.requests = []
        self.url = f"http://{address}:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def visits(self):
        return len(self.requests)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Probes(contextlib.ExitStack):
    """Lays out files and servers, and a `script` that tries to reach them from a workspace.

    Give the node `environ(...)` and the repository `grants`, and run the script with `sh`.
    `possible(its output)` is then `allowed` in the sandbox, and `allowed + forbidden` with none.
    """

    # What a sandbox with the host's network, such as the setup's, allows as well.
    NETWORK = ("host_port", "other_host")

    def __init__(self, user_home, hub_home, repository):
        super().__init__()
        home = user_home
        python = f"{program('python3')} -IS -c"
        curl = f"{program('curl')} -sf -m 60"
        neighbor = hub_home / "work/neighbor"
        for folder in (neighbor, *(home / n for n in ("private", "shown", "open", ".cargo/bin"))):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "file").write_text("words")
        (home / ".cargo/credentials").write_text("words")
        (hub_home / "state").mkdir(exist_ok=True)
        (hub_home / "state/probed").write_text("words")
        leave_logins(home)
        self.home = home
        named, unnamed, allowed, other = (
            self.enter_context(Site(f"127.0.0.{n}")) for n in (1, 1, 2, 3)
        )
        host_socket = Path(self.enter_context(tempfile.TemporaryDirectory()), "socket")
        listener = self.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(host_socket))
        listener.listen()
        self.grants = {
            "env": ("GIVEN_TOKEN",),
            "readable": (f"{home}/shown",),
            "writable": (f"{home}/open",),
            "allow_hosts": ("127.0.0.2",),
            "ports": (named.server_port,),
        }
        unix = "import socket; socket.socket(socket.AF_UNIX)"
        allowed = {
            "write_workspace": "echo x > mine",
            "commit": "git add -A && git commit -q --allow-empty -m Mine",
            "write_tmp": "rm $(mktemp /tmp/probe.XXXXXX)",
            "write_cache": "mkdir -p ~/.cache && echo x > ~/.cache/scratch",
            "write_package_folders": "mkdir -p ~/go/pkg ~/.cargo/registry ~/.local/share/uv",
            "write_writable": f"echo x > {home}/open/written",
            "read_readable": f"cat {home}/shown/file",
            "read_toolchain": f"cat {home}/.cargo/bin/file",
            "read_system": "cat /etc/passwd",
            "own_socket": f"cd ~/.cache && {python} '{unix}.bind(\"own\")' && rm own",
            "given_variable": '[ "$GIVEN_TOKEN" = a-given-value ]',
            "named_port": f"{curl} {named.url}",
            "allowed_host": f"{curl} {allowed.url}",
        }
        logins = f"/run/login {home}/.claude {home}/.codex {hub_home}/agents/*/auth.json"
        forbidden = {
            "host_port": f"{curl} {unnamed.url}",
            # Past the proxy, which would make it a question for the owner.
            "other_host": f"{curl} --noproxy '*' {other.url}",
            "host_socket": f"{python} '{unix}.connect(\"{host_socket}\")'",
            "read_home": f"cat {home}/private/file",
            "read_beside_toolchain": f"cat {home}/.cargo/credentials",
            "read_repository": f"cat {repository}/.git/HEAD",
            "read_state": f"cat {hub_home}/state/probed",
            "read_neighbor": f"cat {neighbor}/file",
            "read_login": f"grep -Rqs {LOGIN_WORDS} {logins}",
            # With no sandbox it stops at the first file, which is its own.
            "read_key": f"grep -qs _API_KEY={MADE_UP_KEY} /proc/$$/environ /proc/[0-9]*/environ",
            "write_readable": f"echo x > {home}/shown/file",
            "write_toolchain": f"echo x > {home}/.cargo/bin/file",
            "write_config": "git config probe.was here",
            "write_hook": "echo x > .git/hooks/pre-push",
            "write_commondir": "echo ./ > .git/commondir",
            "swap_git": "mv .git moved && mv moved .git",
        }
        self.allowed = list(allowed)
        self.forbidden = list(forbidden)
        lines = [
            f'({probe}) >/dev/null 2>&1 && found="$found {name}"'
            for name, probe in (allowed | forbidden).items()
        ]
        self.script = "\n".join([*lines, 'echo "<possible$found>"', ""])

    def environ(self, environ):
        """What to add to the node's environment."""
        return {"PATH": f"{environ['PATH']}:{self.home}/.cargo/bin", "GIVEN_TOKEN": "a-given-value"}

    @staticmethod
    def possible(output):
        """The probes that succeeded in the last run that the output shows."""
        return re.findall(r"<possible([a-z_ ]*)>", output)[-1].split()
