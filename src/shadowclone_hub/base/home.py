"""Where everything lives on disk."""

import os
import tempfile
from pathlib import Path
from typing import Self

import attrs

HOME_VARIABLE = "SHADOWCLONE_HUB_HOME"
DEFAULT_HOME = "~/.shadowclone-hub"


def _absolute(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()


@attrs.frozen
class Home:
    root: Path = attrs.field(converter=_absolute)

    @classmethod
    def from_environment(cls) -> Self:
        return cls(os.environ.get(HOME_VARIABLE) or DEFAULT_HOME)

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("state", "state/locks", "state/logs", "work", "agents"):
            (self.root / name).mkdir(mode=0o700, exist_ok=True)
        # A restored backup may have lost the mode.
        self.state.chmod(0o700)

    @property
    def state(self) -> Path:
        return self.root / "state"

    @property
    def hub_database(self) -> Path:
        return self.state / "hub.db"

    @property
    def clones_database(self) -> Path:
        return self.state / "clones.db"

    @property
    def link_file(self) -> Path:
        return self.state / "link.json"

    @property
    def notify_file(self) -> Path:
        return self.state / "notify.json"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def serve_lock(self) -> Path:
        return self.lock_file("serve")

    @property
    def listening_lock(self) -> Path:
        """Held while the hub answers on its saved port."""
        return self.lock_file("listening")

    @property
    def link_lock(self) -> Path:
        return self.lock_file("link")

    def lock_file(self, name: str) -> Path:
        return self.state / "locks" / f"{name}.lock"

    def workspace(self, clone_id: str) -> Path:
        return self.root / "work" / clone_id

    def agent_folder(self, clone_id: str) -> Path:
        return self.root / "agents" / clone_id


def private(path: str | Path, flags: int) -> int:
    """An `opener` for files that only the owner may read."""
    return os.open(path, flags | os.O_CLOEXEC, 0o600)


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, as 0600. A link in its place is replaced, not followed."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
