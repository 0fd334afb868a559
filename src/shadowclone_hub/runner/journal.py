"""Where a runner writes what happens. All of it is masked and bounded on the way in."""

import traceback
from collections.abc import Iterable, Mapping
from typing import NoReturn

import attrs
import trio

from shadowclone_hub.base.causes import explain_os_error
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.log import Log
from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import MOST_WARNINGS, CloneWarning, Usage
from shadowclone_hub.model.sizes import CUT
from shadowclone_hub.model.warnings import Warn

TEXT_LENGTH = 32_000
# Masked along with what is kept, so that a cut cannot leave the start of a secret.
_MARGIN = 20_000
# However fast an agent talks, other programs get their turn at the database.
_PAUSE_SECONDS = 0.2
_WARNING_LENGTH = 600
_MOST_WARNINGS = MOST_WARNINGS - 1  # a summary adds one, for what is unsaved


class Journal:
    def __init__(self, context: NodeContext, id: str, log: Log) -> None:
        self.context = context
        self.id = id
        self.log = log
        self._unwritten: dict[str, object] = {}
        self._news = trio.Event()
        self.mask = context.masker(self.clone)

    @property
    def store(self) -> Store:
        return self.context.store

    @property
    def clone(self) -> Clone:
        """Its record now, with the facts that are still on their way there."""
        return attrs.evolve(self.store.clone(self.id), **self._unwritten)  # type: ignore[arg-type]

    def record(self, **fields: object) -> None:
        """Store these facts at once, and any that were waiting."""
        if fields := self._unwritten | fields:
            self.store.update(self.id, **fields)
            self._unwritten = {}

    def record_soon(self, **fields: object) -> None:
        self._unwritten |= fields
        self._news.set()

    async def keep_recording(self) -> NoReturn:
        while True:
            await self._news.wait()
            self._news = trio.Event()
            self.record()
            await trio.sleep(_PAUSE_SECONDS)

    def hide(self, variables: Mapping[str, str], values: Iterable[str] = ()) -> None:
        self.context.remember_secrets(self.id, variables, values)
        self.mask = self.context.masker(self.clone)

    def clean(self, text: str, length: int = TEXT_LENGTH) -> str:
        masked = self.mask(text[: length + _MARGIN])
        return masked if len(text) <= length else masked[:length] + CUT

    def note(self, label: str, text: str, length: int = TEXT_LENGTH) -> None:
        if text.strip():
            self.log.write(label, self.clean(text, length))

    def doing(self, label: str, text: str) -> None:
        self.note(label, text)
        self.record_soon(activity=one_line(self.clean(text, 1000)))

    def report(self, text: str) -> None:
        self.note("agent", text)
        self.record_soon(report=self.clean(text))

    def warn(self, code: Warn, text: str) -> None:
        """Tell the owner, in the clone's `warnings` and `reason`. The log has even the excess."""
        self.note("node", text)
        warning = CloneWarning(code, one_line(self.clean(text, 1000), _WARNING_LENGTH))
        earlier = self.clone.warnings
        if warning not in earlier and len(earlier) < _MOST_WARNINGS:
            self.record_soon(warnings=(*earlier, warning))

    def spend(self, reading: Usage, *, running_total: bool) -> None:
        clone = self.clone
        totals, meter = attrs.asdict(clone.usage or Usage()), attrs.asdict(clone.meter)
        for name, value in attrs.asdict(reading).items():
            if value:
                counted = meter[name] if running_total and (meter[name] or 0) <= value else 0
                totals[name] = round((totals[name] or 0) + value - (counted or 0), 9)
                meter[name] = value
        self.record_soon(usage=Usage(**totals), meter=Usage(**meter))


def explain(error: BaseException) -> str:
    if isinstance(error, OwnerError):
        return str(error)
    if isinstance(error, OSError):
        return explain_os_error(error)
    traceback.print_exception(error)
    return f"The runner hit a fault ({type(error).__name__}); state/logs/runners.log has it."
