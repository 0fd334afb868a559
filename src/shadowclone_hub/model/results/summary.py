"""A clone as every result shows it."""

import itertools
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum

import attrs
from attrs.validators import matches_re, optional

from shadowclone_hub.base.text import counted, one_line
from shadowclone_hub.model import bounded
from shadowclone_hub.model.calls import MAX_TITLE, State, Write
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.previews import PreviewStatus
from shadowclone_hub.model.results.questions import SEE_REPORT, Question, shown_questions
from shadowclone_hub.model.results.rows import Row
from shadowclone_hub.model.results.usage import Spent, Usage
from shadowclone_hub.model.sizes import clip, fair_share, size_of

MOST_SPENT = 30
MOST_WARNINGS = 10
_WARNING_SIZE = 700
_ALL_WARNINGS_SIZE = 1200
_BRIEF_QUESTION_SIZE = 1500
_SEE_GET = " … `get` shows the whole of it [cut]"
_OUTCOME_SIZE = 600
IS_CHECKED = optional(matches_re("passed|failed"))

BUSY = frozenset({State.QUEUED, State.WORKING})
UNFINISHED = BUSY | {State.WAITING}


def _title(text: str) -> str:
    return one_line(text, MAX_TITLE)


@attrs.frozen
class CloneWarning:
    """Something that the owner should know about a clone. `code` is a value of `Warn`."""

    code: str = bounded.word()
    text: str = bounded.line(_WARNING_SIZE)


def _shown_warnings(warnings: Iterable[CloneWarning]) -> tuple[CloneWarning, ...]:
    """Cut warnings to share their room, so that no code is lost for another's text."""
    kept = tuple(itertools.islice(warnings, MOST_WARNINGS))
    share = fair_share([size_of(each.text) for each in kept], _ALL_WARNINGS_SIZE)
    return tuple(attrs.evolve(each, text=clip(each.text, share)) for each in kept)


@attrs.frozen
class Changes:
    """The size of a clone's change, in files and lines."""

    files: int = bounded.count()
    added: int = bounded.count()
    removed: int = bounded.count()


class Checked(StrEnum):
    """What the check said of one commit."""

    PASSED = "passed"
    FAILED = "failed"


@attrs.frozen(kw_only=True, cache_hash=True)
class Summary(Row):
    """A clone as every result shows it."""

    id: str = attrs.field(validator=bounded.IS_ID)
    node: str = bounded.line(40, default="")
    repository: str = bounded.line(600)
    title: str = attrs.field(converter=_title)
    agent: str = bounded.line(80)
    mode: str = bounded.word()
    state: str = bounded.word()
    reason: str | None = bounded.line(1500, default=None)
    branch: str | None = bounded.line(200, default=None)
    commit: str | None = bounded.line(64, default=None)  # its work, as last saved
    pull_request: str | None = bounded.line(400, default=None)
    updated_at: datetime
    stale: bool = False
    questions: tuple[Question, ...] = attrs.field(converter=shown_questions, default=())
    kind: str = bounded.word(default=Kind.CHANGE.value)
    changes: Changes | None = None
    merged: bool = False
    archived: bool = False
    resume_at: datetime | None = None
    group: str | None = bounded.line(40, default=None)
    rank: int | None = bounded.optional_count()
    warnings: tuple[CloneWarning, ...] = attrs.field(converter=_shown_warnings, default=())
    # The writes that make sense now, which are the only ones that a result may suggest.
    actions: tuple[str, ...] = bounded.names(total=200, each=20)
    model: str | None = bounded.line(120, default=None)
    outcome: str | None = bounded.line(_OUTCOME_SIZE, default=None)
    checked: str | None = attrs.field(default=None, validator=IS_CHECKED)  # of its present commit
    usage: Usage | None = None
    spent: tuple[Spent, ...] = bounded.first(MOST_SPENT)  # `usage`, turn by turn
    preview: PreviewStatus | None = None  # its latest
    schedule: str | None = bounded.line(20, default=None)  # that started it
    publish_due: bool = False  # it is done, and is being published as its start asked
    only_runs: bool = False  # it had ended, and is busy with a command that leaves it so

    @property
    def goes_on(self) -> bool:
        """Whether it is unfinished, or will resume by itself."""
        return self.state in UNFINISHED or self.resume_at is not None

    def allows(self, write: type[Write]) -> bool:
        """Say whether this write can work now. None can while the clone's node is offline."""
        return write.operation in self.actions and not self.stale

    def brief(self) -> "Summary":
        """Return the summary as `list` shows it, with long questions cut and no output."""
        questions = tuple(
            attrs.evolve(each, text=clip(each.text, _BRIEF_QUESTION_SIZE, _SEE_GET), cut=True)
            if size_of(each.text) > _BRIEF_QUESTION_SIZE
            else each
            for each in self.questions
        )
        preview = self.preview and self.preview.brief()
        if (questions, preview) == (self.questions, self.preview):
            return self
        return attrs.evolve(self, questions=questions, preview=preview)

    def without_long_questions(self) -> "Summary":
        """Return the summary with only a glimpse of each question that is cut anyway."""
        questions = tuple(
            attrs.evolve(each, text=clip(each.text, _BRIEF_QUESTION_SIZE, SEE_REPORT))
            if each.is_cut
            else each
            for each in self.questions
        )
        return attrs.evolve(self, questions=questions)


def describe_changes(changes: Changes) -> str:
    """Word the size of a change, such as "2 files, +6 -3"."""
    if not changes.files:
        return "none"
    return f"{counted(changes.files, 'file')}, +{changes.added} -{changes.removed}"
