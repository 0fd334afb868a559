"""Each part of a result is whole at its limit, and is cut past it."""

import attrs
import pytest

from shadowclone_hub.model import changes, results
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.fitting import fitted_race
from shadowclone_hub.model.previews import PreviewStatus
from shadowclone_hub.model.results.details import Step, TurnSummary
from shadowclone_hub.model.runs import LastRun
from shadowclone_hub.model.sessions import SessionMessage
from shadowclone_hub.model.sizes import CUT, size_of
from shadowclone_hub.model.structured import briefly
from tests.support.samples import sample


def shown(kind, field, value):
    return getattr(attrs.evolve(sample(kind), **{field: value}), field)


@pytest.mark.parametrize(
    ("kind", "field", "limit"),
    [
        (changes.ChangedFile, "path", 2000),
        (changes.IgnoredPath, "path", 2000),
        (changes.FolderEntry, "name", 2000),
        (Finding, "path", 600),
        (Finding, "text", 2000),
        (PreviewStatus, "output", 2000),
        (results.CloneWarning, "text", 700),
        (results.Question, "text", 12_000),
        (results.Summary, "outcome", 600),
        (results.Written, "url", 1000),
        (Step, "text", 200),
        (TurnSummary, "report", 4000),
    ],
)
def test_a_text(kind, field, limit):
    longest = "x" * (limit - size_of(""))
    assert shown(kind, field, longest) == longest
    cut = shown(kind, field, f"{longest}x")
    assert CUT in cut
    assert size_of(cut) <= limit


@pytest.mark.parametrize(
    ("kind", "field", "item", "limit"),
    [
        (results.Summary, "warnings", results.CloneWarning, 10),
        (results.Summary, "spent", results.Spent, 30),
        (results.SessionDetail, "messages", SessionMessage, 10),
        (results.NodeInfo, "quota", results.Quota, 6),
    ],
)
def test_a_list(kind, field, item, limit):
    longest = (sample(item),) * limit
    assert shown(kind, field, longest) == longest
    assert shown(kind, field, (*longest, sample(item))) == longest


def in_a_race(**fields):
    """A clone as a write shows it among others that are too large together."""
    clone = attrs.evolve(sample(results.Summary), **fields)
    large = attrs.evolve(clone, questions=[shown_question("x" * 11_000)])
    return fitted_race(results.Written(clone=large, clones=(clone, large, large)))[0]


def title_in_a_race(text):
    six = "x" * 6  # the size of an escape, without which no title is this large
    return in_a_race(title=text.replace(six, "é")).title.replace("é", six)


def shown_question(text):
    return attrs.evolve(sample(results.Question), text=text)


def question_in_a_list(text):
    clone = attrs.evolve(sample(results.Summary), questions=[shown_question(text)])
    return clone.brief().questions[0].text


def command_in_brief(text):
    detail = sample(results.Detail)
    details = attrs.evolve(detail.details, run=attrs.evolve(sample(LastRun), command=text))
    return briefly(attrs.evolve(detail, details=details, text=None)).details.run.command


def one_of_two_warnings(text):
    warnings = [results.CloneWarning("dropped", text)] * 2
    return shown(results.Summary, "warnings", warnings)[0].text


@pytest.mark.parametrize(
    ("show", "limit"),
    [
        (title_in_a_race, 200),
        pytest.param(lambda text: in_a_race(repository=text).repository, 200, id="repository"),
        (question_in_a_list, 1500),
        (command_in_brief, 200),
        (one_of_two_warnings, 1200 // 2),
    ],
)
def test_a_text_where_there_is_less_room(show, limit):
    longest = "x" * (limit - size_of(""))
    assert show(longest) == longest
    assert "[cut]" in show(f"{longest}x")
