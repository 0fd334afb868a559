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


def test_a_table_lines_up_wide_characters(capsys):
    output.print_table(["A", "B"], [["日本", "x"], ["abc", "y"]])
    assert capsys.readouterr().out == "A     B\n日本  x\nabc   y\n"


@pytest.mark.parametrize(
    ("title", "lines"),
    [
        ("one two three", ["ab  one two", "    three"]),
        ("abcdefghijk l", ["ab  abcdefgh", "    ijk", "    l"]),
        ("日本語の文章", ["ab  日本語の", "    文章"]),
        ("one\ntwo", ["ab  one", "    two"]),
    ],
)
def test_a_table_folds_what_does_not_fit_in_the_window(title, lines, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "12")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    output.print_table(["ID", "TITLE"], [["ab", title]])
    assert capsys.readouterr().out.splitlines()[1:] == lines
