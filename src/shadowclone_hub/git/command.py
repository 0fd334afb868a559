"""Running git so that it calls no hook, signer or monitor, and never waits at a prompt."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

import attrs

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, Finished, ProgramFailed, run

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
GITLINK, SYMLINK, ABSENT = "160000", "120000", "000000"
FALLBACK_IDENTITY = {"user.name": "shadowclone-hub", "user.email": "shadowclone-hub@localhost"}
# Differences as they are stored: no program of anyone's formats them.
DIFF = ("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--no-renames")
# Looking for deltas in incompressible data costs more than all the rest of a save.
PACK = ("pack-objects", "-q", "--revs", "--stdout", "--window=0", "--compression=1")

_MOST_NAMED = 200  # paths, each of which git compares with every entry
_REFLOGS_AT_ONCE = 1000  # git looks through all of them for each entry
_SECONDS = 3600  # only a backstop, since callers have deadlines of their own
_OPTIONS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "core.safecrlf": "false",
    "core.splitIndex": "false",
    "commit.gpgsign": "false",
    "gc.auto": "0",
    "log.showSignature": "false",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
}
# Set when we are started from a hook or an alias; they would point git at another repository.
_LOCATIONS = {
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
}
_COMPLAINT = re.compile(r"^(?!warning:|hint:).", re.MULTILINE)
_UNOPENED = re.compile(r"could not open directory '(.*?)': ", re.DOTALL)

Word = str | Path


class GitError(ProgramFailed):
    """git failed or was killed, which is never the same as answering "no"."""

    def __init__(self, message: str, said: str = "") -> None:
        super().__init__(message)
        self.said = said


@attrs.frozen
class Entry:
    """One path's change between two trees."""

    path: str
    mode: str
    object: str
    old_mode: str
    old_object: str

    def undone(self) -> "Entry":
        """Return the entry that puts the path back as it was."""
        return attrs.evolve(self, mode=self.old_mode, object=self.old_object)


@attrs.frozen
class Ref:
    """What a ref names."""

    object: str
    points_at: str = ""  # another ref, if this one is symbolic


class Placement(Protocol):
    """Decides where git runs, and with whose rights."""

    def __call__(self, argv: Sequence[Word], variables: Mapping[str, str]) -> Command:
        """Return the command that runs `argv` with these variables added."""


@attrs.frozen
class Git:
    """Runs git in one repository. `place` decides where and how."""

    folder: Path
    place: Placement
    variables: Mapping[str, str] = attrs.Factory(dict)
    options: Mapping[str, str] = attrs.Factory(dict)

    def given(self, **variables: str) -> "Git":
        """Return a copy that also sets these environment variables."""
        return attrs.evolve(self, variables={**self.variables, **variables})

    def configured(self, options: Mapping[str, str]) -> "Git":
        """Return a copy that also sets these options, as `git -c` does."""
        return attrs.evolve(self, options={**self.options, **options})

    def command(self, *arguments: Word) -> Command:
        """Return the command that runs git with these arguments."""
        settings = {**_OPTIONS, **self.options}.items()
        options = [word for item in settings for word in ("-c", "=".join(item))]
        argv: list[Word] = ["git", "-C", self.folder, *options, *arguments]
        return self.place(argv, {**_VARIABLES, **self.variables})

    async def __call__(
        self,
        *arguments: Word,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        also_ok: int = 0,
    ) -> str:
        """Run git, and return its output without the last line end, or raise `GitError`.

        The status `also_ok` counts as success too, if git wrote something.
        """
        finished = await self._run(arguments, stdin, stdout)
        if finished.status == also_ok and finished.stdout:
            return _text(finished.stdout)
        return _text(_output(arguments, finished))

    async def ask(self, *arguments: Word, stdin: bytes = b"") -> str | None:
        """Run git, and return its output, or None if it says "no": status 1 and no complaint."""
        finished = await self._run(arguments, stdin, None)
        if finished.status == 1 and not _COMPLAINT.search(finished.stderr):
            return None
        return _text(_output(arguments, finished))

    async def first_bytes(self, most: int, *arguments: Word, stdin: bytes = b"") -> bytes:
        """Run git, and return its output. That is over `most` if git was ended for writing more."""
        finished = await self._run(arguments, stdin, None, most)
        return finished.stdout if len(finished.stdout) > most else _output(arguments, finished)

    async def paths(self, command: str, *arguments: Word, stdin: bytes = b"") -> list[str]:
        """Run a command with `-z`, and return the words that it lists."""
        return (await self(command, "-z", *arguments, stdin=stdin)).split("\0")[:-1]

    async def paths_near(self, wanted: Collection[str], *arguments: str) -> list[str]:
        """Like `paths`, for a listing that needs only `wanted`. If those are many, it has all."""
        named = sorted(wanted) if len(wanted) <= _MOST_NAMED else ()
        literal = self.given(GIT_LITERAL_PATHSPECS="1")
        return await literal.paths(*arguments, "--", *named) if wanted else []

    async def reflogs(self, refs: Iterable[str], *options: str) -> list[str]:
        """List the entries of these refs' reflogs, as `git log -g` with these options does."""
        names = list(refs)
        entries = []
        for first in range(0, len(names), _REFLOGS_AT_ONCE):
            some = lines(names[first : first + _REFLOGS_AT_ONCE])
            entries += await self.paths("log", "-g", *options, "--stdin", "--", stdin=some)
        return entries

    async def untracked(self) -> tuple[list[str], list[str]]:
        """List the new paths that are not ignored, and the folders that git could not open."""
        arguments = ("ls-files", "-z", "--others", "--exclude-standard")
        finished = await self._run(arguments, b"", None)
        paths = _text(_output(arguments, finished)).split("\0")[:-1]
        return paths, _UNOPENED.findall(finished.stderr)

    async def resolve(self, names: Sequence[str]) -> list[str | None]:
        """Return the object that each name stands for, or None where there is none."""
        if not names:
            return []
        answers = await self("cat-file", "--batch-check=%(objectname)", stdin=lines(names))
        return [line if OBJECT_ID.fullmatch(line) else None for line in answers.split("\n")]

    async def commit_of(self, name: str) -> str | None:
        """Return the commit that a name stands for, or None."""
        return (await self.resolve([f"{name}^{{commit}}"]))[0]

    async def present(self, objects: Iterable[str | None]) -> set[str]:
        """Return those of these objects that the repository has."""
        return set(filter(None, await self.resolve(list(set(filter(None, objects))))))

    async def holds(self, commit: str, ancestor: str) -> bool:
        """Say whether `ancestor` is `commit` or one of its ancestors."""
        if commit == ancestor:
            return True
        return await self.ask("merge-base", "--is-ancestor", ancestor, commit) is not None

    async def history(self, tips: Iterable[str], without: Iterable[str]) -> dict[str, list[str]]:
        """Map the commits that only `tips` reach to their parents. Parents come first."""
        options = ("--topo-order", "--reverse", "--parents", "--stdin")
        listing = await self("rev-list", *options, stdin=revisions(tips, without))
        return {commit: parents for commit, *parents in map(str.split, listing.splitlines())}

    async def refs(self, *prefixes: str) -> dict[str, Ref]:
        """Return the refs under these prefixes, by their full names."""
        shape = "--format=%(refname) %(objectname) %(symref)"
        rows = (await self("for-each-ref", shape, *prefixes)).split("\n")
        return {name: Ref(*facts) for name, *facts in (row.split(" ") for row in rows if row)}

    async def settings(self) -> dict[str, str]:
        """Return its whole config. Sections and keys are in lower case."""
        pairs = (item.partition("\n") for item in await self.paths("config", "--list"))
        return {key: value if has_value else "true" for key, has_value, value in pairs}

    async def common_folder(self) -> Path:
        """Return the git folder that all worktrees of the repository share."""
        return self.folder / await self("rev-parse", "--git-common-dir")

    async def entries(self, command: str, *arguments: Word, stdin: bytes = b"") -> list[Entry]:
        """Return the changes that a diff command reports. A merge's first parent counts as old."""
        words = await self.paths(command, "--raw", *arguments, stdin=stdin)
        found = []
        for head, path in zip(words[::2], words[1::2], strict=True):
            facts = head.lstrip(":").split(" ")
            sides = len(facts) // 2
            found.append(Entry(path, facts[sides - 1], facts[-2], facts[0], facts[sides]))
        return found

    async def stage(self, entries: Iterable[Entry]) -> None:
        """Write these entries into the index."""
        rows = [f"{entry.mode} {entry.object}\t{entry.path}" for entry in entries]
        await self("update-index", "-z", "--index-info", stdin=nul_separated(rows))

    async def commit_tree(self, tree: str, parents: Iterable[str], message: str) -> str:
        """Make a commit of a tree, and return it. No ref moves."""
        options = [word for parent in parents for word in ("-p", parent)]
        return await self("commit-tree", tree, *options, stdin=message.encode(errors="replace"))

    async def with_identity(self) -> "Git":
        """Return a copy that has a name and an address to commit with, if the owner set none."""
        settings = await self.settings()
        return self.configured({k: v for k, v in FALLBACK_IDENTITY.items() if k not in settings})

    async def _run(
        self,
        arguments: Sequence[Word],
        stdin: bytes | IO[bytes],
        stdout: IO[bytes] | None,
        most: int = 256 * 1024 * 1024,
    ) -> Finished:
        command = self.command(*arguments)
        try:
            return await run(command, stdin=stdin, stdout=stdout, most_bytes=most, seconds=_SECONDS)
        except FileNotFoundError as error:
            raise OwnerError(f"{error.filename} was not found. Install or restore it.") from None


def _output(arguments: Sequence[Word], finished: Finished) -> bytes:
    """Return what git wrote, or raise `GitError` if it failed."""
    if not finished.ok:
        # Not what it wrote to stdout, which may be a file's content.
        cause = attrs.evolve(finished, stdout=b"").complaint
        raise GitError(f"git {arguments[0]} failed: {cause}.", finished.stderr)
    return finished.stdout


def _text(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


def owners_git(folder: Path | str, environ: Mapping[str, str]) -> Git:
    """Return git with the owner's rights and settings. Never use it in a workspace."""

    def place(argv: Sequence[Word], variables: Mapping[str, str]) -> Command:
        inherited = {name: value for name, value in environ.items() if name not in _LOCATIONS}
        return Command(argv, {**inherited, **variables})

    return Git(Path(folder), place)


def repository_git(root: Path | str, environ: Mapping[str, str]) -> Git:
    """Like `owners_git`, but if `root` is no longer a repository, none above it stands in."""
    return owners_git(root, environ).given(GIT_CEILING_DIRECTORIES=str(Path(root).parent))


def revisions(tips: Iterable[str], without: Iterable[str]) -> bytes:
    """Encode the commits that only `tips` reach, as input for git's `--stdin`."""
    return lines([*tips, *(f"^{name}" for name in without)])


def lines(words: Iterable[str]) -> bytes:
    """Encode words as input for git, one to a line."""
    return os.fsencode("\n".join([*words, ""]))


def nul_separated(paths: Iterable[str]) -> bytes:
    """Encode paths as input for a command with `-z` or `-0`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
