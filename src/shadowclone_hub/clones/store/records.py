"""The rows of `clones.db`."""

import secrets
import string
import uuid
from datetime import datetime
from enum import StrEnum

import attrs

from shadowclone_hub.clones.store.registry import Agent, Mode, Repository
from shadowclone_hub.tools.results import Base, Check, QuestionKind, State, Usage


def random_id(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))


@attrs.frozen
class Workspace:
    """What was put into a workspace besides the commit."""

    included: tuple[str, ...] = ()
    submodules: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Clone:
    id: str = attrs.Factory(lambda: random_id(8))
    # As they were registered when it last began to work.
    repository: Repository
    agent: Agent
    model: str | None = None
    title: str
    task: str
    base: Base
    created_at: datetime
    updated_at: datetime  # of the last change of state, or new question

    state: State = State.QUEUED
    reason: str | None = None
    ending: State | None = None  # tells its runner to save and end it so
    wake: bool = False  # a message came that no live runner has noticed yet
    rescues: int = 0  # runners started in a row only to save it

    activity: str | None = None
    report: str | None = None
    usage: Usage | None = None
    meter: Usage = attrs.Factory(Usage)  # the agent's own totals, which restart after a kill
    last_check: Check | None = None
    conversation: str | None = None  # the agent's own id for it
    always: tuple[str, ...] = ()  # digests of what the owner allowed for good

    workspace: Workspace | None = None  # set while a whole one exists
    set_up: bool = False
    branch: str | None = None
    saved: str | None = None  # the commit that `branch` was last set to
    offered: tuple[str, ...] = ()  # commits that a runner may have set it to before dying
    new_files: int = 0  # added by automatic commits so far
    unsaved: str | None = None  # names what only the workspace holds
    pull_request: str | None = None
    revision: int = 0

    @property
    def included(self) -> tuple[str, ...]:
        return self.workspace.included if self.workspace else ()

    @property
    def submodules(self) -> tuple[str, ...]:
        return self.workspace.submodules if self.workspace else ()

    @property
    def confined(self) -> bool:
        return self.repository.mode == Mode.SANDBOXED


class Delivery(StrEnum):
    PENDING = "pending"
    HANDED = "handed"  # written to an agent, which has not confirmed it
    DELIVERED = "delivered"


@attrs.frozen(kw_only=True)
class Letter:
    """A message for the agent. The task and a check's failure have no caller."""

    id: str = attrs.Factory(lambda: str(uuid.uuid4()))
    clone_id: str
    text: str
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
    answer: str | None = None
    caller: str | None = None
