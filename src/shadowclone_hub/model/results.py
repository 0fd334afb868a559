"""What a node answers. Converters bound and clean each field, so that any model that exists is
safe to show, whichever clone or node its words came from."""

import functools
import itertools
import re
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Any

import attrs
from attrs.validators import in_, matches_re, optional

from shadowclone_hub.base.data import converter
from shadowclone_hub.base.text import counted, one_line
from shadowclone_hub.model.calls import MAX_TITLE, MOST_ENTRANTS
from shadowclone_hub.model.calls import State as State
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.sizes import clip, fair_share, leading, size_of

# A permission that needs more is denied, since the owner could not read what they allow.
QUESTION_SIZE = 12_000
PICTURE_SIZE = 100_000
PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MOST_SESSIONS = 20
_ALL_QUESTIONS_SIZE = 15_000
MOST_WARNINGS = 10
_WARNING_SIZE = 700
_ALL_WARNINGS_SIZE = 1200
_PROGRESS_SIZE = 2500
_MOST_QUOTAS = 6
_BRIEF_QUESTION_SIZE = 1500
_SEE_GET = " … `get` shows the whole of it [cut]"
_COUNT = attrs.validators.and_(
    attrs.validators.instance_of(int), attrs.validators.ge(0), attrs.validators.lt(2**63)
)


BUSY = frozenset({State.QUEUED, State.WORKING})
UNFINISHED = BUSY | {State.WAITING}


class QuestionKind(StrEnum):
    QUESTION = "question"
    PERMISSION = "permission"
    PLAN = "plan"


def _line(size: int, **options: Any) -> Any:
    def convert(text: str | None) -> str | None:
        return text and clip(" ".join(text[: 2 * size].splitlines()), size)

    return attrs.field(converter=convert, **options)


def _names(total: int, each: int) -> Any:
    def convert(names: Iterable[str]) -> tuple[str, ...]:
        return leading((one_line(name, each) for name in names), total, size_of)

    return attrs.field(converter=convert, default=())


def _first(most: int) -> Any:
    return attrs.field(converter=lambda items: tuple(itertools.islice(items, most)), default=())


def _word(**options: Any) -> Any:
    """A state or a kind. A later release may add values, so these are not enums."""
    return attrs.field(validator=matches_re(r"[a-z][a-z0-9_-]{0,31}"), **options)


def _cursor() -> Any:
    """It stands outside the fences, so another machine's must not be a sentence."""
    return attrs.field(default=None, validator=optional(matches_re(r"[A-Za-z0-9_.=-]{0,200}")))


def _title(text: str) -> str:
    return one_line(text, MAX_TITLE)


def _question_text(text: str) -> str:
    return clip(text, QUESTION_SIZE)


@attrs.frozen(kw_only=True)
class Question:
    id: str = attrs.field(validator=matches_re(r"q[a-z0-9]{6}"))
    kind: str = _word()
    text: str = attrs.field(converter=_question_text)
    options: tuple[str, ...] = _names(total=2000, each=200)


def _shown_questions(questions: Iterable[Question]) -> tuple[Question, ...]:
    """Those that do not fit appear as earlier ones are answered."""
    return leading(questions, _ALL_QUESTIONS_SIZE, lambda q: size_of(converter.unstructure(q)))


@attrs.frozen
class CloneWarning:
    code: str = _word()
    text: str = _line(_WARNING_SIZE)


def _shown_warnings(warnings: Iterable[CloneWarning]) -> tuple[CloneWarning, ...]:
    """Many share the room, so that no code is lost for the sake of another's text."""
    kept = tuple(itertools.islice(warnings, MOST_WARNINGS))
    share = fair_share([size_of(each.text) for each in kept], _ALL_WARNINGS_SIZE)
    return tuple(attrs.evolve(each, text=clip(each.text, share)) for each in kept)


@attrs.frozen
class Changes:
    files: int = attrs.field(validator=_COUNT)
    added: int = attrs.field(validator=_COUNT)
    removed: int = attrs.field(validator=_COUNT)


@attrs.frozen
class _Row:
    """A line of `list`. It is shown far more often than it changes."""

    @functools.cached_property
    def data(self) -> dict[str, Any]:
        """Its JSON form, which all readers share."""
        data: dict[str, Any] = converter.unstructure(self)
        return data

    @functools.cached_property
    def size(self) -> int:
        return size_of(self.data)


@attrs.frozen(kw_only=True, cache_hash=True)
class Summary(_Row):
    id: str = attrs.field(validator=matches_re(r"[a-z0-9]{8}"))
    node: str = _line(40, default="")
    repository: str = _line(600)
    title: str = attrs.field(converter=_title)
    agent: str = _line(80)
    mode: str = _word()
    state: str = _word()
    reason: str | None = _line(1500, default=None)
    branch: str | None = _line(200, default=None)
    pull_request: str | None = _line(400, default=None)
    updated_at: datetime
    stale: bool = False
    questions: tuple[Question, ...] = attrs.field(converter=_shown_questions, default=())
    kind: str = _word(default=Kind.CHANGE.value)
    changes: Changes | None = None
    merged: bool = False
    archived: bool = False
    resume_at: datetime | None = None
    group: str | None = _line(40, default=None)
    rank: int | None = attrs.field(default=None, validator=optional(_COUNT))
    warnings: tuple[CloneWarning, ...] = attrs.field(converter=_shown_warnings, default=())
    # The writes that make sense now, which are the only ones that a result may suggest.
    actions: tuple[str, ...] = _names(total=200, each=20)

    def brief(self) -> "Summary":
        """As `list` shows it, with long questions cut."""
        questions = tuple(
            attrs.evolve(question, text=clip(question.text, _BRIEF_QUESTION_SIZE, _SEE_GET))
            for question in self.questions
        )
        return self if questions == self.questions else attrs.evolve(self, questions=questions)


@attrs.frozen(kw_only=True)
class Message:
    text: str
    by: str = _line(200)
    delivered: bool


@attrs.frozen(kw_only=True)
class Base:
    ref: str = _line(200)
    commit: str = _line(70)


@attrs.frozen(kw_only=True)
class Check:
    passed: bool
    commit: str = _line(70)
    output: str = ""


@attrs.frozen(kw_only=True)
class Usage:
    input_tokens: int = attrs.field(default=0, validator=_COUNT)
    output_tokens: int = attrs.field(default=0, validator=_COUNT)
    cost_usd: float | None = attrs.field(default=None)

    @cost_usd.validator
    def _is_an_amount(self, _: object, cost: float | None) -> None:
        if cost is not None and not 0 <= cost < 1e12:
            raise ValueError("a cost must be a finite amount")


@attrs.frozen
class Step:
    text: str = _line(200)
    done: bool = False


def _shown_steps(steps: Iterable[Step]) -> tuple[Step, ...]:
    return leading(steps, _PROGRESS_SIZE, lambda step: size_of(attrs.asdict(step)))


@attrs.frozen(kw_only=True)
class Details:
    """What `get` adds to a summary. Its long fields share the room that is left in a result."""

    task: str | None = None
    report: str | None = None
    activity: str | None = _line(300, default=None)
    messages: tuple[Message, ...] = ()
    base: Base | None = None
    check: Check | None = None
    usage: Usage | None = None
    workspace: str | None = _line(600, default=None)
    behind: int | None = attrs.field(default=None, validator=optional(_COUNT))
    from_: str | None = _line(200, default=None)
    progress: tuple[Step, ...] = attrs.field(converter=_shown_steps, default=())


@attrs.frozen
class Picture:
    media_type: str = attrs.field(validator=in_(PICTURE_TYPES))
    width: int = attrs.field(validator=_COUNT)
    height: int = attrs.field(validator=_COUNT)
    base64: str = attrs.field(repr=False)

    @base64.validator
    def _is_small_base64(self, _: object, data: str) -> None:
        if len(data) > PICTURE_SIZE or not re.fullmatch(r"[A-Za-z0-9+/]*={0,2}", data):
            raise ValueError(f"a picture must be base64 of at most {PICTURE_SIZE} characters")


def _percent(used: float | None) -> float | None:
    if used is None:
        return None
    return round(min(used, 100.0), 1) if used > 0 else 0.0


@attrs.frozen
class Quota:
    agent: str = _line(40)
    used_percent: float | None = attrs.field(converter=_percent, default=None)
    resets_at: datetime | None = None


@attrs.frozen(kw_only=True)
class NodeStatus:
    """What a node says of itself."""

    version: str | None = _line(40, default=None)
    repositories: tuple[str, ...] = _names(total=6000, each=100)
    agents: tuple[str, ...] = _names(total=1000, each=40)
    free_slots: int = attrs.field(default=0, validator=_COUNT)
    quota: tuple[Quota, ...] = _first(_MOST_QUOTAS)


@attrs.frozen(kw_only=True, cache_hash=True)
class NodeInfo(_Row):
    name: str = _line(40)
    online: bool
    last_seen: datetime | None
    repositories: tuple[str, ...] = _names(total=6000, each=100)
    agents: tuple[str, ...] = _names(total=1000, each=40)
    free_slots: int = 0
    quota: tuple[Quota, ...] = _first(_MOST_QUOTAS)


@attrs.frozen(kw_only=True)
class SessionInfo:
    """One of the owner's own conversations with an agent, at their desk."""

    id: str = _line(100)
    node: str = _line(40, default="")
    repository: str = _line(200)
    agent: str = _line(40)
    title: str = _line(300)
    updated_at: datetime


@attrs.frozen(kw_only=True)
class _Result:
    # A sentence for the notice. It never holds the words of a clone.
    warning: str | None = None


@attrs.frozen(kw_only=True)
class Listing(_Result):
    clones: tuple[Summary, ...]
    nodes: tuple[NodeInfo, ...]
    more_nodes: int = 0
    cursor: str | None = _cursor()


@attrs.frozen(kw_only=True)
class Detail(_Result):
    clone: Summary
    details: Details = Details()
    text: str | None = None
    cursor: str | None = _cursor()
    # Where the log will go on, even when `cursor` is null because it has no more yet.
    resume: str | None = _cursor()
    image: Picture | None = None
    brief: bool = False  # set by `structured.briefly`


@attrs.frozen(kw_only=True)
class Written(_Result):
    clone: Summary
    repeated: bool = False
    # The whole race, or else just `clone`.
    clones: tuple[Summary, ...] = _first(MOST_ENTRANTS)

    def __attrs_post_init__(self) -> None:
        if len(self.clones) < 2:
            object.__setattr__(self, "clones", (self.clone,))


@attrs.frozen(kw_only=True)
class SessionList(_Result):
    sessions: tuple[SessionInfo, ...] = ()


Result = Listing | Detail | Written | SessionList


def describe_changes(changes: Changes) -> str:
    if not changes.files:
        return "none"
    return f"{counted(changes.files, 'file')}, +{changes.added} -{changes.removed}"
