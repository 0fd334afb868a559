"""Properties of text from elsewhere, with no `gh`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Finished
from shadowclone_hub.forge import unattended
from shadowclone_hub.forge.github import api, description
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


@given(made_of("```", "~~~", "\n", "\r", "    ", "<!-- shadowclone-hub: end -->", "@EVIL"))
def test_a_report_stays_in_its_code_block_and_is_replaced_whole(report):
    first = description.section("c0ffee", "", report, None, MASK)
    assert not any("EVIL" in t.content for t in MarkdownIt().parse(first) if t.type != "fence")
    assert description.with_section(f"Above {first} below", "new") == "Above new below"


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
    text = description.section("c0ffee", "", report + "x" * extra, check, MASK)
    assert f"text\n{report}{CUT * extra}\n```" in text
    assert f"text\n{CUT * extra}{output}\n```" in text


@pytest.mark.parametrize("extra", [0, 1])
def test_a_failure_gives_the_end_of_the_output_and_the_start_of_the_errors(extra):
    output = "o" * unattended._STDOUT_LENGTH
    errors = "e" * unattended._STDERR_LENGTH
    finished = Finished(1, ("x" * extra + output).encode(), errors + "x" * extra)
    assert str(unattended.failure_of(finished, {})) == f"{output}\n{errors}"


def test_a_wait_for_the_rate_limit_is_from_a_minute_to_an_hour():
    waits = [api._wait(429, {"retry-after": str(n)}, "") for n in (59, 60, 61, 3599, 3600, 3601)]
    assert waits == [60, 60, 61, 3599, 3600, 3600]
