"""The terminal prints a node's words as they are, and takes its next steps from data."""

import json
import re
import shlex

import pytest

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.errors import DiskFull
from shadowclone_hub.cli.work.clone import clone as clone_commands
from shadowclone_hub.cli.work.next_steps import steps_for
from shadowclone_hub.client.forwarder import Forwarder
from shadowclone_hub.model.refusal import unknown_outcome
from shadowclone_hub.model.results import Base, Changes, CloneWarning, Details, State, Summary
from shadowclone_hub.model.warnings import Warn
from tests.support.in_process import run_here
from tests.support.puppet import set_up_puppet


def shown_at_its_end(owner, task, *options):
    set_up_puppet(owner)
    run_here(owner, "repo", "add", owner.repository(), "--mode", "ask", *options)
    id = owner.json_here("clone", "start", task)["clone"]["id"]
    return id, run_here(owner, "clone", "show", id, "--wait", "inf").stdout


def test_a_programs_words_are_not_reworded(owner):
    setup = r"printf 'no field \140id\140 in \140model\140'; exit 1"
    _, shown = shown_at_its_end(owner, "say: Hello.", "--setup", setup)
    assert "no field `id` in `model`" in shown


def test_a_start_suggests_the_command_that_waits_for_its_end(owner):
    set_up_puppet(owner)
    run_here(owner, "repo", "add", owner.repository(), "--mode", "ask")
    started = run_here(owner, "clone", "start", "say: Hello.").stdout
    words = re.search(r"shadowclone-hub (clone show .*)", started)[1].split()
    assert owner.json_here(*words)["clone"]["state"] == "done"


def test_publish_is_suggested_only_while_publishing_is_on(owner):
    id, shown = shown_at_its_end(owner, "run: touch a")
    assert f"clone archive {id}" in shown
    assert "clone publish" not in shown
    run_here(owner, "repo", "add", owner.user_home / "project", "--publish")
    assert f"clone publish {id}" in run_here(owner, "clone", "show", id).stdout


@pytest.mark.parametrize("state", State)
def test_each_suggested_command_parses_and_is_among_the_actions(state):
    def commands(**fields):
        clone = Summary(
            **dict.fromkeys(("id", "repository", "title", "agent", "mode"), "abcd1234"),
            state=state,
            updated_at=utc_now(),
            changes=Changes(1, 1, 1),
            warnings=[CloneWarning(code, "Words") for code in (Warn.UNSAVED, Warn.BASE_NOT_MERGED)],
            **fields,
        )
        details = Details(behind=1, base=Base(ref="it's; odd", commit="1"))
        return [shlex.split(command)[2:] for _, command in steps_for(clone, details)]

    writes = ["send", "stop", "publish", "archive"]
    assert commands(actions=writes)
    for name, *words in commands(actions=writes):
        clone_commands.commands[name].make_context(name, words)
    assert {name for name, *_ in commands()} <= {"show", "logs", "diff"}
    assert commands(actions=writes, stale=True) == []


@pytest.mark.parametrize(
    ("words", "spelling"),
    [
        (["start", "A task", "--effort", "huge"], "`effort` is --effort"),
        (["start", "A task", "--repo", "r" * 201], "`repository` is --repo"),
        (["start", "--from", "last", "--pull", "1"], "`from` is --from, `pull` is --pull"),
        (["stop", " "], "`id` is ID"),
    ],
)
def test_a_mistaken_argument_is_named_as_it_is_typed(owner, words, spelling):
    assert spelling in run_here(owner, "clone", *words, exits=1).stderr


def stop_that_raises(owner, monkeypatch, error):
    async def call(*_):
        raise error

    monkeypatch.setattr(Forwarder, "call", call)
    return run_here(owner, "clone", "stop", "abcd1234", "--json", exits=1)


def test_an_unknown_outcome_names_the_option_to_repeat_with(owner, monkeypatch):
    ended = stop_that_raises(owner, monkeypatch, unknown_outcome("Lost.", "my id"))
    assert re.search(r"--request-id 'my id'$", ended.stderr)


def test_a_failure_has_its_code_in_json(owner, monkeypatch):
    ended = stop_that_raises(owner, monkeypatch, DiskFull("The disk is full."))
    assert json.loads(ended.stdout)["error"]["code"] == "failed"
    assert ended.stderr == "The disk is full.\n"
