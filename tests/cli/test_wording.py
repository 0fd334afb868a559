import re

import pytest

from shadowclone_hub.cli.work.clone import clone
from shadowclone_hub.cli.work.wording import changes_for_a_terminal, for_a_terminal
from shadowclone_hub.model.arguments import ARGUMENTS
from shadowclone_hub.model.calls import View
from shadowclone_hub.model.refusal import unknown_outcome
from tests.support.in_process import run_here


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("`start` needs `task`.", "`clone start` needs TASK."),
        ("Leave out `repository`.", "Leave out `--repo`."),
        ("one that the view `changes` lists", "one that `clone diff --stat` lists"),
        ("Run `shadowclone-hub repo list`, or `leave`.", None),
    ],
)
def test_a_message_names_what_is_typed(message, shown):
    assert for_a_terminal(message) == (shown or message)


def test_an_unknown_outcome_names_the_option_to_repeat_with():
    assert '--request-id "r1"' in for_a_terminal(unknown_outcome("Lost.", "r1").message)


def test_each_command_and_option_that_it_can_name_exists():
    names = {*ARGUMENTS, *(each.name for arguments in ARGUMENTS.values() for each in arguments)}
    shown = for_a_terminal(" ".join([*map("`{}`".format, names), *map("view `{}`".format, View)]))
    options = {o for each in clone.commands.values() for param in each.params for o in param.opts}
    assert {"send", "cat"} <= set(re.findall(r"`clone (\w+)", shown)) <= set(clone.commands)
    assert {"--from", "--repo"} <= set(re.findall(r"--[\w-]+", shown)) <= options


def test_a_clones_own_words_are_not_reworded():
    page = "Commits:\n  1234567 Fix `list` and the view `file`\n"
    assert changes_for_a_terminal(page) == page


def test_a_refusal_is_reworded_but_for_its_json(owner):
    refused = run_here(owner, "clone", "show", "aaaaaaaa", "--json", exits=1)
    assert "`clone list` shows" in refused.stderr
    assert "`list` shows" in refused.stdout
