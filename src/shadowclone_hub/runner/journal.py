"""Where a runner writes what happens. All of it is masked and bounded on the way in."""

import traceback
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import NoReturn

import attrs
import trio

from shadowclone_hub.base.causes import explain_os_error
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.budget import note_cost
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.log import Log
from shadowclone_hub.clones.records import Clone, TurnRecord
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import MOST_WARNINGS, CloneWarning, Step, Usage
from shadowclone_hub.model.sizes import CUT
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.spending import Spending, total

TEXT_LENGTH = 32_000
# Masked along with what is kept, so that a cut cannot leave the start of a secret.
_MARGIN = 20_000
# However fast an agent talks, other programs get their turn at the database.
_PAUSE_SECONDS = 0.2
_WARNING_LENGTH = 600
_MOST_WARNINGS = MOST_WARNINGS - 1  # a summary adds one, for what is unsaved


@attrs.define
class _Unwritten:
    """What changes many times a second, and so is stored in batches."""

    activity: str | None = None
    report: str | None = None
    progress: tuple[Step, ...] | None = None
    spending: Spending | None = None


class Journal:
    """One clone's record and log, as its runner writes them."""

    def __init__(self, context: NodeContext, id: str, log: Log) -> None:
        self.context = context
        self.id = id
        self.log = log
        # The clone whose owner is asked for permissions. A throwaway has another's, or none.
        self.asks_in: Journal | None = self
        self.is_owners_trial = False  # the owner is trying the repository, on a commit of theirs
        self._unwritten = _Unwritten()
        self._news = trio.Event()
        self.mask = context.masker(self.clone)

    @property
    def store(self) -> Store:
        return self.context.store

    @property
    def clone(self) -> Clone:
        """Its record as it is now. Each use reads it again."""
        return self.store.clone(self.id)

    def editing(self) -> AbstractContextManager[Clone]:
        return self.store.editing(self.id)

    def editing_turn(self) -> AbstractContextManager[TurnRecord]:
        return self.store.turns.editing(self.clone)

    # Secrets

    def hide(self, variables: Mapping[str, str], values: Iterable[str] = ()) -> None:
        """Mask these secrets from now on, along with any that were learned meanwhile."""
        self.context.remember_secrets(self.id, variables, values)
        self.mask = self.context.masker(self.clone)

    def clean(self, text: str, length: int = TEXT_LENGTH) -> str:
        """Return a text with its secrets masked, and cut to `length`."""
        masked = self.mask(text[: length + _MARGIN])
        return masked if len(text) <= length else masked[:length] + CUT

    # Written at once

    def note(self, label: str, text: str, length: int = TEXT_LENGTH) -> None:
        """Add an entry to the clone's log."""
        if text.strip():
            self.log.write(label, self.clean(text, length))

    def warn(self, code: Warn, text: str) -> None:
        """Tell the owner, in the clone's `warnings` and `reason`. The log has even the excess."""
        self.note("node", text)
        warning = CloneWarning(code, one_line(self.clean(text, 1000), _WARNING_LENGTH))
        earlier = self.clone.work.warnings
        if warning not in earlier and len(earlier) < _MOST_WARNINGS:
            with self.editing() as clone:
                clone.work.warnings += (warning,)

    # Written at the next flush

    def doing(self, label: str, text: str) -> None:
        """Log a step, and show it as the clone's activity."""
        self.note(label, text)
        self.show_activity(one_line(self.clean(text, 1000)))

    def show_activity(self, activity: str) -> None:
        self._unwritten.activity = activity
        self._news.set()

    def show_progress(self, steps: Iterable[Step]) -> None:
        self._unwritten.progress = tuple(steps)
        self._news.set()

    def report(self, text: str) -> None:
        """Make a text the report of the present turn."""
        self._unwritten.report = self.clean(text)
        self._news.set()

    def keep_report(self) -> None:
        """Have all later words of this turn, such as a retry's, go below its report so far."""
        self.flush()
        with self.editing_turn() as turn:
            if len(turn.report or "") <= TEXT_LENGTH + len(CUT):
                turn.finished_report = turn.report

    def spend(self, reading: Usage, *, running_total: bool) -> None:
        """Count what the agent says that it has used."""
        spending = self._unwritten.spending or Spending(meter=self.clone.conversation.meter)
        self._unwritten.spending = spending.after(reading, running_total=running_total)
        self._news.set()

    def flush(self) -> None:
        """Store all that was waiting."""
        news = self._unwritten
        if news == _Unwritten():
            return
        with self.editing() as clone:
            conversation = clone.conversation
            conversation.activity = news.activity or conversation.activity
            if news.progress is not None:
                conversation.progress = news.progress
            if news.spending:
                conversation.meter = news.spending.meter
                conversation.usage = total(conversation.usage, news.spending.added)
                if cost := news.spending.added.cost_usd:
                    note_cost(self.store, cost)
            if news.spending or news.report is not None:
                self._add_to_turn(clone, news)
        self._unwritten = _Unwritten()

    async def keep_flushing(self) -> NoReturn:
        """Flush whenever there is news, at most five times a second."""
        while True:
            await self._news.wait()
            self._news = trio.Event()
            self.flush()
            await trio.sleep(_PAUSE_SECONDS)

    def _add_to_turn(self, clone: Clone, news: _Unwritten) -> None:
        with self.store.turns.editing(clone) as turn:
            if news.report is not None:
                turn.report = _below(turn.finished_report, news.report)
            if news.spending:
                turn.usage = total(turn.usage, news.spending.added)


def _below(report: str | None, words: str) -> str:
    if not report:
        return words
    return report if words in report.split("\n\n") or words == report else f"{report}\n\n{words}"


def explain(error: BaseException) -> str:
    """Put any failure into a sentence for the owner. A fault of ours also leaves its traceback."""
    if isinstance(error, OwnerError):
        return str(error)
    if isinstance(error, OSError):
        return explain_os_error(error)
    traceback.print_exception(error)
    return f"The runner hit a fault ({type(error).__name__}); state/logs/runners.log has it."
