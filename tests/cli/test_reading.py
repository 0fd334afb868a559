"""While the hub answers, a command loads only what it needs to ask there."""

import pytest

from shadowclone_hub.base.clock import utc_now
from tests.support.hub import ServedHub
from tests.support.in_process import run_here

ID = "abcd1234"


@pytest.fixture
def hub(owner):
    with ServedHub(owner.home, clock=utc_now) as hub:
        hub.machine.put(ID, title="Only the hub knows this")
        yield hub


def imported_by(owner, *arguments):
    owner.env["PYTHONPROFILEIMPORTTIME"] = "1"
    return {line.split()[-1] for line in owner.run(*arguments).stderr.splitlines()}


@pytest.mark.parametrize("words", [["list"], ["show", ID[:3]], ["diff", ID]], ids=lambda w: w[0])
def test_a_read_imports_no_event_loop_and_no_node(owner, hub, words):
    imported = imported_by(owner, "clone", *words)
    assert "http.client" in imported
    assert not imported & {"trio", "httpx2", "rich.console", "shadowclone_hub.node"}


@pytest.mark.parametrize("words", [["stop", ID], ["start", "A task"]], ids=lambda w: w[0])
def test_a_write_that_the_hub_takes_imports_no_node(owner, hub, words):
    owner.set_up("config", "set", "name", "desk")
    imported = imported_by(owner, "clone", *words)
    assert len(hub.machine.effects) == 1
    assert "shadowclone_hub.node.local" not in imported


def test_help_imports_no_command(owner):
    assert "shadowclone_hub.cli.output" not in imported_by(owner, "--help")


def test_the_calls_of_one_command_share_a_token(owner, hub):
    assert "Only the hub knows this" in run_here(owner, "clone", "show", ID[:3]).stdout
    assert hub.authority.db.value("SELECT count(*) FROM local_tokens") == 1


def test_a_read_that_the_hub_turns_away_is_answered_by_this_machine(owner, hub):
    hub.configure(locked=True)
    listed = run_here(owner, "clone", "list")
    assert ID not in listed.stdout
    assert "locked" in listed.stderr
