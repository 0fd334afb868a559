"""Where a runner writes what happens. All of it is masked and bounded on the way in."""

import attrs

from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.store.clones import Store
from shadowclone_hub.clones.store.log import Log
from shadowclone_hub.tools.masking import Masker
from shadowclone_hub.tools.results import Usage
from shadowclone_hub.tools.sizes import CUT

TEXT_LENGTH = 32_000
# Masked along with what is kept, so that a cut cannot leave the start of a secret.
_MARGIN = 20_000


@attrs.frozen
class Journal:
    store: Store
    id: str
    log: Log
    mask: Masker

    def clean(self, text: str, length: int = TEXT_LENGTH) -> str:
        masked = self.mask(text[: length + _MARGIN])
        return masked if len(text) <= length else masked[:length] + CUT

    def note(self, label: str, text: str, length: int = TEXT_LENGTH) -> None:
        if text.strip():
            self.log.write(label, self.clean(text, length))

    def doing(self, label: str, text: str) -> None:
        self.note(label, text)
        self.store.update(self.id, activity=one_line(self.clean(text, 1000)))

    def report(self, text: str) -> None:
        self.note("agent", text)
        self.store.update(self.id, report=self.clean(text))

    def spend(self, reading: Usage, *, running_total: bool) -> None:
        clone = self.store.clone(self.id)
        totals, meter = attrs.asdict(clone.usage or Usage()), attrs.asdict(clone.meter)
        for name, value in attrs.asdict(reading).items():
            if value:
                counted = meter[name] if running_total and (meter[name] or 0) <= value else 0
                totals[name] = round((totals[name] or 0) + value - (counted or 0), 9)
                meter[name] = value
        self.store.update(self.id, usage=Usage(**totals), meter=Usage(**meter))
