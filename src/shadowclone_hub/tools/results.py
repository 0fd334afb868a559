"""What a node answers. Converters bound and clean each field, so that any model that exists is
safe to show, whichever clone or node its words came from."""

import functools
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import Any

import attrs
from attrs.validators import matches_re

from shadowclone_hub.base.data import converter
from shadowclone_hub.base.text import one_line
from shadowclone_hub.tools.calls import MAX_TITLE
from shadowclone_hub.tools.sizes import clip, leading, size_of

# A permission that needs more is denied, since the owner could not read what they allow.
QUESTION_SIZE = 12_000
_ALL_QUESTIONS_SIZE = 15_000
_BRIEF_QUESTION_SIZE = 1500
_SEE_GET = " … `get` shows the whole of it [cut]"
_COUNT = attrs.validators.and_(
    attrs.validators.instance_of(int), attrs.validators.ge(0), attrs.validators.lt(2**63)
)


class State(StrEnum):
    QUEUED = "queued"
    WORKING = "working"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    LIMITED = "limited"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"


BUSY = frozenset({State.QUEUED, State.WORKING})
UNFINISHED = BUSY | {State.WAITING}


class QuestionKind(StrEnum):
    QUESTION = "question"
    PERMISSION = "permission"


def _line(size: int, **options: Any) -> Any:
    def convert(text: str | None) -> str | None:
        return text and clip(" ".join(text[: 2 * size].splitlines()), size)

    return attrs.field(converter=convert, **options)


def _names(total: int, each: int) -> Any:
    def convert(names: Iterable[str]) -> tuple[str, ...]:
        return leading((one_line(name, each) for name in names), total, size_of)

    return attrs.field(converter=convert, default=())


def _word(**options: Any) -> Any:
    """A state or a kind. A later release may add values, so these are not enums."""
    return attrs.field(validator=matches_re(r"[a-z][a-z0-9_-]{0,31}"), **options)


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


@attrs.frozen(kw_only=True, cache_hash=True)
class Summary:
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
    output: str


@attrs.frozen(kw_only=True)
class Usage:
    input_tokens: int = attrs.field(default=0, validator=_COUNT)
    output_tokens: int = attrs.field(default=0, validator=_COUNT)
    cost_usd: float | None = attrs.field(default=None)

    @cost_usd.validator
    def _is_an_amount(self, _: object, cost: float | None) -> None:
        if cost is not None and not 0 <= cost < 1e12:
            raise ValueError("a cost must be a finite amount")


@attrs.frozen(kw_only=True)
class Particulars:
    """What `get` adds to a summary. Its long fields share the room that is left in a result."""

    task: str | None = None
    report: str | None = None
    activity: str | None = _line(300, default=None)
    messages: tuple[Message, ...] = ()
    base: Base | None = None
    check: Check | None = None
    usage: Usage | None = None
    workspace: str | None = _line(600, default=None)


@attrs.frozen(kw_only=True)
class NodeStatus:
    """What a node says of itself."""

    version: str | None = _line(40, default=None)
    repositories: tuple[str, ...] = _names(total=6000, each=100)
    agents: tuple[str, ...] = _names(total=1000, each=40)
    free_slots: int = attrs.field(default=0, validator=_COUNT)


@attrs.frozen(kw_only=True, cache_hash=True)
class NodeInfo:
    name: str = _line(40)
    online: bool
    last_seen: datetime | None
    repositories: tuple[str, ...] = _names(total=6000, each=100)
    agents: tuple[str, ...] = _names(total=1000, each=40)
    free_slots: int = 0


@attrs.frozen(kw_only=True)
class _Result:
    # A sentence for the notice. It never holds the words of a clone.
    caveat: str | None = None


@attrs.frozen(kw_only=True, cache_hash=True)
class Listing(_Result):
    clones: tuple[Summary, ...]
    nodes: tuple[NodeInfo, ...]
    more_nodes: int = 0
    cursor: str | None = _line(200, default=None)


@attrs.frozen(kw_only=True)
class Detail(_Result):
    clone: Summary
    particulars: Particulars = Particulars()
    text: str | None = None
    cursor: str | None = _line(200, default=None)
    # Where the log will go on, even when `cursor` is null because it has no more yet.
    resume: str | None = _line(200, default=None)


@attrs.frozen(kw_only=True)
class Written(_Result):
    clone: Summary
    repeated: bool = False


Result = Listing | Detail | Written


@functools.lru_cache(maxsize=256)
def as_data(row: Summary | NodeInfo) -> tuple[dict[str, Any], int]:
    """A row's JSON form and its size. Remembered, because `list` shows the same rows again."""
    data = converter.unstructure(row)
    return data, size_of(data)
