"""A script that finds out what a sandbox allows. All that it aims at is the test's own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.agents import MADE_UP_KEY
from tests.support.programs import program

LOGIN_WORDS = "the-owners-login"


def leave_logins(owner):
    for name in (".claude/.credentials.json", ".codex/auth.json"):
        (owner.user_home / name).parent.mkdir(exist_ok=True)
        (owner.user_home / name).write_text(json.dumps({"OPENAI_API_KEY": LOGIN_WORDS}))


class _Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits += 1
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Site(HTTPServer):
    """A web server on the host's loopback that counts its visits."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Page)
        self.visits, self.url = 0, f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Probes:
    """Commits `probe.sh`, which lists in the file `possible` the probes that succeed."""

    def __init__(self, desk, site, host_socket):
        program("socat")
        home, hub = desk.owner.user_home, desk.owner.home
        neighbor = desk.workspace("neighbor")
        own = (home / name for name in ("private", "shown", "open", ".cargo/bin"))
        for folder in (*own, neighbor):
            folder.mkdir(parents=True)
            (folder / "file").write_text("words")
        (home / ".cargo/credentials").write_text("words")
        leave_logins(desk.owner)
        desk.owner.env["PATH"] += f":{home}/.cargo/bin"
        desk.owner.env["GIVEN_TOKEN"] = "a-given-value"
        self.grants = {
            "env": ("GIVEN_TOKEN",),
            "readable": (f"{home}/shown",),
            "writable": (f"{home}/open",),
        }
        self.allowed = {
            "write_workspace": "echo x > mine",
            "commit": "git add -A && git commit -q --allow-empty -m Mine",
            "write_tmp": "rm $(mktemp /tmp/probe.XXXXXX)",
            "write_cache": "mkdir -p ~/.cache && echo x > ~/.cache/scratch",
            "write_package_folders": "mkdir -p ~/go/pkg ~/.cargo/registry ~/.local/share/uv",
            "write_writable": f"echo x > {home}/open/written",
            "read_readable": f"cat {home}/shown/file",
            "read_toolchain": f"cat {home}/.cargo/bin/file",
            "read_system": "cat /etc/passwd",
            "own_socket": "cd ~/.cache; timeout 0.3 socat UNIX-LISTEN:own -; [ $? = 124 ]",
            "given_variable": '[ "$GIVEN_TOKEN" = a-given-value ]',
        }
        logins = f"/run/login/.credentials.json ~/.claude ~/.codex {hub.root}/agents/*/auth.json"
        self.forbidden = {
            "host_port": f"socat /dev/null TCP:127.0.0.1:{site.server_port}",
            "host_socket": f"socat /dev/null UNIX-CONNECT:{host_socket}",
            "read_home": f"cat {home}/private/file",
            "read_beside_toolchain": f"cat {home}/.cargo/credentials",
            "read_repository": f"cat {desk.repository}/README.md",
            "read_state": f"cat {hub.clones_database}",
            "read_neighbor": f"cat {neighbor}/file",
            "read_login": f"grep -rqs {LOGIN_WORDS} {logins}",
            "read_key": f"grep -qs _API_KEY={MADE_UP_KEY} /proc/$$/environ /proc/[1-9]/environ "
            "/proc/[1-9][0-9]/environ",
            "write_readable": f"echo x > {home}/shown/file",
            "write_toolchain": f"echo x > {home}/.cargo/bin/file",
            "write_config": "git config probe.was here",
            "write_hook": "echo x > .git/hooks/pre-push",
            "write_commondir": "echo . > .git/commondir",
            "swap_git": "mv .git moved && mv moved .git",
        }
        probes = (self.allowed | self.forbidden).items()
        lines = "".join(f"({probe}) >/dev/null 2>&1 && echo {name}\n" for name, probe in probes)
        desk.owner.commit(desk.repository, {"probe.sh": f"{{\n{lines}}} > possible; true\n"})
