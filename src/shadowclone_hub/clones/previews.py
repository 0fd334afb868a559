"""The record of each clone's latest preview, in `clones.db`."""

from datetime import datetime

import attrs

from shadowclone_hub.base.database import Database
from shadowclone_hub.clones.records import Clone, random_id
from shadowclone_hub.model.previews import LIVE, PreviewState, PreviewStatus

_IS_LIVE = f"state IN ({', '.join(repr(state.value) for state in LIVE)})"


@attrs.frozen(kw_only=True)
class PreviewRecord:
    """One start of a repository's preview command for one clone."""

    clone_id: str
    id: str = attrs.Factory(lambda: random_id(8))
    supervisor: str  # names the run of `serve` or `link` that it ends with
    asked_at: datetime
    state: PreviewState
    # As they were when it was asked for, so that a permission holds for no others.
    command: str
    services: tuple[str, ...]
    confined: bool
    reason: str | None = None
    port: int = 0
    output: str = ""

    @property
    def is_live(self) -> bool:
        """Whether it runs, or will."""
        return self.state in LIVE

    @property
    def status(self) -> PreviewStatus:
        """What results say of it."""
        return PreviewStatus(
            id=self.id, state=self.state, reason=self.reason, port=self.port, output=self.output
        )

    @property
    def commands(self) -> tuple[str, ...]:
        """All that it runs, in order."""
        return (*self.services, self.command)


@attrs.frozen
class Previews:
    """The table of previews. One that has ended never changes again."""

    db: Database

    def of(self, clone_id: str) -> PreviewRecord | None:
        """Return a clone's latest preview, if it has had one."""
        return self.db.one(PreviewRecord, "SELECT * FROM previews WHERE clone_id = ?", clone_id)

    def is_live(self, clone_id: str) -> bool:
        """Say whether a clone has a preview that runs, or will."""
        sql = f"SELECT 1 FROM previews WHERE clone_id = ? AND {_IS_LIVE}"
        return bool(self.db.value(sql, clone_id))

    def live(self) -> list[PreviewRecord]:
        """List those that run, or will."""
        return self.db.all(PreviewRecord, f"SELECT * FROM previews WHERE {_IS_LIVE}")

    def add(self, record: PreviewRecord) -> None:
        """Store a new preview in place of its clone's earlier one."""
        with self.db.transaction():
            self.db.insert("previews", record, replace=True)
            self._note_change(record.clone_id)

    def set_state(self, id: str, state: PreviewState, reason: str | None = None) -> None:
        """Move a live preview to another state."""
        sql = f"UPDATE previews SET state = ?, reason = ? WHERE id = ? AND {_IS_LIVE}"
        with self.db.transaction():
            for (clone_id,) in self.db.rows(f"{sql} RETURNING clone_id", state, reason, id):
                self._note_change(clone_id)

    def explain_running(self, id: str, reason: str) -> None:
        """Give a running preview a reason, and leave one in any other state as it is."""
        with self.db.transaction():
            if self.db.value("SELECT state FROM previews WHERE id = ?", id) == PreviewState.RUNNING:
                self.set_state(id, PreviewState.RUNNING, reason)

    def set_port(self, id: str, port: int) -> None:
        """Store the port that a preview's command is given."""
        self.db.run(f"UPDATE previews SET port = ? WHERE id = ? AND {_IS_LIVE}", port, id)

    def set_output(self, id: str, output: str) -> None:
        """Store the end of what a live preview has written."""
        self.db.run(f"UPDATE previews SET output = ? WHERE id = ? AND {_IS_LIVE}", output, id)

    def end_of_clone(self, clone_id: str, reason: str) -> None:
        """End a clone's preview, if it has a live one."""
        if record := self.of(clone_id):
            self.set_state(record.id, PreviewState.ENDED, reason)

    def _note_change(self, clone_id: str) -> None:
        """Have the clone's summary made again."""
        self.db.run("UPDATE clones SET revision = revision + 1 WHERE id = ?", clone_id)


def why_no_preview(clone: Clone) -> str | None:
    """Say what of the clone itself rules out a preview, if anything does."""
    if clone.life.archived:
        return "The clone is archived. `send` brings it back."
    if not (clone.work.set_up or clone.kind.traits.writes):
        return f"A {clone.kind} has had no setup. `send` with `kind` change gives it one."
    if clone.has_ended and clone.request.awaits_source:
        return "Its source's work never arrived, so it has no files."
    if clone.has_ended and clone.work.merged and not clone.work.set_up:
        return "Its work is merged, and its workspace is gone. Preview a new clone."
    return None
