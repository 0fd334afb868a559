"""The file of `link --config`. The link itself is left out, and `test_members.py` runs it."""

import codecs
from unittest import mock

import pytest
import tomli_w

from shadowclone_hub.cli import running
from shadowclone_hub.link.link_file import read_link_file
from tests.support.in_process import run_here, write_program

VARIABLE = "SHADOWCLONE_HUB_POOL_SECRET"
PROJECT = '[[repositories]]\npath = "project"\nagent = "claude"\n'


@pytest.fixture
def pod(owner, hub):
    owner.repository()
    owner.env[VARIABLE] = hub.authority.pools.open("pods", 2, "desk")[1].reveal()
    owner.head = f'hub = "{hub.url}"\nname = "pods-0"\n'
    return owner


def link(pod, text, exits=0):
    file = pod.user_home / "node.toml"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    with mock.patch.object(running, "run_job"):
        return run_here(pod, "link", "--config", file, exits=exits)


def listed(pod, what):
    return pod.json_here(what, "list")


def setting(pod, key):
    return next(row for row in pod.set_up("config").split("\n") if key in row).split()[1]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    ],
    ids=["BOM", "UTF-16 LE", "UTF-16 BE"],
)
def test_a_file_works_as_people_save_it(pod, hub, saved):
    text = f'''  Hub = " {hub.url}/mcp "  \nname = "Pods-0 "
        [settings]\nmax-clones = " 3"\nRESUME = false
        [[repositories]]\npath = " ~/project/ "\nmode = " Sandboxed"\nallow-hosts = " Example.com"
        ports = [5432]\ncheck = """\ntrue\ntrue\n"""\n'''
    pod.env[VARIABLE] = f" {pod.env[VARIABLE]}\r\n"

    link(pod, saved(text.replace("\n", "\r\n")))

    [repository] = listed(pod, "repo")
    assert repository["allow_hosts"] == ["example.com"]
    assert repository["ports"] == [5432]
    assert repository["check"] == "true\ntrue"
    assert setting(pod, "max-clones") == "3"
    assert setting(pod, "resume") == "off"
    assert list(hub.authority.nodes.members()) == ["pods-0"]


FAULTS = [
    ("hubb = 1", "hubb", "repositories"),
    ("[settings]\nmax_clone = 1", "max_clone", "daily_clones"),
    ("[settings]\nmax-clones = 0", "max_clones", "1 to 1000"),
    ("[settings]\nmax-clones = 1\nmax_clones = 2", "max_clones", "twice"),
    ("[settings]\nboard = true", "board", "keep_days"),
    ("settings = 3", "[settings]", "table"),
    ("[repositories]\npath = 'project'", "[[repositories]]"),
    ("[[repositories]]\nname = 'x'", "number 1", "path", "url"),
    ("[[repositories]]\npath = 'missing'", "number 1", "missing"),
    (PROJECT + "publsh = true", "publsh", "Did you mean publish"),
    (PROJECT + "publish = 'no'", "publish", "true or false"),
    (PROJECT + "check = 3", "check", "text"),
    (PROJECT + "mode = 'yolo'", "mode", "ask, sandboxed, unrestricted"),
    (PROJECT + "mode = 'ask'", "mode", "sandboxed"),
    (PROJECT + "ports = ['web']", "ports", "web"),
    (PROJECT + "services = [[1]]", "services", "list"),
    (PROJECT + "fallback = 'nobody'", "nobody", "claude, codex"),
    (PROJECT + f"env = ['{VARIABLE}']", "env", VARIABLE),
    (PROJECT + PROJECT, "number 2", "number 1"),
    ("[[agents]]\nname = 'mine'", "[[agents]] number 1", "command"),
    ("[[agents]]\nname = 'mine'\ncommand = 'a'\nwire = 'x'", "wire", "acp"),
    ("[[agents]]\nname = 'claude'\nenv = ['PATH']", "claude", "built in"),
    ("what is this", "line 3"),
]


def test_an_error_names_the_key_and_the_choices_and_joins_nothing(pod, hub):
    for text, *named in FAULTS:
        error = link(pod, pod.head + text, exits=1).stderr
        for words in ("node.toml", *named):
            assert words in error, text

    assert hub.authority.nodes.members() == {}
    assert listed(pod, "repo") == []


@pytest.mark.parametrize("data", [b"name = '\xe9'", "name = 'a'".encode("utf-16-le")])
def test_another_encoding_is_named(pod, data):
    assert "UTF-8" in link(pod, data, exits=1).stderr


def test_what_keeps_it_from_joining_is_named(pod):
    assert "hub is missing" in link(pod, "", exits=1).stderr
    assert "pods-0 to pods-1" in link(pod, pod.head.replace("-0", "-2"), exits=1).stderr
    for secret in ("sch_wrong", ""):
        pod.env[VARIABLE] = secret
        error = link(pod, pod.head, exits=1).stderr
        assert VARIABLE in error
        assert "sch_wrong" not in error


def test_what_the_lists_print_is_a_config(pod, new_owner):
    desk = new_owner("other")
    project = desk.repository(files={"web/a": "a"})
    desk.set_up("agent", "add", "mine", "--port", "11434", "--", "mine", "acp")
    options = ("--name", "web", "--check", "true", "--publish", "--remember-host", "example.com")
    desk.set_up("repo", "add", project / "web", "--agent", "mine", "--mode", "sandboxed", *options)
    printed = {"agents": listed(desk, "agent"), "repositories": listed(desk, "repo")}
    without_nulls = {
        key: [{name: value for name, value in row.items() if value is not None} for row in rows]
        for key, rows in printed.items()
    }

    link(pod, pod.head + tomli_w.dumps(without_nulls))

    assert listed(pod, "agent") == printed["agents"]
    assert listed(pod, "repo") == printed["repositories"]


@pytest.fixture
def lacks_pnpm(pod):
    files = {"package.json": '{"scripts": {"test": "node test.js"}}', "pnpm-lock.yaml": ""}
    pod.commit(pod.user_home / "project", files)
    pod.env["PATH"] = f"{pod.bin}:/usr/bin:/bin"


def test_a_check_is_found_once_a_later_image_has_its_tool(pod, lacks_pnpm):
    link(pod, pod.head + PROJECT)
    assert listed(pod, "repo")[0]["check"] is None
    write_program(pod, "pnpm", "true")

    link(pod, pod.head + PROJECT)

    [repository] = listed(pod, "repo")
    assert repository["check"] == "pnpm test"
    assert "check" in repository["found"]


@pytest.mark.parametrize("is_added_by_hand", [False, True])
def test_a_check_that_was_turned_off_by_hand_is_not_found_again(pod, lacks_pnpm, is_added_by_hand):
    write_program(pod, "pnpm", "true")
    if not is_added_by_hand:
        link(pod, pod.head + PROJECT)
    pod.set_up("repo", "add", "~/project", "--agent", "claude", "--check", "")

    for _ in range(2):
        link(pod, pod.head + PROJECT)

    assert listed(pod, "repo")[0]["check"] is None


def test_what_leaves_the_file_is_undone_and_what_was_set_by_hand_stays(pod):
    pod.repository("second")
    more = "[[repositories]]\npath = 'second'\n[[agents]]\nname = 'mine'\ncommand = 'mine acp'"
    link(pod, f"{pod.head}[settings]\nmax_clones = 5\n{PROJECT}publish = true\n{more}")
    joined = read_link_file(pod.home)
    pod.set_up("repo", "add", "~/project", "--remember-host", "example.com")
    pod.set_up("config", "set", "keep-days", "1")

    link(pod, pod.head + PROJECT)

    [repository] = listed(pod, "repo")
    assert repository["publish"] is False
    assert repository["remembered_hosts"] == ["example.com"]
    assert [agent["name"] for agent in listed(pod, "agent")] == ["claude", "codex"]
    assert setting(pod, "max-clones") == "2"
    assert setting(pod, "keep-days") == "1"
    assert read_link_file(pod.home) == joined


def test_a_member_that_the_hub_has_forgotten_joins_anew(pod, hub):
    link(pod, pod.head)
    hub.authority.pools.remove("pods")
    pod.env[VARIABLE] = hub.authority.pools.open("pods", 2, "desk")[1].reveal()

    link(pod, pod.head)

    assert hub.authority.nodes.name_of(read_link_file(pod.home).token) == "pods-0"


def test_a_node_that_has_joined_needs_no_secret_and_keeps_its_name(pod, hub):
    del pod.env[VARIABLE]
    code = hub.pairing_code("node")
    pod.set_up("join", hub.url, "--code", code, "--name", "laptop", "--no-service")

    link(pod, PROJECT + "mode = 'ask'")

    assert listed(pod, "repo")[0]["mode"] == "ask"
    assert "leave" in link(pod, pod.head, exits=1).stderr
