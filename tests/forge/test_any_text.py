"""Properties of text from elsewhere, with no `gh`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Finished
from shadowclone_hub.forge import unattended
from shadowclone_hub.forge.github import description, errors
from shadowclone_hub.forge.github.places import Place
from shadowclone_hub.forge.github.quoting import beginning, ending
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.results import Check
from shadowclone_hub.model.sizes import CUT

SECRET = "Z" * 16  # a shorter one is a plain word, which the rule takes for no token
MASK = Masker({"A_TOKEN": SECRET})


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.characters(exclude_characters="Z")).map("".join)


@given(made_of(SECRET, "\r\n", "\x1b", "\ud800", "\u202e"), st.integers(1, 40))
def test_quoted_words_are_bounded_and_hold_no_part_of_a_secret(text, length):
    for quoted in (beginning(text, length, MASK), ending(text, length, MASK)):
        assert len(quoted) <= length + len(CUT)
        assert not set(quoted) & {"Z", "\r", "\x1b", "\ud800", "\u202e"}


MARKS = ("`", "``", "```", "~~~", "\n", "\r", "    ", "> ", "- ", "|", "\n-|-\n", "\\", '"', " ")
LINKS = ("[a]", "](", ")", ":", "![a](b)", "<b>", "http://a", "<!-- shadowclone-hub: end -->")
LIVE = r"@EVIL|(#|\bGH-|/issues/)77"
REFERENCES = ("@EVIL", "&#64;EVIL", "&commat;EVIL", "#77", "GH-77", "GH\\-77", "/issues/77")


@given(made_of(*MARKS, *LINKS, *REFERENCES))
def test_a_report_acts_on_nothing_and_is_replaced_whole(report):
    section = description.section("c0ffee", "", {1: report, 2: report}, None, MASK)
    blocks = MarkdownIt().enable("table").parse(section)
    assert [block.type for block in blocks].count("html_block") == 2  # our own two marks
    assert blocks[-3].content == "No check was run"
    for token in (token for block in blocks for token in block.children or ()):
        assert token.type not in ("image", "html_inline")
        assert token.type == "code_inline" or not re.search(LIVE, token.content)
    assert description.with_section(f"Above {section} below", "new") == "Above new below"


def test_ordinary_markdown_is_kept_letter_for_letter():
    report = (
        "## Done\n\n- **Added** `@cache` to [a.py](https://a.example/a.py), & more!\n\n"
        "| a | b |\n| - | - |\n| `#1` | 2 |\n\n```python\n@cache\ndef f(): ...  # 1 < 2\n```"
    )
    assert f"\n{report}\n" in description.section("c0ffee", "", {1: report}, None, MASK)


def test_a_long_story_keeps_its_first_report_and_its_newest():
    reports = {number: f"Report {number}. " + "@a " * 5000 for number in range(1, 31)}
    check = Check(passed=True, commit="c0ffee", output="`" * 9000)
    text = description.section("c0ffee", "", reports, check, MASK)
    assert re.findall(r"Report (\d+)|(\d+) turns", text) == [("1", ""), ("", "28"), ("30", "")]
    assert len(text) < 60_000


@given(
    st.sampled_from(["https://host/", "git@host:", "https://host/o/", "ssh://", ""]),
    made_of("o", "/", "..", "-", "?", "#", "{owner}", "%2f", ".git"),
    st.sampled_from(["", "/pull/1", "/r", "/r/issues/1"]),
)
def test_no_address_leads_gh_to_another_path_or_option(start, middle, end):
    url = start + middle + end
    try:
        place = Place.of_remote(url) or Place.of_link(url)[0]
    except OwnerError:
        return
    _, owner, name = place.path.split("/")
    assert not place.host.startswith("-")
    assert not set(owner + name) & set("?#{%")
    assert not {owner, name} & {".", ".."}


@pytest.mark.parametrize("extra", [0, 1])
def test_a_description_cuts_the_report_and_the_checks_output_only_past_their_limits(extra):
    report = "r" * description._REPORT_LENGTH
    output = "o" * description._OUTPUT_LENGTH
    check = Check(passed=True, commit="c0ffee", output="x" * extra + output)
    text = description.section("c0ffee", "", {1: report + "x" * extra}, check, MASK)
    assert f"\n{report}{CUT * extra}\n" in text
    assert f"text\n{CUT * extra}{output}\n```" in text


@pytest.mark.parametrize("extra", [0, 1])
def test_a_failure_gives_the_end_of_the_output_and_the_start_of_the_errors(extra):
    output = "o" * unattended._STDOUT_LENGTH
    errors = "e" * unattended._STDERR_LENGTH
    finished = Finished(1, ("x" * extra + output).encode(), errors + "x" * extra)
    assert str(unattended.failure_of(finished, {})) == f"{output}\n{errors}"


def test_a_wait_for_the_rate_limit_is_from_a_minute_to_an_hour():
    waits = [
        errors.seconds_to_wait(429, {"retry-after": str(n)}, "")
        for n in (59, 60, 61, 3599, 3600, 3601)
    ]
    assert waits == [60, 60, 61, 3599, 3600, 3600]
