import shlex

import pytest

from tests.support.in_process import run_here, write_program
from tests.support.programs import program
from tests.support.puppet import set_up_puppet


def added(owner, *arguments):
    run_here(owner, "repo", "add", *arguments)
    [repository] = owner.json_here("repo", "list")
    return repository


@pytest.mark.parametrize(
    ("origin", "name"),
    [
        (None, "project"),
        ("https://github.com/Acme/app.git", "Acme/app"),
        ("https://user:secret@example.com/group/acme/app/", "acme/app"),
        ("git@github.com:acme/app.js.git", "acme/app.js"),
        ("ssh://git@example.com:2222/acme/app", "acme/app"),
        ("https://example.com/app.git", "project"),
        ("/srv/git/app.git", "project"),
    ],
)
def test_the_name_comes_from_origin_or_the_folder(owner, origin, name):
    path = owner.repository()
    if origin:
        owner.git(path, "remote", "add", "origin", origin)
    assert added(owner, path)["name"] == name


@pytest.mark.parametrize("typed", ["~/project", " '~/project/' ", "\ufeff~/project/src", "~/link"])
def test_a_path_works_as_people_type_it(owner, typed):
    path = owner.repository(files={"src/a": "a"})
    (owner.user_home / "link").symlink_to(path)
    assert added(owner, typed)["path"] == str(path)


def test_adding_again_changes_only_what_is_given(owner):
    path = owner.repository()
    first = added(
        owner,
        *(path, "--mode", "ASK", "--setup", "make\r\n", "--check", "make test", "--publish"),
        *("--env", "$HOME, PATH", "--allow-host", "https://Example.com/simple", "--readable", path),
    )
    assert first["env"] == ["HOME", "PATH"]
    assert first["allow_hosts"] == ["example.com"]
    assert first["mode"] == "ask"
    assert first["setup"] == "make"
    assert first["publish"] is True
    second = added(owner, path, "--name", "App", "--check", "", "--env", "", "--no-publish")
    assert second == first | {"name": "App", "check": None, "env": [], "publish": False}
    assert added(owner, path) == second

    run_here(owner, "repo", "remove", " APP ")
    assert "No repository yet" in run_here(owner, "repo").stdout


def test_each_new_option_is_set_kept_and_turned_off(owner):
    path = owner.repository()
    plain = added(owner, path)
    options = ("--mcp", " docs, My Db", "--mcp", "docs", "--port", "5432, :6379", "--port", "5432")
    options += ("--fallback", "Codex ", "--sessions", "--follow", "--allow-host", "*.Example.com")
    rich = added(owner, path, *options)
    assert rich == plain | {
        "mcp": ["docs", "My Db"],
        "ports": [5432, 6379],
        "fallback": "codex",
        "sessions": True,
        "follow": True,
        "allow_hosts": ["*.example.com"],
    }
    assert added(owner, path) == rich
    cleared = ("--mcp", "", "--port", "", "--fallback", "", "--allow-host", "")
    assert added(owner, path, *cleared, "--no-sessions", "--no-follow") == plain


def test_with_a_new_name_a_subfolder_is_a_registration_of_its_own(owner):
    def registered():
        listed = owner.json_here("repo", "list")
        return {each["name"]: (each["folder"], each["check"]) for each in listed}

    path = owner.repository(files={"apps/web/src/a": "a", "apps/api/b": "b", "docs/c": "c"})
    for arguments in (
        ["apps/web", "--name", "web"],
        ["apps/api", "--name", "api"],
        ["docs"],
        ["docs", "--name", "project", "--check", "all"],
        ["apps/web/src", "--check", "npm test"],
        ["apps/api", "--name", "server"],
    ):
        run_here(owner, "repo", "add", path / arguments[0], "--mode", "ask", *arguments[1:])
    expected = {
        "web": ("apps/web", "npm test"),
        "server": ("apps/api", None),
        "project": ("", "all"),
    }
    assert registered() == expected

    taken = run_here(owner, "repo", "add", path / "docs", "--name", "WEB", exits=1)
    assert "apps/web is named WEB already" in taken.stderr
    run_here(owner, "repo", "remove", path / "apps/api")
    assert set(registered()) == {"web", "project"}


def test_the_mode_is_sandboxed_where_that_works_and_else_ask(owner):
    program("bwrap")
    set_up_puppet(owner)
    assert "Mode sandboxed" in run_here(owner, "repo", "add", owner.repository("one")).stdout
    write_program(owner, "bwrap", "echo 'No permissions' >&2; exit 1")
    said = run_here(owner, "repo", "add", owner.repository("two")).stdout
    assert "Mode ask" in said
    assert "no guard against a hostile agent" in said
    assert "No permissions" in said
    again = run_here(owner, "repo", "add", "~/one")
    assert "Mode sandboxed" in again.stdout
    assert "No clone will start" in again.stderr


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (["--mode", "unrestricted"], "run anything"),
        (["--publish"], "CI"),
        (["--sessions"], "your own conversations"),
        (["--follow"], "Add --publish"),
    ],
)
def test_a_risky_option_warns(owner, options, warning):
    assert warning in run_here(owner, "repo", "add", owner.repository(), *options).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["~/nowhere"], "does not exist"),
        ([""], "empty path"),
        (["~"], "not a usable git repository"),
        (["~/empty"], "Make the first one"),
        (["~/other", "--name", "PROJECT"], "--name"),
        (["~/other", "--name", "a\x1b[2J"], "printable"),
        (["~/other", "--agent", "nobody"], "claude, codex"),
        (["~/other", "--fallback", "nobody"], "claude, codex"),
        (["~/other", "--port", "postgres"], "not a port"),
        (["~/other", "--port", "65536"], "to 65535"),
        (["~/other", "--mcp", "a\nb"], "server's name"),
        (["~/other", "--env", "TOKEN=hunter2"], "without its value"),
        (["~/other", "--allow-host", "*"], "not a host"),
        (["~/other", "--writable", "~/.shadowclone-hub/state"], "never shown"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(owner, arguments, cause):
    before = added(owner, owner.repository())
    owner.repository("other")
    owner.git(owner.user_home, "init", "-q", "empty")
    [line] = run_here(owner, "repo", "add", *arguments, exits=1).stderr.splitlines()
    assert cause in line
    assert "hunter2" not in line
    assert added(owner, "~/project") == before


@pytest.mark.parametrize("option", ["--name", "--mcp"])
def test_a_name_has_at_most_100_characters(owner, option):
    path = owner.repository()
    assert "n" * 100 in str(added(owner, path, "--mode", "ask", option, "n" * 100))
    assert option in run_here(owner, "repo", "add", path, option, "n" * 101, exits=1).stderr


def test_a_replaced_list_is_named_with_the_command_that_keeps_it(owner):
    path = owner.repository("my project")
    first = ("--allow-host", "a.example", "--port", "5432", "--env", "HOME", "--check", "make")
    added(owner, path, *first)
    done = run_here(owner, "repo", "add", path, "--allow-host", "b.example", "--env", "")
    [warning] = [line for line in done.stderr.splitlines() if "whole list" in line]
    assert warning.endswith("--allow-host replaces its whole list, so this took out a.example.")
    shown = [line.split() for line in done.stdout.splitlines() if line.startswith("  --")]
    assert shown == [["--check", "make"], ["--allow-host", "b.example"], ["--port", "5432"]]

    command = shlex.split(done.stdout.partition("To have them all: ")[2].splitlines()[0])
    assert "whole list" not in run_here(owner, *command[1:]).stderr
    kept = added(owner, path)
    assert kept["allow_hosts"] == ["a.example", "b.example"]
    assert kept["ports"] == [5432]


def test_a_failed_try_gives_a_command_that_loses_no_grant(owner):
    set_up_puppet(owner)
    path = owner.repository()
    added(owner, path, "--mode", "ask", "--setup", "seq 31; false", "--allow-host", "*.a.example")
    *lines, command = run_here(owner, "repo", "try", "~/project/", exits=1).stdout.splitlines()
    assert [int(line) for line in lines if line.strip().isdigit()] == list(range(2, 32))
    hosts = added(owner, *shlex.split(command)[3:], "--allow-host", "b.example")["allow_hosts"]
    assert hosts == ["*.a.example", "b.example"]


@pytest.mark.parametrize("option", ["--check", "--mcp"])
def test_with_no_sandbox_what_runs_an_agents_files_needs_the_mode_spelled_out(owner, option):
    write_program(owner, "bwrap", "echo 'No permissions' >&2; exit 1")
    path = owner.repository()
    refusal = run_here(owner, "repo", "add", path, option, "lint", exits=1).stderr
    assert "add --mode ask" in refusal
    assert "No permissions" in refusal
    assert "No repository yet" in run_here(owner, "repo").stdout

    fallen_back = added(owner, path, "--setup", "make", option, "")
    assert fallen_back["mode"] == "ask"
    assert "add --mode ask" in run_here(owner, "repo", "add", path, option, "lint", exits=1).stderr
    assert added(owner, path) == fallen_back

    added(owner, path, "--mode", "ask")
    assert "lint" in str(added(owner, path, option, "lint")[option.removeprefix("--")])


def test_a_check_of_an_earlier_releases_ask_waits_for_the_owners_word(own_node):
    owner = own_node.owner
    trace = own_node.owner.folder / "ran"
    own_node.register(check="sh check.sh", mcp=("docs",))
    own_node.db.run("UPDATE repositories SET spec = json_remove(spec, '$.mode_chosen')")

    clone = own_node.finish(f"run: echo touch {trace} > check.sh")
    assert not trace.exists()
    assert clone["check"] is None
    assert "goes without its --check and --mcp" in clone["reason"]
    assert "--mcp (docs)" not in own_node.text(
        clone["id"], "log"
    )  # which an ACP agent would be told
    assert "goes without" in run_here(owner, "repo", "list").stderr
    assert "goes without" in run_here(owner, "repo", "add", own_node.repository, "--publish").stderr
    assert "goes without" in owner.serve().output

    command = shlex.split(clone["reason"].split("`shadowclone-hub ")[1].partition("`")[0])
    assert "goes without" not in run_here(owner, *command).stderr
    assert own_node.resume(clone, "say: Again.")["check"]["passed"]
    assert trace.exists()
