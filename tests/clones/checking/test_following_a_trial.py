"""An owner who adds each option that `repo try` names ends with a pass."""

import os
import re
import shlex
import stat
from http.server import BaseHTTPRequestHandler

import pytest

from tests.support.files import write
from tests.support.probes import Site
from tests.support.programs import program

pytestmark = pytest.mark.programs


def follow(own_node, files, *options):
    """Return the options that led to a pass."""
    program("bwrap")
    owner = own_node.owner
    project = owner.repository("code/app", files)
    followed = []
    for _ in range(4):
        owner.set_up("repo", "add", project, "--mode", "sandboxed", *options, *followed)
        trial = owner.json("repo", "try", "app", exits=None)
        if trial["ok"]:
            return followed
        step = trial["steps"][-1]
        said = " ".join([step["text"], step["output"], *step["notes"]])
        named = re.findall(r"\((--(?:env|readable|writable|port|allow-host) [^)]+)\)", said)
        assert named, said
        followed += shlex.split(" ".join(dict.fromkeys(named)))
    raise AssertionError(said)


def test_a_silent_check_gets_its_variable_and_then_the_socket_in_it(own_node):
    socket = own_node.owner.user_home / "server.sock"
    os.mknod(socket, stat.S_IFSOCK | 0o600)
    own_node.owner.env |= {"APP_SERVER": f"unix://{socket}", "UNRELATED": "1"}
    files = {"check.sh": 'test -S "${APP_SERVER#unix://}"'}
    followed = follow(own_node, files, "--check", "sh check.sh")
    assert followed == ["--env", "APP_SERVER", "--readable", str(socket)]


def test_a_tools_data_and_a_neighbour_are_named_whole(own_node):
    home = own_node.owner.user_home
    write(home, {f"{f}/{n}": "" for f in (".cache/browsers/one", "code/shared") for n in "ab"})
    files = {"check.sh": "for n in a b; do cat ~/.cache/browsers/one/$n ../shared/$n || exit; done"}
    followed = follow(own_node, files, "--check", "sh check.sh")
    assert followed[1::2] == [f"{home}/.cache/browsers", f"{home}/code/shared"]


class _Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != "Bearer the-owners-token":
            self.send_error(404)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {}}}')

    def log_message(self, *_):
        pass


def test_a_private_registry_gets_its_file_and_then_its_token_and_no_port(own_node):
    owner = own_node.owner
    owner.install("node", "npm")
    owner.env["ACME_TOKEN"] = "the-owners-token"
    with Site(handler=_Registry) as registry:
        login = f"{registry.url.removeprefix('http:')}:_authToken=${{ACME_TOKEN}}"
        write(owner.user_home, {".npmrc": f"registry={registry.url}\n{login}\n"})
        setup = f"npm view --json --registry {registry.url} @acme/private version"
        followed = follow(own_node, {"a": ""}, "--setup", setup, "--check", "")
    assert followed == ["--readable", f"{owner.user_home}/.npmrc", "--env", "ACME_TOKEN"]


def test_an_ignored_file_of_the_checkout_is_named(own_node):
    write(own_node.register(check="cat .env"), {".env": ""})
    check = own_node.owner.json("repo", "try", exits=1)["steps"][-1]
    assert ".worktreeinclude" in check["output"]


def test_a_partial_clone_warns_until_the_owner_has_followed_the_warning(own_node):
    owner = own_node.owner
    origin = owner.repository("origin", {"file": "First\n"})
    owner.commit(origin, {"file": "First\nSecond\n"})
    owner.git(origin, "config", "uploadpack.allowFilter", "true")
    owner.git(owner.user_home, "clone", "-q", "--filter=blob:none", f"file://{origin}", "partial")
    partial = own_node.register(owner.user_home / "partial")
    clone = own_node.finish("run: git blame file > blamed; true")
    assert own_node.saved(clone, "blamed") == ""
    [warning] = clone["warnings"]
    assert warning["code"] == "partial_clone"
    for command in warning["text"].rpartition(": ")[2].split(" && "):
        owner.git(partial, *command.split()[1:])
    clone = own_node.resume(clone, "run: git blame file > blamed")
    assert "First" in own_node.saved(clone, "blamed")
    assert clone["warnings"] == []
