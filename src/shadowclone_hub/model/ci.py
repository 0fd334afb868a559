"""How CI stands for a clone that has a pull request."""

from datetime import datetime

import attrs

from shadowclone_hub.model import bounded


@attrs.frozen(kw_only=True)
class Ci:
    """The state of CI on one commit, and the names of the checks that fail."""

    state: str = bounded.word()  # passed, failed, pending, none or unknown
    failing: tuple[str, ...] = bounded.names(total=600, each=100)

    @property
    def in_words(self) -> str:
        """Its state, followed by the checks that fail."""
        return f"{self.state} ({', '.join(self.failing)})" if self.failing else self.state


@attrs.frozen(kw_only=True)
class CiLook:
    """What GitHub last said of a commit's CI, and when it was last asked."""

    commit: str
    at: datetime
    ci: Ci
    blocked: str | None = None  # what only the owner can mend
