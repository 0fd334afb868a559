"""The rows of `clones.db`."""

import secrets
import string
import uuid
from datetime import datetime
from enum import StrEnum

import attrs

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.forge import Topic
from shadowclone_hub.model.bundles import Origin
from shadowclone_hub.model.calls import Effort
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import (
    Base,
    Changes,
    Check,
    CloneWarning,
    QuestionKind,
    State,
    Step,
    Usage,
)
from shadowclone_hub.workspaces import Layout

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

    def then(self, later: "PendingSettings") -> "PendingSettings":
        given = attrs.asdict(later, recurse=False, filter=lambda _, value: value is not None)
        earlier = attrs.evolve(self, model=None) if later.agent else self
        return attrs.evolve(earlier, **given)


@attrs.frozen(kw_only=True)
class Following:
    """A published clone's watch on its pull request."""

    until: datetime
    looked_at: datetime
    rounds: int = 0
    ci_rounds: int = 0
    publish_due: bool = False  # once it is done with what it was told


@attrs.frozen(kw_only=True)
class Clone:
    id: str = attrs.Factory(lambda: random_id(8))
    # As they were registered when it last began to work.
    repository: Repository
    agent: Agent
    model: str | None = None
    effort: Effort | None = None
    kind: Kind = Kind.CHANGE
    title: str
    task: str
    base: Base
    source: Source | None = None
    topic: Topic | None = None
    from_fork: bool = False  # it holds a stranger's commits, so it runs only in the sandbox
    race: str | None = None
    created_at: datetime

    # Only `states.step` changes these.
    updated_at: datetime  # of the last change of state, or new question
    state: State = State.QUEUED
    reason: str | None = None
    hold: Hold | None = None
    ending: State | None = None  # tells its runner to save it and leave it so
    wake: bool = False  # a message came that no live runner has noticed yet
    began: bool = True  # the runner that was last started got as far as reading this record
    rescues: int = 0  # runners that began in a row only to save it
    resume_at: datetime | None = None
    resumes: int = 0  # since the last `done` or `send`
    following: Following | None = None
    archived: bool = False

    pending_settings: PendingSettings | None = None
    activity: str | None = None
    warnings: tuple[CloneWarning, ...] = ()  # since its last run began
    progress: tuple[Step, ...] = ()
    report: str | None = None
    reports: tuple[str, ...] = ()  # of its latest turns, for a recap
    usage: Usage | None = None
    meter: Usage = attrs.Factory(Usage)  # the agent's own totals, which restart after a kill
    last_check: Check | None = None
    conversation: str | None = None  # the agent's own id for it
    inherited: str | None = None  # the recap of its source
    recap_due: bool = False  # the agent has lost its conversation, and not yet heard a recap
    always: tuple[str, ...] = ()  # fingerprints of what the owner allowed for good
    once: tuple[str, ...] = ()  # and of what they allowed while it was parked

    workspace: Layout | None = None  # set while a whole one exists
    set_up: bool = False  # the workspace has had its setup, and what is in it counts as work
    branch: str | None = None
    saved: str | None = None  # the commit that `branch` was last set to
    offered: tuple[str, ...] = ()  # commits that a runner may have set it to before dying
    new_files: int = 0  # added by automatic commits so far
    new_bytes: int = 0
    own: tuple[str, ...] | None = None  # its newest commits, told apart from merged-in ones
    left_behind: dict[str, str] = attrs.Factory(dict)  # as in `Ledger`, and so are the next two
    dropped: tuple[str, ...] = ()
    rewritten: bool = False
    # Values that would be secrets, but its base holds them. None until that was looked up.
    not_secret: tuple[str, ...] | None = None
    private_files: dict[str, str] = attrs.Factory(dict)  # included files' paths, by their hashes
    unsaved: str | None = None  # names what only the workspace holds
    checkpoint: str | None = None  # set while what a check did is not undone
    turn_start: str | None = None
    changes: Changes | None = None
    behind: int | None = None
    merged: bool = False
    rank: int | None = None
    pull_request: str | None = None
    published: str | None = None  # the commit that was last pushed
    news_seen: tuple[str, ...] = ()  # what following has passed on
    merged_head: str | None = None  # of its pull request, once that is merged
    revision: int = 0

    @property
    def confined(self) -> bool:
        return self.repository.mode == Mode.SANDBOXED

    @property
    def tip(self) -> str:
        """The commit that a new workspace would get."""
        return self.saved or self.base.commit


class Delivery(StrEnum):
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


@attrs.frozen(kw_only=True)
class OpenQuestion:
    """Kept until the agent has its answer."""

    id: str = attrs.Factory(lambda: "q" + random_id(6))
    clone_id: str
    kind: QuestionKind
    text: str
    options: tuple[str, ...] = ()
    fingerprint: str | None = None  # of a permission
    answer: str | None = None
    caller: str | None = None
