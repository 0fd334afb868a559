"""A clone's record, and the parts of it that its runner writes."""

from datetime import datetime

import attrs

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.clones.records.ids import random_id
from shadowclone_hub.clones.records.life import Life
from shadowclone_hub.clones.records.publication import Publication
from shadowclone_hub.clones.records.request import Request
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.results import (
    UNFINISHED,
    Base,
    Changes,
    CloneWarning,
    State,
    Step,
    Usage,
)
from shadowclone_hub.model.runs import LastRun
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces import Layout, Ledger

# Stands in for a base until a source has given its own.
NO_BASE = Base(ref="", commit="")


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
    has_secrets: bool = False  # its commands have had one in reach, and may have kept it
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
