import json

import pytest

from shadowclone_hub.cli import output

WORDS = "[bold]a[/] :smile: \x1b]0;title\x07 \u202e"


@pytest.mark.parametrize(
    "show",
    [
        output.say,
        output.warn,
        lambda words: output.print_facts([("Title", words)]),
        lambda words: output.print_table(["TITLE"], [[words]]),
    ],
    ids=["say", "warn", "facts", "table"],
)
def test_words_from_elsewhere_stay_words(show, capsys):
    show(WORDS)
    assert r"[bold]a[/] :smile: \x1b]0;title\x07 \u202e" in "".join(capsys.readouterr())


def test_json_is_exact_and_holds_nothing_that_a_terminal_obeys(capsys):
    output.print_json({"title": WORDS})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {"title": WORDS}
    assert printed.replace("\n", "").isprintable()
