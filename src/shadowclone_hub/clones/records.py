"""The rows of `clones.db`."""

import secrets
import string
import uuid
from datetime import datetime
from enum import StrEnum

import attrs

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.clones.jobs import Job, TakeTurns
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.forge import Topic
from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.ci import CiLook
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.merges import MergeAttempt
from shadowclone_hub.model.results import (
    UNFINISHED,
    Base,
    Changes,
    Check,
    CloneWarning,
    QuestionKind,
    State,
    Step,
    Usage,
)
from shadowclone_hub.model.runs import LastRun
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces import Layout, Ledger

# The caller of the messages that following passes on.
PULL_REQUEST = "its pull request"
# The message that begins a turn for which nobody has given words.
GO_ON = "Go on with the task."
# Stands in for a base until a source has given its own.
NO_BASE = Base(ref="", commit="")


def random_id(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))


class Hold(StrEnum):
    """Why an unfinished clone has no runner, and needs none yet."""

    PARKED = "parked"
    SOURCE = "source"


@attrs.frozen(kw_only=True)
class Source:
    """The clone or desk session that `from` named."""

    id: str
    origin: Origin | None = None  # if it is on another node
    done_at: datetime | None = None  # when it was done, if it is here and was waited for
    taken: bool = False  # its work and its conversation are here


@attrs.frozen(kw_only=True)
class PendingSettings:
    """What a `send` changes from the next turn on. Messages wait for that turn."""

    kind: Kind | None = None
    agent: str | None = None
    model: str | None = None
    effort: Effort | None = None
    base: Base | None = None

    def __bool__(self) -> bool:
        return self != PendingSettings()

    def then(self, later: "PendingSettings") -> "PendingSettings":
        """Return these settings with `later` on top. Another agent drops the earlier model."""
        earlier_model = None if later.agent else self.model
        return PendingSettings(
            kind=later.kind or self.kind,
            agent=later.agent or self.agent,
            model=later.model or earlier_model,
            effort=later.effort or self.effort,
            base=later.base or self.base,
        )


@attrs.frozen(kw_only=True)
class Following:
    """A published clone's watch on its pull request."""

    until: datetime
    looked_at: datetime
    rounds: int = 0
    ci_rounds: int = 0
    publish_due: bool = False  # once it is done with what it was told


@attrs.define(kw_only=True)
class Request:
    """What was asked. `start` writes it, and a `send` changes it through `pending_settings`."""

    # As they were registered when it last began to work.
    repository: Repository
    agent: Agent
    model: str | None = None
    effort: Effort | None = None
    kind: Kind = Kind.CHANGE
    title: str
    task: str
    source: Source | None = None
    topic: Topic | None = None
    from_fork: bool = False  # it holds a stranger's commits, so it runs only in the sandbox
    race: str | None = None
    schedule: str | None = None  # that started it
    pending_settings: PendingSettings = PendingSettings()
    created_at: datetime

    @property
    def awaits_source(self) -> bool:
        """Whether it starts `from` something whose work is not here yet."""
        return self.source is not None and not self.source.taken


@attrs.frozen(kw_only=True)
class Life:
    """Where it is in its life cycle. Only the state table changes this."""

    updated_at: datetime  # of the last change of state, or new question
    state: State = State.QUEUED
    reason: str | None = None
    hold: Hold | None = None
    job: Job = attrs.Factory(TakeTurns)  # what its runner does, or its next one will
    ending: State | None = None  # tells its runner to save it and leave it so
    wake: bool = False  # a message came that no live runner has noticed yet
    began: bool = True  # the runner that was last started got as far as reading this record
    resume_at: datetime | None = None
    resumes: int = 0  # since the last `done` or `send`
    turn_failed: bool = False  # its last turn that could write failed, and not by the check
    answer_failed: bool = False  # its last turn could only read, and failed in that way
    following: Following | None = None
    archived: bool = False


@attrs.define(kw_only=True)
class Work:
    """Its workspace and its branch. Whoever holds the clone's lock writes this."""

    base: Base
    layout: Layout | None = None  # set while a whole workspace exists
    set_up: bool = False  # the workspace has had its setup, and what is in it counts as work
    ledger: Ledger = attrs.Factory(Ledger)
    checkpoint: str | None = None  # set until the workspace is back at that checkpoint
    unsaved: str | None = None  # names what only the workspace holds
    warnings: tuple[CloneWarning, ...] = ()  # since its last run began
    lasting: tuple[CloneWarning, ...] = ()  # warnings that hold until their cause is gone
    retouched_tests: tuple[str, ...] = ()  # paths that were edited after the check had failed
    # Values that would be secrets, but its base holds them. None until that was looked up.
    not_secret: tuple[str, ...] | None = None
    private_files: dict[str, str] = attrs.Factory(dict)  # included files' paths, by their hashes
    last_run: LastRun | None = None
    last_run_on: str | None = None  # the commit

    # How the saved work stands. Any reader brings these up to date.
    changes: Changes | None = None
    behind: int | None = None
    mergeable: bool = False  # its base is a branch, and it changes files that `merge` may take
    merged: bool = False
    merged_at: datetime | None = None  # when it was first found so. `Store.editing` sets this.
    rank: int | None = None

    @property
    def is_empty(self) -> bool:
        """Whether its saved work is known to change no file."""
        return self.changes is not None and self.changes.files == 0

    def set_lasting(self, code: Warn, text: str | None) -> None:
        """Make `text` the one lasting warning with this code. None takes that warning away."""
        warnings = {warning.code: warning for warning in self.lasting}
        if text is None:
            warnings.pop(code, None)
        else:
            warnings[code] = CloneWarning(code, text)
        self.lasting = tuple(warnings.values())

    def has_lasting(self, *codes: Warn) -> bool:
        return any(warning.code in codes for warning in self.lasting)

    def forget_workspace(self) -> None:
        """Note that there is no workspace, so that a half-removed folder is never taken for one."""
        self.layout = None
        self.set_up = False
        self.checkpoint = None
        self.unsaved = None


@attrs.define(kw_only=True)
class Conversation:
    """Its talk with its agent, across all its turns. Its runner writes this."""

    session: str | None = None  # the agent's own id for it
    inherited: str | None = None  # the recap of its source
    recap_due: bool = False  # the agent has lost its conversation, and not yet heard a recap
    always: tuple[str, ...] = ()  # fingerprints of what the owner allowed for good
    once: tuple[str, ...] = ()  # and of what they allowed while it was parked
    activity: str | None = None
    progress: tuple[Step, ...] = ()
    usage: Usage | None = None
    meter: Usage = attrs.Factory(Usage)  # the agent's own totals, which restart after a kill


@attrs.frozen(kw_only=True)
class OriginBranch:
    """A clone's one branch on origin, which it keeps until that is merged."""

    name: str
    first_turn: int = 1  # the turns before it went to an earlier branch
    last_turn: int = 0  # at the last push
    last_dropped: tuple[str, ...] = ()  # the newest of its ledger's `dropped` by then, if any
    conflicting: str | None = None  # a commit there that the agent is to merge in its next turn
    description_due: bool = False  # GitHub has the last push, but no pull request tells of it


@attrs.frozen(kw_only=True)
class PublishPlan:
    """The wish, made with its `start`, that a clone be published once it is done."""

    tried_for: datetime | None = None  # when it had become done, at the last try
    obstacle: str | None = None  # which that try met
    failures: int = 0
    retry_at: datetime | None = None


@attrs.define(kw_only=True)
class Publication:
    """What is on origin. `publish`, `merge` and following write this."""

    origin_branch: OriginBranch | None = None
    pull_request: str | None = None
    published: str | None = None  # the commit that was last pushed
    news_seen: tuple[str, ...] = ()  # what following has passed on
    merged_head: str | None = None  # its pull request is merged, with the work up to this commit
    ci: CiLook | None = None
    taken_in: tuple[str, ...] = ()  # the commits that others have pushed to its branch there
    merge: MergeAttempt | None = None  # the last
    plan: PublishPlan | None = None


@attrs.frozen(kw_only=True)
class Clone:
    """One row. A change to a part is stored only inside `Store.editing`."""

    id: str = attrs.Factory(lambda: random_id(8))
    request: Request
    life: Life
    work: Work
    conversation: Conversation = attrs.Factory(Conversation)
    publication: Publication = attrs.Factory(Publication)

    @property
    def repository(self) -> Repository:
        return self.request.repository

    @property
    def agent(self) -> Agent:
        return self.request.agent

    @property
    def kind(self) -> Kind:
        return self.request.kind

    @property
    def state(self) -> State:
        return self.life.state

    def note_run(self, run: LastRun) -> None:
        """Record a `run` on its present commit. The clone must be being edited."""
        self.work.last_run = run
        self.work.last_run_on = self.tip

    @property
    def why_busy(self) -> str:
        """What to tell a caller who needs it to have ended. One that waits never does by itself."""
        step = "`answer` it" if self.state == State.WAITING else "Let it end"
        return f"The clone is {self.state}. {step}, or `stop` it."

    @property
    def has_ended(self) -> bool:
        return self.life.state not in UNFINISHED

    @property
    def confined(self) -> bool:
        return self.repository.mode == Mode.SANDBOXED

    @property
    def branch(self) -> str | None:
        return self.work.ledger.branch

    @property
    def tip(self) -> str:
        """The commit that a new workspace would get."""
        return self.work.ledger.saved or self.work.base.commit


@attrs.frozen
class Exchange:
    """A question, a permission or a plan, with the owner's answer."""

    kind: QuestionKind
    text: str
    answer: str
    caller: str
    note: str | None = None
    id: str | None = None  # of the question


@attrs.frozen(kw_only=True)
class Bookmark:
    """How a clone was at the start or the end of a turn, so that an undo can go back there."""

    state: State  # `waiting` if the agent had not ended its turn
    turn_failed: bool
    kind: Kind
    agent: str
    model: str | None
    effort: Effort | None
    base: Base
    lasting: tuple[CloneWarning, ...]
    retouched_tests: tuple[str, ...]
    rewrites: int  # as its ledger counted them
    first_turn: int  # of the work that was not merged yet
    session: str | None
    recap_due: bool
    mark: str | None = None  # where the conversation ended, in its agent's own terms


@attrs.define(kw_only=True)
class TurnRecord:
    """All that followed from one request of the owner's, with the retries after a failed check.

    Who asked what is in the messages that have its number.
    """

    clone_id: str
    number: int  # from 1
    agent: str
    began_at: datetime | None = None  # unknown for those of earlier releases
    ended_at: datetime | None = None
    start_commit: str | None = None
    end_commit: str | None = None
    exchanges: tuple[Exchange, ...] = ()
    approved_plan: str | None = None
    last_check: Check | None = None
    check_command: str | None = None  # that gave `last_check`
    end_check: Check | None = None  # of `end_commit`, once `last_check` is of a later commit
    report: str | None = None
    finished_report: str | None = None  # as the agent last finished. A retry's words go below it.
    usage: Usage | None = None
    follows: int | None = None  # unknown for those of earlier releases
    undone: bool = False
    at_start: Bookmark | None = None
    at_end: Bookmark | None = None

    @property
    def earlier(self) -> int:
        """The turn that it went on from, or 0. Those between the two were undone."""
        return self.number - 1 if self.follows is None else self.follows

    findings: tuple[Finding, ...] | None = None  # of a review, if it gave any that can be read


class Delivery(StrEnum):
    """How far a message has got."""

    PENDING = "pending"
    HANDED = "handed"  # written to an agent, which has not confirmed it
    DELIVERED = "delivered"


@attrs.frozen(kw_only=True)
class StoredMessage:
    """A message for the agent. The task, and what the node itself says, have no caller."""

    id: str = attrs.Factory(lambda: str(uuid.uuid4()))
    clone_id: str
    text: str
    images: tuple[str, ...] = ()  # paths below the clone's attachments
    caller: str | None = None
    delivery: Delivery = Delivery.PENDING
    turn: int | None = None  # in which it was handed to the agent


@attrs.frozen(kw_only=True)
class OpenQuestion:
    """Kept until the agent has its answer."""

    id: str = attrs.Factory(lambda: "q" + random_id(6))
    clone_id: str
    kind: QuestionKind
    text: str
    options: tuple[str, ...] = ()
    multiple: bool = False  # several options may be chosen
    fingerprint: str | None = None  # of a permission
    host: str | None = None  # that a permission is for
    command: str | None = None  # that a permission is for, if it means the same in any clone
    by_proxy: bool = False  # the proxy asks, which keeps a name from private addresses
    after_turn: bool = False  # the agent has finished its turn without the answer
    answer: str | None = None
    note: str | None = None
    caller: str | None = None

    @property
    def answer_in_full(self) -> str:
        return f"{self.answer}\nThe owner adds: {self.note}" if self.note else str(self.answer)
