"""What a node answers.

Converters bound and clean each field, so that any result is safe to show, whichever clone or node
its words came from.
"""

import functools
import itertools
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Any

import attrs
from attrs.validators import in_, matches_re, optional

from shadowclone_hub.base.data import converter
from shadowclone_hub.base.text import counted, one_line
from shadowclone_hub.model import bounded
from shadowclone_hub.model.calls import MAX_TITLE, MOST_ENTRANTS, Write
from shadowclone_hub.model.calls import State as State
from shadowclone_hub.model.changes import ChangeLists, FolderEntry
from shadowclone_hub.model.ci import Ci
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.merges import MergeStatus
from shadowclone_hub.model.previews import PreviewStatus
from shadowclone_hub.model.runs import LastRun
from shadowclone_hub.model.schedules import MOST_SCHEDULES, ScheduleInfo
from shadowclone_hub.model.sessions import SessionMessage, SessionState, shown_messages
from shadowclone_hub.model.sizes import clip, fair_share, leading, size_of

# A permission that needs more is denied, since the owner could not read what they allow.
QUESTION_SIZE = 12_000
PICTURE_SIZE = 100_000
PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MOST_SESSIONS = 20
MOST_SPENT = 30
_ALL_QUESTIONS_SIZE = 14_300
MOST_WARNINGS = 10
_WARNING_SIZE = 700
_ALL_WARNINGS_SIZE = 1200
_PROGRESS_SIZE = 2500
_MOST_QUOTAS = 6
_BRIEF_QUESTION_SIZE = 1500
_SEE_GET = " … `get` shows the whole of it [cut]"
SEE_REPORT = " … the view `report` has the whole of it [cut]"
_SEE_TEXT = " … `text` has the whole of it [cut]"
_OUTCOME_SIZE = 600
_TURN_REPORT_SIZE = 4000
_IS_CHECKED = optional(matches_re("passed|failed"))


BUSY = frozenset({State.QUEUED, State.WORKING})
UNFINISHED = BUSY | {State.WAITING}


class QuestionKind(StrEnum):
    """What a question asks for."""

    QUESTION = "question"
    PERMISSION = "permission"
    PLAN = "plan"


def _title(text: str) -> str:
    return one_line(text, MAX_TITLE)


def _question_text(text: str) -> str:
    return clip(text, QUESTION_SIZE, SEE_REPORT)


@attrs.frozen(kw_only=True)
class Question:
    """Something that a clone waits for the owner to answer or decide."""

    id: str = attrs.field(validator=matches_re(r"q[a-z0-9]{6}"))
    kind: str = bounded.word()
    text: str = attrs.field(converter=_question_text)
    options: tuple[str, ...] = bounded.names(total=2000, each=200)
    multiple: bool = False  # an answer may choose several options

    @property
    def is_cut(self) -> bool:
        """Whether `get` shows only its start, and the view `report` the rest."""
        return self.text.endswith(SEE_REPORT)


def _shown_questions(questions: Iterable[Question]) -> tuple[Question, ...]:
    """Keep the questions that fit. The others appear as earlier ones are answered."""
    return leading(questions, _ALL_QUESTIONS_SIZE, lambda q: size_of(converter.unstructure(q)))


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


@attrs.frozen(kw_only=True)
class Usage:
    """The tokens and the money that an agent reports to have spent."""

    input_tokens: int = bounded.count(default=0)
    output_tokens: int = bounded.count(default=0)
    cost_usd: float | None = attrs.field(default=None)

    @cost_usd.validator
    def _is_an_amount(self, _: object, cost: float | None) -> None:
        if cost is not None and not 0 <= cost < 1e12:
            raise ValueError("a cost must be a finite amount")


@attrs.frozen
class Spent:
    """What one turn has spent. One that is under way has no end yet."""

    ended_at: datetime | None
    usage: Usage


@attrs.frozen(kw_only=True)
class Totals:
    """The clones on all pages of a `list`, and what they have spent."""

    clones: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None  # unless no agent reported one


class Checked(StrEnum):
    """What the check said of one commit."""

    PASSED = "passed"
    FAILED = "failed"


@attrs.frozen
class _Row:
    """A line of `list`. It is shown far more often than it changes."""

    @functools.cached_property
    def data(self) -> dict[str, Any]:
        """Return its JSON form, which all readers share."""
        data: dict[str, Any] = converter.unstructure(self)
        data.pop("spent", None)  # only the roster has a use for it
        return data

    @functools.cached_property
    def size(self) -> int:
        """Count the characters of its JSON form."""
        return size_of(self.data)


@attrs.frozen(kw_only=True, cache_hash=True)
class Summary(_Row):
    """A clone as every result shows it."""

    id: str = attrs.field(validator=matches_re(r"[a-z0-9]{8}"))
    node: str = bounded.line(40, default="")
    repository: str = bounded.line(600)
    title: str = attrs.field(converter=_title)
    agent: str = bounded.line(80)
    mode: str = bounded.word()
    state: str = bounded.word()
    reason: str | None = bounded.line(1500, default=None)
    branch: str | None = bounded.line(200, default=None)
    pull_request: str | None = bounded.line(400, default=None)
    updated_at: datetime
    stale: bool = False
    questions: tuple[Question, ...] = attrs.field(converter=_shown_questions, default=())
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
    checked: str | None = attrs.field(default=None, validator=_IS_CHECKED)  # of its present commit
    usage: Usage | None = None
    spent: tuple[Spent, ...] = bounded.first(MOST_SPENT)  # `usage`, turn by turn
    preview: PreviewStatus | None = None  # its latest
    schedule: str | None = bounded.line(20, default=None)  # that started it
    publish_due: bool = False  # it is done, and is being published as its start asked
    only_runs: bool = False  # it had ended, and is busy with a command that leaves it so

    def allows(self, write: type[Write]) -> bool:
        """Say whether this write can work now. None can while the clone's node is offline."""
        return write.operation in self.actions and not self.stale

    def brief(self) -> "Summary":
        """Return the summary as `list` shows it, with long questions cut and no output."""
        questions = tuple(
            attrs.evolve(question, text=clip(question.text, _BRIEF_QUESTION_SIZE, _SEE_GET))
            for question in self.questions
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


@attrs.frozen(kw_only=True)
class Message:
    """Something that a caller sent to a clone."""

    text: str
    by: str = bounded.line(200)
    delivered: bool
    pictures: tuple[str, ...] = bounded.names(total=120, each=10)  # paths for the view `file`


@attrs.frozen(kw_only=True)
class Base:
    """The ref that a clone started on, and the commit from which its diff begins."""

    ref: str = bounded.line(200)
    commit: str = bounded.line(70)


@attrs.frozen(kw_only=True)
class Check:
    """The outcome of the repository's check on one commit."""

    passed: bool
    commit: str = bounded.line(70)
    output: str = ""
    # It failed, but it is one that we found and it fails on the base too, so that says nothing.
    inconclusive: bool = False
    exit: int | None = None  # unknown for those of earlier releases


@attrs.frozen
class Step:
    """One item of an agent's to-do list."""

    text: str = bounded.line(200)
    done: bool = False


def _shown_steps(steps: Iterable[Step]) -> tuple[Step, ...]:
    return leading(steps, _PROGRESS_SIZE, lambda step: size_of(attrs.asdict(step)))


@attrs.frozen(kw_only=True)
class Details:
    """What `get` adds to a summary. Its long fields share the room that is left in a result."""

    task: str | None = None
    report: str | None = None
    activity: str | None = bounded.line(300, default=None)
    messages: tuple[Message, ...] = ()
    base: Base | None = None
    check: Check | None = None  # of its present commit
    workspace: str | None = bounded.line(600, default=None)
    behind: int | None = bounded.optional_count()
    ci: Ci | None = None  # of its present commit, if it has a pull request
    merge: MergeStatus | None = None
    published: bool | None = None  # whether origin has its present commit, if it has any
    state_reason: str | None = bounded.line(700, default=None)  # `reason` without the warnings
    attached: tuple[str, ...] = bounded.names(total=1000, each=255)  # for the next message
    from_: str | None = bounded.line(200, default=None)
    progress: tuple[Step, ...] = attrs.field(converter=_shown_steps, default=())
    run: LastRun | None = None
    run_outdated: bool = False  # it was on another commit than the present one
    findings: tuple[Finding, ...] | None = None  # of a review, the gravest first
    more_findings: int = bounded.count(default=0)  # that do not fit, and only its report has


def _turn_report(text: str | None) -> str | None:
    return text and clip(text, _TURN_REPORT_SIZE, _SEE_TEXT)


@attrs.frozen(kw_only=True)
class TurnSummary:
    """One turn, as the view `turns` lists it. One that is under way has no commit yet."""

    number: int = bounded.count()
    agent: str = bounded.line(80)
    commit: str | None = bounded.line(70, default=None)
    checked: str | None = attrs.field(default=None, validator=_IS_CHECKED)
    report: str | None = attrs.field(default=None, converter=_turn_report)
    usage: Usage | None = None
    ended_at: datetime | None = None
    undone: bool = False


@attrs.frozen
class Picture:
    """An image from a workspace, scaled down to fit in a result."""

    media_type: str = attrs.field(validator=in_(PICTURE_TYPES))
    width: int = bounded.count()
    height: int = bounded.count()
    base64: str = bounded.base64(PICTURE_SIZE)


def _percent(used: float | None) -> float | None:
    if used is None:
        return None
    return round(min(used, 100.0), 1) if used > 0 else 0.0


@attrs.frozen
class Quota:
    """How much of its usage limit an agent last reported to have used."""

    agent: str = bounded.line(40)
    used_percent: float | None = attrs.field(converter=_percent, default=None)
    resets_at: datetime | None = None


@attrs.frozen(kw_only=True)
class NodeStatus:
    """What a node says of itself."""

    version: str | None = bounded.line(40, default=None)
    repositories: tuple[str, ...] = bounded.names(total=6000, each=100)
    agents: tuple[str, ...] = bounded.names(total=1000, each=40)
    free_slots: int = bounded.count(default=0)
    is_ending: bool = False  # it takes no more work
    quota: tuple[Quota, ...] = bounded.first(_MOST_QUOTAS)
    schedules: tuple[ScheduleInfo, ...] = bounded.first(MOST_SCHEDULES)


@attrs.frozen(kw_only=True, cache_hash=True)
class NodeInfo(_Row):
    """A node as `list` shows it."""

    name: str = bounded.line(40)
    online: bool
    last_seen: datetime | None
    repositories: tuple[str, ...] = bounded.names(total=6000, each=100)
    agents: tuple[str, ...] = bounded.names(total=1000, each=40)
    free_slots: int = 0
    quota: tuple[Quota, ...] = bounded.first(_MOST_QUOTAS)


@attrs.frozen(kw_only=True)
class SessionInfo:
    """One of the owner's own local sessions with an agent."""

    id: str = bounded.line(100)
    node: str = bounded.line(40, default="")
    repository: str = bounded.line(200)
    agent: str = bounded.line(40)
    title: str = bounded.line(300)
    state: str = bounded.word(default=SessionState.CLOSED.value)
    updated_at: datetime


@attrs.frozen(kw_only=True)
class _Result:
    # A sentence for the notice. It never holds the words of a clone.
    warning: str | None = None


@attrs.frozen(kw_only=True)
class Listing(_Result):
    """The result of `list`: one page of clones, and the nodes."""

    clones: tuple[Summary, ...]
    nodes: tuple[NodeInfo, ...]
    more_nodes: int = 0
    schedules: tuple[ScheduleInfo, ...] = ()
    more_schedules: int = 0
    totals: Totals | None = None  # not for a `search` with no `since`, which must stay quick
    since: datetime | None = None
    archived: int = bounded.count(default=0)  # the clones that only `totals` counts
    cursor: str | None = bounded.cursor()


@attrs.frozen(kw_only=True)
class Detail(_Result):
    """The result of `get`: one clone, and one page of a view."""

    clone: Summary
    details: Details = Details()
    text: str | None = None
    cursor: str | None = bounded.cursor()
    # Where the log will go on, even when `cursor` is null because it has no more yet.
    resume: str | None = bounded.cursor()
    image: Picture | None = None
    lists: ChangeLists | None = None  # with the view `changes`: what `text` lists, as data
    turns: tuple[TurnSummary, ...] | None = None  # with the view `turns`: those that begin here
    entries: tuple[FolderEntry, ...] | None = None  # with the view `file`, of a folder
    brief: bool = False  # set by `structured.briefly`


@attrs.frozen(kw_only=True)
class Written(_Result):
    """The result of a write: the clone as that left it."""

    clone: Summary
    repeated: bool = False
    base: Base | None = None  # of a `start`, unless its source's work is yet to arrive
    # The whole race, or else just `clone`.
    clones: tuple[Summary, ...] = bounded.first(MOST_ENTRANTS)
    # Of a `preview`. The hub sets both, and its log must not show the first.
    url: str | None = attrs.field(default=None, repr=False)
    expires_at: datetime | None = None

    def __attrs_post_init__(self) -> None:
        if len(self.clones) < 2:
            object.__setattr__(self, "clones", (self.clone,))


@attrs.frozen(kw_only=True)
class SessionList(_Result):
    """The result of `sessions`."""

    sessions: tuple[SessionInfo, ...] = ()


@attrs.frozen(kw_only=True)
class SessionDetail(_Result):
    """The result of `get` for a desk session. Its newest message comes last."""

    session: SessionInfo
    messages: tuple[SessionMessage, ...] = attrs.field(converter=shown_messages, default=())


@attrs.frozen(kw_only=True)
class Scheduled(_Result):
    """The result of a write to a schedule: the schedule as that left it."""

    schedule: ScheduleInfo
    repeated: bool = False


Result = Listing | Detail | Written | Scheduled | SessionList | SessionDetail


def describe_usage(usage: Usage) -> str:
    """Word what was spent, such as "1,200 tokens in, 80 out, $0.02"."""
    cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.2f}"
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}"


def describe_changes(changes: Changes) -> str:
    """Word the size of a change, such as "2 files, +6 -3"."""
    if not changes.files:
        return "none"
    return f"{counted(changes.files, 'file')}, +{changes.added} -{changes.removed}"
