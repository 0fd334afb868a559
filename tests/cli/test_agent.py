import pytest

from tests.support.in_process import run_here, write_program


def agents(owner):
    return {a["name"]: a for a in owner.json_here("agent", "list")}


def test_an_agent_is_added_updated_and_removed(owner):
    write_program(owner, "helper", "true")
    said = run_here(owner, "agent", "add", " Helper ", "--env", "HOME", "--", "helper", "--acp")
    assert "--allow-host" in said.stdout
    run_here(owner, "agent", "add", "helper", "~/../bin/helper --title 'a b'")
    listed = agents(owner)
    assert {name: agent["installed"] for name, agent in listed.items()} == {
        "claude": False,
        "codex": False,
        "helper": True,
    }
    assert listed["helper"]["command"] == [str(owner.bin / "helper"), "--title", "a b"]
    assert listed["helper"]["env"] == ["HOME"]

    run_here(owner, "repo", "add", owner.repository(), "--agent", "HELPER")
    assert "project" in run_here(owner, "agent", "remove", "helper").stderr
    assert list(agents(owner)) == ["claude", "codex"]


def test_hosts_and_ports_are_added_later_and_listed(owner):
    run_here(owner, "agent", "add", "own", "--allow-host", "old.example", "--", "own", "--acp")
    typed = ("--allow-host", " https://API.example.com/v1 ", "--port", "localhost:11434, 8080")
    assert "took out old.example" in run_here(owner, "agent", "add", "own", *typed).stderr
    listed = agents(owner)["own"]
    assert listed["command"] == ["own", "--acp"]
    assert listed["allow_hosts"] == ["api.example.com"]
    assert listed["ports"] == [11434, 8080]
    assert "api.example.com, 11434, 8080" in run_here(owner, "agent", "list").stdout
    run_here(owner, "agent", "add", "own", "--port", "")
    assert agents(owner)["own"]["ports"] == []


def test_a_script_in_the_command_is_found_from_a_workspace_and_shown_to_the_sandbox(owner):
    (owner.user_home / "agent.js").touch()
    owner.run("agent", "add", "own", "--", "node", "agent.js", "--acp")
    script = str(owner.user_home / "agent.js")
    added = agents(owner)["own"]
    assert added["command"] == ["node", script, "--acp"]
    assert added["readable"] == [script]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["add", "Claude", "--", "x"], "built in"),
        (["add", "a b", "--", "x"], "cannot be an agent's name"),
        (["add", "a", "x 'y"], "cannot be read"),
        (["add", "a", "--port", "80", "--", "x"], "from 1024"),
        (["add", "a", "--port", "http", "--", "x"], "is not a port"),
        (["add", "a", "--allow-host", "a*b", "--", "x"], "is not a host"),
        (["remove", "codex"], "built in"),
        (["remove", "nobody"], "No agent is named"),
    ],
)
def test_a_mistake_names_its_cause(owner, arguments, cause):
    assert cause in run_here(owner, "agent", *arguments, exits=1).stderr
    assert list(agents(owner)) == ["claude", "codex"]


def test_a_new_agent_without_a_command_is_a_usage_error(owner):
    assert "give its command" in run_here(owner, "agent", "add", "a", exits=2).stderr
