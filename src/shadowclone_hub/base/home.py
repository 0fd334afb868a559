"""Where everything lives on disk."""

import hashlib
import os
from pathlib import Path
from typing import Self

import attrs

from shadowclone_hub.base.files import replace_file

HOME_VARIABLE = "SHADOWCLONE_HUB_HOME"
DEFAULT_HOME = "~/.shadowclone-hub"
_FOLDERS = (
    *("state", "state/locks", "state/logs", "state/scratch", "state/secrets"),
    *("work", "objects", "sandboxes", "caches", "agents", "attachments"),
)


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
        for name in _FOLDERS:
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
    def environment_file(self) -> Path:
        return self.state / "node-environment.json"

    @property
    def scratch(self) -> Path:
        return self.state / "scratch"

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

    def clone_lock(self, clone_id: str) -> Path:
        """Held by a clone's runner for its whole life, and by whoever else works on its files."""
        return self.lock_file(f"clone-{clone_id}")

    def lock_file(self, name: str) -> Path:
        return self.state / "locks" / f"{name}.lock"

    def workspace(self, clone_id: str) -> Path:
        return self.root / "work" / clone_id

    def objects(self, clone_id: str) -> Path:
        """The commits that only this clone is given, and the notes on its workspace."""
        return self.root / "objects" / clone_id

    @property
    def store_users(self) -> Path:
        return self.root / "stores" / "users"

    def store(self, clone_id: str) -> Path:
        """A link to the git objects that the clones of its repository share."""
        return self.store_users / clone_id

    def sandbox_folder(self, clone_id: str) -> Path:
        return self.root / "sandboxes" / clone_id

    def repository_folder(self, repository: str) -> Path:
        """What the clones of the repository at this path have in common."""
        return self.root / "caches" / hashlib.sha256(os.fsencode(repository)).hexdigest()[:16]

    def attachments(self, clone_id: str) -> Path:
        return self.root / "attachments" / clone_id

    def arrival(self, clone_id: str) -> Path:
        """The conversation that a clone inherits, until its first turn."""
        return self.scratch / f"arrival-{clone_id}"

    def start_note(self, clone_id: str) -> Path:
        """Names the repository in which a `start` holds commits, until its clone is stored."""
        return self.scratch / f"start-{clone_id}"

    def secrets_file(self, clone_id: str) -> Path:
        return self.state / "secrets" / f"{clone_id}.json"

    def folders_of(self, clone_id: str) -> list[Path]:
        return [
            *(self.workspace(clone_id), self.objects(clone_id), self.sandbox_folder(clone_id)),
            *(self.agent_folder(clone_id), self.attachments(clone_id), self.arrival(clone_id)),
            self.logs / clone_id,
            self.store(clone_id),
        ]

    def agent_folder(self, clone_id: str) -> Path:
        return self.root / "agents" / clone_id


def private(path: str | Path, flags: int) -> int:
    """An `opener` for files that only the owner may read."""
    return os.open(path, flags | os.O_CLOEXEC, 0o600)


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step with this text, which only its owner can read."""
    replace_file(path, text.encode(errors="surrogateescape"), private=True)
