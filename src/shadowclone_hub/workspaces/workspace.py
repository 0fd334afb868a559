"""A workspace as plain values, and the ways to run git and other tools in it."""

import contextlib
import functools
import json
import os
import secrets
import tempfile
import unicodedata
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Concatenate, ParamSpec, Self, TypeVar

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.files import digest, folders_of
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.programs import run
from shadowclone_hub.base.symlinks import is_plain
from shadowclone_hub.git.command import Entry, Git, Word, nul_separated, repository_git
from shadowclone_hub.git.objects import BareRepository
from shadowclone_hub.model.results import Base, CloneWarning
from shadowclone_hub.sandbox import OwnSandbox, Policy

MOST_OWN_COMMITS = 500  # that a ledger remembers
_COMMAND_SECONDS = 600

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class WorkspaceGone(OwnerError):
    """Its folder was deleted or moved. `make` makes it again."""


@attrs.frozen
class Layout:
    """What was put into a workspace besides the commit."""

    included: tuple[str, ...] = ()  # from .worktreeinclude; a whole folder ends in a slash
    submodules: tuple[str, ...] = ()
    warnings: tuple[CloneWarning, ...] = ()  # one for each thing that the workspace lacks
    shares_objects: bool = False  # only migration.py sets or reads it


@attrs.frozen
class Lack:
    """Something of a clone's work that is not on its branch."""

    phrase: str
    paths: tuple[str, ...] = ()  # if it is new files. Once the branch has them all, it lacks none.


@attrs.frozen(kw_only=True)
class Ledger:
    """What saving remembers about a clone."""

    branch: str | None = None
    saved: str | None = None
    offered: tuple[str, ...] = ()  # the branch may name one of these, if a save was cut short
    own: tuple[str, ...] | None = None  # its newest commits, once a save has told them apart
    # The tips of other branches that held its work, such as one that the owner had checked out.
    left_behind: dict[str, str] = attrs.Factory(dict)
    dropped: tuple[str, ...] = ()  # the oldest commits of each run that the owner took out
    rewritten: bool = False  # the owner has rewritten the branch, and the agent has yet to hear
    lacks: tuple[Lack, ...] = ()
    owners: tuple[str, ...] = ()  # the newest commits that the owner added to the work
    rewrites: int = 0  # how often the owner has taken commits off the branch
    placed: str | None = None  # the last tip that the node put there, which is no move of theirs
    going_to: str | None = None  # an undo's commit, which the next save makes the work

    def with_owners(self, commits: Iterable[str]) -> Self:
        """Return this ledger with more commits that the owner added."""
        owners = tuple(dict.fromkeys([*self.owners, *commits]))
        return attrs.evolve(self, owners=owners[-MOST_OWN_COMMITS:])


@attrs.frozen(kw_only=True, slots=False)
class Workspace:
    """One clone's own copy of a repository, with the places and records that belong to it."""

    id: str
    title: str
    repository: Path
    policy: Policy
    base: Base
    side: Path  # commits that only this clone is given, and our notes. A sandbox can only read it.
    store: Path  # a symlink to the store that it shares, which a sandbox can only read too
    scratch: Path  # no sandbox sees it
    kept: Path  # the reports and pictures that outlive it, which no sandbox sees either
    layout: Layout | None = None
    ledger: Ledger = Ledger()
    _sandbox: OwnSandbox | None = attrs.field(default=None, eq=False, repr=False)

    @contextlib.asynccontextmanager
    async def sandboxed(self) -> AsyncIterator[Self]:
        """Yield this workspace with one sandbox for all its commands, to use for one operation.

        If it has one already, that is used. The sandbox starts only once a command needs it.
        """
        async with self._own_sandbox() as sandbox:
            yield attrs.evolve(self, sandbox=sandbox)

    @property
    def path(self) -> Path:
        """Its top folder."""
        return self.policy.workspace

    @property
    def exists(self) -> bool:
        """Whether it has been made, and its folder is still there."""
        return self.layout is not None and self.path.is_dir() and not self.path.is_symlink()

    @property
    def submodules(self) -> tuple[str, ...]:
        """The paths of the submodules that were filled."""
        return self.layout.submodules if self.layout else ()

    @property
    def included(self) -> tuple[str, ...]:
        """The paths that .worktreeinclude brought. A whole folder ends in a slash."""
        return self.layout.included if self.layout else ()

    @property
    def last_commit(self) -> str:
        """The newest state of the work that the owner's repository has."""
        return self.ledger.saved or self.base.commit

    def require(self) -> None:
        """Raise `WorkspaceGone` unless it exists."""
        if not self.exists:
            raise WorkspaceGone(
                f"Its workspace {self.path} was deleted or moved, with any work that was not "
                f"saved yet. `send` makes it again at {self.last_commit[:12]}."
            )

    def has_git(self, inside: str = "") -> bool:
        """Say whether `.git` is still the folder that we made. `git init` writes no commondir."""
        folder = self.path / inside / ".git"
        files = [folder / name for name in ("HEAD", "commondir", "config")]
        folders = [folder / name for name in ("objects", "refs")]
        whole = all(map(os.path.isfile, files)) and all(map(os.path.isdir, folders))
        return whole and all(is_plain_in(self.path, part) for part in (*files, *folders))

    def is_included(self, path: str) -> bool:
        """Say whether .worktreeinclude brought this path, however a file system spells it."""
        included = self._folded_included
        if not included:
            return False
        folded = _folded(path)
        return folded in included or not included.isdisjoint(folders_of(folded))

    def owner(self, inside: str = "") -> Git:
        """Return git in the owner's repository, or in one of its submodules."""
        return repository_git(self.repository / inside, self.policy.environ)

    def git(self, inside: str = "") -> Git:
        """Return git in the workspace or a submodule.

        It is confined as the clone is, and reads none of the owner's settings in any mode.
        """
        folder = self.path / inside
        variables = {
            "GIT_DIR": str(folder / ".git"),
            "GIT_WORK_TREE": str(folder),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        return Git(folder, self._own_sandbox().command, variables)

    def trees(self) -> Git:
        """Return git without the agent's index, which could spoil a comparison of commits."""
        return self.git().given(GIT_INDEX_FILE=str(self.path / ".git/index-none"))

    async def run(self, *argv: Word, stdin: bytes = b"", stdout: IO[bytes] | None = None) -> bytes:
        """Run a system tool in the workspace, confined as the clone is, and return its output."""
        command = self._own_sandbox().command(argv)
        finished = await run(command, stdin=stdin, stdout=stdout, seconds=_COMMAND_SECONDS)
        return finished.output(str(argv[0]))

    @contextlib.contextmanager
    def spare_index(self, inside: str = "") -> Iterator[Git]:
        """Yield git with a temporary index of our own, so that an agent may work on."""
        index = self.path / inside / ".git" / f"index-{secrets.token_hex(4)}"
        try:
            yield self.git(inside).given(GIT_INDEX_FILE=str(index))
        finally:
            for file in (index, index.with_suffix(".lock")):
                with contextlib.suppress(OSError):
                    file.unlink()

    async def changed_tree(self, tree: str, entries: Iterable[Entry]) -> str:
        """Write and return `tree` with these changes made."""
        with self.spare_index() as git:
            await git("read-tree", tree)
            await git.stage(entries)
            return await git("write-tree")

    async def remove_files(self, paths: Iterable[str]) -> None:
        """Remove these files, confined as the clone is."""
        await self.run("xargs", "-0", "rm", "-f", "--", stdin=nul_separated(paths))

    def temporary_file(self) -> IO[bytes]:
        """Open a temporary file that no sandbox sees, to use as a program's stdin or stdout."""
        self.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=self.scratch, buffering=0)  # programs share its position

    def side_of(self, inside: str) -> Path:
        """Return the side folder of the workspace, or of one of its submodules."""
        return self.side / "modules" / digest(inside) if inside else self.side

    def side_and_store(self, inside: str = "") -> tuple[BareRepository, BareRepository]:
        """Return the two repositories from which its git borrows objects: this clone's own, and the
        one that clones share. `inside` is a submodule's path, or empty for the workspace itself.
        """
        side = BareRepository.at(self.side_of(inside), self.policy.environ)
        return side, BareRepository.at(self.store / digest(inside), self.policy.environ)

    @property
    def replaced(self) -> Path:
        """The folder that keeps each broken or foreign `.git` that a new one replaced."""
        return self.side / "replaced"

    @property
    def no_work_mark(self) -> Path:
        """A file that exists while the folder is half made or half removed."""
        return self.side / "holds-no-work"

    def recall(self, name: str, inside: str = "") -> dict[str, Any]:
        """Read one of our notes, which last as long as the workspace. A missing one is empty."""
        try:
            return dict(json.loads((self.side_of(inside) / "notes" / name).read_bytes()))
        except FileNotFoundError:
            return {}

    def note(self, name: str, facts: dict[str, Any], inside: str = "") -> None:
        """Write one of our notes, which `recall` reads."""
        folder = self.side_of(inside) / "notes"
        folder.mkdir(parents=True, exist_ok=True)
        write_private(folder / name, json.dumps(facts))

    def _own_sandbox(self) -> OwnSandbox:
        if self._sandbox and self._sandbox.policy is self.policy:
            return self._sandbox
        return OwnSandbox(self.policy)

    @functools.cached_property
    def _folded_included(self) -> frozenset[str]:
        return frozenset(_folded(path.rstrip("/")) for path in self.included)


def in_one_sandbox(
    operation: Callable[Concatenate[Workspace, _Arguments], Awaitable[_Result]],
) -> Callable[Concatenate[Workspace, _Arguments], Coroutine[None, None, _Result]]:
    """Decorate a function so that its whole body runs within `Workspace.sandboxed`."""

    @functools.wraps(operation)
    async def wrapper(
        ws: Workspace, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        async with ws.sandboxed() as sandboxed:
            return await operation(sandboxed, *args, **kwargs)

    return wrapper


def is_plain_in(root: Path, path: Path) -> bool:
    """Say whether no symlink below `root` leads this path somewhere else."""
    return is_plain(root.resolve() / path.relative_to(root))


def _folded(path: str) -> str:
    """Spell a path as a file system would that ignores case and Unicode's forms."""
    return unicodedata.normalize("NFC", path).casefold()
