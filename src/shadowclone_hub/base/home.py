"""Where everything lives on disk."""

import hashlib
import os
from pathlib import Path
from typing import Self

import attrs

from shadowclone_hub.base.files import replace_file
from shadowclone_hub.base.work_folder import make_work_folder

HOME_VARIABLE = "SHADOWCLONE_HUB_HOME"
DEFAULT_HOME = "~/.shadowclone-hub"
GIVEN_UP = ".given-up"  # ends the name of a folder that only waits to be removed
_FOLDERS = (
    "state",
    "state/kept",
    "state/locks",
    "state/logs",
    "state/scratch",
    "state/secrets",
    "objects",
    "sandboxes",
    "caches",
    "agents",
    "attachments",
)


def _absolute(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()


@attrs.frozen
class Home:
    """The folder in which a hub or a node keeps everything, and the paths inside it."""

    root: Path = attrs.field(converter=_absolute)

    @classmethod
    def from_environment(cls) -> Self:
        """Return the home that SHADOWCLONE_HUB_HOME names, or else the default one."""
        return cls(os.environ.get(HOME_VARIABLE) or DEFAULT_HOME)

    def create(self) -> None:
        """Make the home's folders, which only the owner may enter. Safe to repeat."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in _FOLDERS:
            (self.root / name).mkdir(mode=0o700, exist_ok=True)
        make_work_folder(self.work_entry)
        # A restored backup may have lost the mode.
        self.state.chmod(0o700)

    @property
    def state(self) -> Path:
        """The folder of the databases, logs and secrets, which a backup holds."""
        return self.root / "state"

    @property
    def hub_database(self) -> Path:
        """Sign-in, settings and what the hub knows of its nodes."""
        return self.state / "hub.db"

    @property
    def clones_database(self) -> Path:
        """This machine's clones, repositories and agents."""
        return self.state / "clones.db"

    @property
    def link_file(self) -> Path:
        """A joined node's hub and token. A hub has none."""
        return self.state / "link.json"

    @property
    def notify_file(self) -> Path:
        """Where pushes go. It exists only while they are on."""
        return self.state / "notify.json"

    @property
    def applied_file(self) -> Path:
        """What `link --config` has set. It exists only on a home that is run that way."""
        return self.state / "applied.json"

    @property
    def environment_file(self) -> Path:
        """The record of the variables that clones get."""
        return self.state / "node-environment.json"

    @property
    def scratch(self) -> Path:
        """The folder for temporary files."""
        return self.state / "scratch"

    @property
    def logs(self) -> Path:
        """The folder of the logs of the hub, the link and each clone."""
        return self.state / "logs"

    @property
    def serve_lock(self) -> Path:
        """Held while `serve` runs."""
        return self.lock_file("serve")

    @property
    def listening_lock(self) -> Path:
        """Held while the hub answers on its saved port."""
        return self.lock_file("listening")

    @property
    def link_lock(self) -> Path:
        """Held while `link` runs."""
        return self.lock_file("link")

    def clone_lock(self, clone_id: str) -> Path:
        """Held by a clone's runner for its whole life, and by whoever else works on its files."""
        return self.lock_file(f"clone-{clone_id}")

    def lock_file(self, name: str) -> Path:
        """The file behind the lock of this name."""
        return self.state / "locks" / f"{name}.lock"

    @property
    def work_entry(self) -> Path:
        """The folder of the workspaces, or a symlink to it."""
        return self.root / "work"

    @property
    def work(self) -> Path:
        """The folder of the workspaces, which may lie beside the home."""
        return Path(os.path.realpath(self.work_entry))

    def workspace(self, clone_id: str) -> Path:
        """The clone's own checkout, in which its agent works."""
        return self.work / clone_id

    def objects(self, clone_id: str) -> Path:
        """The commits that only this clone is given, and the notes on its workspace."""
        return self.root / "objects" / clone_id

    @property
    def store_users(self) -> Path:
        """The folder with a symlink from each clone to the git objects that it shares."""
        return self.root / "stores" / "users"

    def store(self, clone_id: str) -> Path:
        """A symlink to the git objects that the clones of its repository share."""
        return self.store_users / clone_id

    @property
    def own_copies(self) -> Path:
        """The folder of the repositories that were added by URL, with their clones' branches."""
        return self.root / "repositories"

    def sandbox_folder(self, clone_id: str) -> Path:
        """The files of the clone's sandbox."""
        return self.root / "sandboxes" / clone_id

    def repository_folder(self, repository: str) -> Path:
        """What the clones of the repository at this path have in common."""
        return self.root / "caches" / hashlib.sha256(os.fsencode(repository)).hexdigest()[:16]

    def kept_setups(self, repository: str) -> Path:
        """The copies of what this repository's setups left."""
        return self.repository_folder(repository) / "setups"

    def every_kept_setup(self) -> list[Path]:
        """List those copies for all repositories, registered or not."""
        return list(self.root.glob("caches/*/setups/*"))

    def attachments(self, clone_id: str) -> Path:
        """The files that the owner attached for the clone."""
        return self.root / "attachments" / clone_id

    def unsent(self, clone_id: str) -> Path:
        """Those that wait for a `send`, where no sandbox sees them."""
        return self.root / "attachments" / f"{clone_id}.unsent"

    def kept(self, clone_id: str) -> Path:
        """The copies of the reports and pictures that the clone's agent made."""
        return self.state / "kept" / clone_id

    @property
    def set_aside(self) -> Path:
        """The folder of what only a workspace held, once that was replaced or removed."""
        return self.root / "set-aside"

    def ignored_files(self, clone_id: str) -> Path:
        """The files that the clone's agent wrote and git ignores, once their workspace is gone."""
        return self.set_aside / clone_id

    def arrival(self, clone_id: str) -> Path:
        """The conversation that a clone inherits, until its first turn."""
        return self.scratch / f"arrival-{clone_id}"

    def start_note(self, clone_id: str) -> Path:
        """Names the repository in which a `start` holds commits, until its clone is stored."""
        return self.scratch / f"start-{clone_id}"

    def secrets_file(self, clone_id: str) -> Path:
        """The values that are masked in the clone's output."""
        return self.state / "secrets" / f"{clone_id}.json"

    def folders_of(self, clone_id: str) -> list[Path]:
        """List every folder that belongs to this clone alone."""
        return [
            self.workspace(clone_id),
            self.objects(clone_id),
            self.sandbox_folder(clone_id),
            self.agent_folder(clone_id),
            self.attachments(clone_id),
            self.unsent(clone_id),
            self.kept(clone_id),
            self.ignored_files(clone_id),
            self.arrival(clone_id),
            self.logs / clone_id,
            self.store(clone_id),
        ]

    def ids_with_passing_folders(self) -> set[str]:
        """Name all that have a workspace, a conversation or a log, or part of one."""
        folders = (self.workspace, self.objects, self.store, self.sandbox_folder, self.agent_folder)
        parents = [self.logs, *(folder("id").parent for folder in folders)]
        return {path.name for parent in parents for path in parent.glob("*")}

    def agent_folder(self, clone_id: str) -> Path:
        """The settings and the conversation of the clone's agent."""
        return self.root / "agents" / clone_id


def private(path: str | Path, flags: int) -> int:
    """Open a file that only the owner may read, if it is made. This is an `opener`."""
    return os.open(path, flags | os.O_CLOEXEC, 0o600)


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step with this text, which only its owner can read."""
    replace_file(path, text.encode(errors="surrogateescape"), private=True)
