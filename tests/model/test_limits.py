"""Each part of a result is whole at its limit, and is cut past it."""

import attrs
import pytest

from shadowclone_hub.model import changes, results
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.previews import PreviewStatus
from shadowclone_hub.model.results.details import Step, TurnSummary
from shadowclone_hub.model.sessions import SessionMessage
from shadowclone_hub.model.sizes import CUT, size_of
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
