"""Repositories that are added by URL, from a real git server on loopback that wants a password."""

import base64
import subprocess
from pathlib import Path

import pytest

from tests.support.in_process import run_here
from tests.support.loopback import web_server
from tests.support.own_node import OwnNode
from tests.support.puppet import set_up_puppet

PASSWORD = "n0t/to-be@seen"
TYPED_PASSWORD = "n0t%2Fto-be%40seen"
SIGN = "to-be"  # in both spellings


class Server:
    def __init__(self, owner):
        self.owner = owner
        self.desk = owner.repository()
        self.bare = owner.folder / "served/acme/app.git"
        owner.git(owner.folder, "clone", "-q", "--bare", self.desk, self.bare)
        self.password = PASSWORD
        self.port = None

    def url(self, login=""):
        return f"http://{login}127.0.0.1:{self.port}/acme/app.git"

    def push(self, branch="main", text="news"):
        commit = self.owner.commit(self.desk, {"news": text})
        self.owner.git(self.desk, "push", "-qf", self.bare, f"HEAD:refs/heads/{branch}")
        return commit

    def respond(self, request):
        wanted = base64.b64encode(f"ann:{self.password}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {wanted}":
            return 401, {"WWW-Authenticate": 'Basic realm="git"'}, b""
        path, _, query = request.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.owner.folder / "served"),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ann",
            "REQUEST_METHOD": request.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        }
        answer = subprocess.check_output(
            ["git", "http-backend"], input=request.body, env=self.owner.env | variables
        )
        head, _, body = answer.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(headers.pop("Status", "200")[:3]), headers, body


@pytest.fixture
def server(bare_node):
    set_up_puppet(bare_node.owner)
    server = Server(bare_node.owner)
    with web_server(server.respond) as server.port:
        yield server


def add(server, *options, password=TYPED_PASSWORD, exits=0):
    url = server.url(f"ann:{password}@")
    return run_here(server.owner, "repo", "add", url, "--mode", "ask", *options, exits=exits)


def listed(owner):
    return owner.json_here("repo", "list")


def copy_of(server):
    return Path(listed(server.owner)[0]["path"])


def files_with_the_password(owner):
    files = (path for path in owner.user_home.rglob("*") if path.is_file())
    return [path.name for path in files if SIGN.encode() in path.read_bytes()]


def test_a_clone_works_and_publishes_and_the_password_shows_nowhere(server, bare_node):
    owner = server.owner
    owner.git(owner.folder, "config", "--global", "credential.helper", "store")
    added = add(server, "--publish", "--mode", "sandboxed")
    [repository] = listed(owner)
    assert repository["url"] == server.url()
    assert repository["name"] == "acme/app"
    peek = f"git config -l; cat {repository['path']}/shadowclone-login"
    clone = bare_node.finish(f"run: ({peek}) > seen")
    published = bare_node.call("publish", id=clone["id"])
    seen = owner.git(server.bare, "show", f"{clone['branch']}:seen")
    assert SIGN not in f"{added.stdout}{added.stderr}{repository}{published}{seen}"
    assert set(files_with_the_password(owner)) <= {"shadowclone-login", f"{clone['id']}.json"}


def test_a_start_fetches_first_and_no_fetch_touches_a_clones_branch(server, bare_node):
    owner = server.owner
    owner.git(owner.folder, "config", "--global", "fetch.prune", "true")
    add(server)
    clone = bare_node.finish("run: echo work > work")
    tip = owner.git(copy_of(server), "rev-parse", clone["branch"])
    server.push(clone["branch"], "another's work under the same name")
    owner.git(server.desk, "checkout", "-q", "--orphan", "rewritten")
    newest = server.push()
    started = bare_node.call("start", task="say: hello")
    assert started["base"]["commit"] == newest
    assert started["clone"]["warnings"] == []
    add(server)
    assert owner.git(copy_of(server), "rev-parse", clone["branch"]) == tip


@pytest.mark.parametrize(("base", "branch"), [("main", "main"), ("HEAD", "main"), ("new", "new")])
def test_a_named_base_is_origins_newest(server, bare_node, base, branch):
    add(server)
    newest = server.push(branch)
    assert bare_node.call("start", task="say: hello", base=base)["base"]["commit"] == newest


def test_remove_keeps_a_copy_that_holds_work_and_forgets_the_password(server, bare_node):
    add(server)
    copy = copy_of(server)
    clone = bare_node.finish("run: echo work > work")
    run_here(server.owner, "repo", "remove", server.url(f"ann:{TYPED_PASSWORD}@"))
    assert server.owner.git(copy, "show", f"{clone['branch']}:work") == "work"
    assert "shadowclone-login" not in files_with_the_password(server.owner)
    add(server)
    assert copy_of(server) == copy


def test_remove_deletes_a_copy_that_holds_no_work(server):
    add(server)
    run_here(server.owner, "repo", "remove", "app")
    assert list(server.owner.home.own_copies.iterdir()) == []


def test_a_wrong_password_adds_nothing_and_is_not_shown(server):
    refused = add(server, password=f"not-{SIGN}-it", exits=1)
    assert SIGN not in refused.stdout + refused.stderr
    assert list(server.owner.home.own_copies.iterdir()) == []


def test_adding_again_keeps_the_password_until_a_new_one_works(server, bare_node):
    add(server)
    add(server, password="mistyped")
    run_here(server.owner, "repo", "add", server.url().removesuffix(".git") + ".git/")
    assert len(listed(server.owner)) == 1
    assert bare_node.call("start", task="say: a")["clone"]["warnings"] == []
    server.password = "renewed"
    add(server, password="renewed")
    assert bare_node.call("start", task="say: b")["clone"]["warnings"] == []


def test_a_copy_follows_the_home(server, bare_node):
    owner = server.owner
    add(server)
    clone = bare_node.finish("run: echo work > work")
    bare_node.wait_for_runners()
    bare_node.db.close()
    owner.home = type(owner.home)(owner.home.root.rename(owner.user_home / "moved"))
    owner.env["SHADOWCLONE_HUB_HOME"] = str(owner.home.root)
    moved = OwnNode(owner)
    assert moved.resume(clone, "run: echo more > more")["changes"]["files"] == 2
    moved.db.close()


@pytest.mark.parametrize(
    "url",
    [
        f"https://ann:a/{SIGN}@127.0.0.1/app",
        f"https://ann:{SIGN}/x",
        f"ssh://ann:{SIGN}@127.0.0.1/app",
        f"ann:{SIGN}@127.0.0.1/app",
        f"https://127.0.0.1/app?token={SIGN}",
        f"https://ann:{SIGN}%0Ahost=x@127.0.0.1/app",
        f"ext::{SIGN}",
        f"ftp://ann:{SIGN}@127.0.0.1/app",
    ],
)
@pytest.mark.parametrize("command", ["add", "remove"])
def test_a_bad_url_is_refused_and_not_repeated(owner, command, url):
    refused = run_here(owner, "repo", command, url, exits=1)
    assert SIGN not in refused.stdout + refused.stderr


def test_several_are_added_at_once_and_a_bad_one_stops_no_other(owner):
    first, second = owner.repository("first"), owner.repository("second")
    run_here(owner, "repo", "add", first, "missing", f"file://{second}", "--publish", exits=1)
    assert [each["name"] for each in listed(owner) if each["publish"]] == ["first", "second"]


def test_one_name_is_refused_for_several(owner):
    paths = owner.repository("first"), owner.repository("second")
    run_here(owner, "repo", "add", *paths, "--name", "one", exits=1)
    assert listed(owner) == []
