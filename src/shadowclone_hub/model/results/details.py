"""What `get` adds to a clone's summary."""

from collections.abc import Iterable
from datetime import datetime

import attrs
from attrs.validators import in_

from shadowclone_hub.model import bounded
from shadowclone_hub.model.ci import Ci
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.merges import MergeStatus
from shadowclone_hub.model.results.summary import IS_CHECKED
from shadowclone_hub.model.results.usage import Usage
from shadowclone_hub.model.runs import LastRun
from shadowclone_hub.model.sizes import clip, leading

PICTURE_SIZE = 100_000
PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_PROGRESS_SIZE = 2500
_SEE_TEXT = " … `text` has the whole of it [cut]"
_TURN_REPORT_SIZE = 4000


@attrs.frozen(kw_only=True)
class Message:
    """Something that a caller sent to a clone."""

    text: str  # as the agent gets it
    said: str | None = None  # without what the node added for the agent, if it added anything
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
    return leading(steps, _PROGRESS_SIZE)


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
    state_reason: str | None = bounded.line(700, default=None)  # what only `reason` says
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
    checked: str | None = attrs.field(default=None, validator=IS_CHECKED)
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
