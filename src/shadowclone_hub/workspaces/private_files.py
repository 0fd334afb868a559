"""Keeps two kinds of file from leaving a workspace in clear: those that .worktreeinclude brought,
and those under a filter such as git-crypt. A workspace has neither the filter nor its key."""

from collections.abc import Collection, Iterable, Mapping

import attrs

from shadowclone_hub.base.files import folders_of
from shadowclone_hub.base.text import choices
from shadowclone_hub.git.command import ABSENT, DIFF, Entry, Git, GitError, lines, nul_separated
from shadowclone_hub.git.trust import checkout_is_foreign
from shadowclone_hub.workspaces.workspace import Workspace

# The note of what the owner's filter made of each blob, since it may never do the same twice.
_CLEANED = "cleaned"
_NO_FILTER = ("unspecified", "unset", "set", "", "lfs")
# These only tidy a file. Any other may hide something, so its files never go in clear.
_TIDYING = frozenset(
    (
        *("nbstripout", "nbstrip", "nbstrip_full", "nb-clean", "clean-nbs", "jupytext"),
        *("strip-notebook-output", "ipynb_stripout", "dropoutput_ipynb", "jupyternotebook"),
        *("indent", "tabspace", "spabs", "dater", "rcs-keywords", "trimwhitespace"),
        *("gofmt", "rustfmt", "clang-format", "prettier"),
    )
)
_ALREADY_ENCRYPTED = b"\0GITCRYPT\0"


@attrs.define
class PrivateFileFilter:
    """Finds the private files in a workspace's trees and commits, and makes trees without them."""

    ws: Workspace
    tree: str  # the work's. Its attributes count, beside the base's and the owner's.
    known: Collection[str]  # commits of the owner's repository, whose files are safe as they are
    _filters: dict[str, str | None] = attrs.Factory(dict)  # of each path that was asked about
    _left_out: set[str] = attrs.Factory(set)

    @property
    def left_out(self) -> list[str]:
        """A phrase for the files that were left out so far, if there are any."""
        paths = choices(self._left_out)[:200]
        names = choices({self._filters[path] or "" for path in self._left_out})[:100]
        phrase = (
            f"files that the repository's filter {names} did not take ({paths}), which must be "
            "set up and unlocked in the owner's checkout"
        )
        return [phrase] if self._left_out else []

    async def apply(self, tree: str, before: str, *, clean: bool = True) -> str:
        """Return `tree` with private files as the owner's filter stores them, or else as they were
        in `before`.

        Without `clean`, those that the filter takes stay in clear, for a commit of the workspace.
        """
        suspects = await self._suspects(await self.ws.trees().entries(*DIFF, before, tree))
        if not suspects:
            return tree
        changes = []
        cleaned = await self._clean(suspects)
        for entry in suspects:
            if entry not in cleaned:
                changes.append(entry.undone())
                if not self.ws.is_included(entry.path):
                    self._left_out.add(entry.path)
            elif clean:
                changes.append(attrs.evolve(entry, object=cleaned[entry]))
        return await self.ws.changed_tree(tree, changes)

    async def spoiled(self, commits: Collection[str]) -> dict[str, str]:
        """Return those of these commits that bring a private file, each with one such path."""
        suspects = set(await self._suspects(await self._brought_by(commits)))
        if not suspects:
            return {}
        found = {}
        for commit in commits:
            if held := suspects.intersection(await self._brought_by([commit])):
                found[commit] = min(entry.path for entry in held)
        return found

    async def _brought_by(self, commits: Collection[str]) -> list[Entry]:
        """Return the changes that these commits make."""
        options = ("--stdin", "--no-commit-id", "--root", "-c")
        return await self.ws.trees().entries(*DIFF, *options, stdin=lines(commits))

    async def _suspects(self, entries: list[Entry]) -> list[Entry]:
        """Return the changes that put a private file's content where the owner does not have it."""
        ws = self.ws
        entries = [entry for entry in entries if entry.mode != ABSENT]
        await self._learn_filters(entry.path for entry in entries if entry.mode.startswith("100"))
        suspects = [e for e in entries if ws.is_included(e.path) or self._filters.get(e.path)]
        if not suspects:
            return []
        stored = await self._stored({entry.object for entry in suspects})
        await self._learn_filters(path for path, _ in stored)
        # Encrypted content that was only moved must not be encrypted twice.
        encrypted = {blob for path, blob in stored if self._filters[path]}
        return [
            entry
            for entry in suspects
            if (entry.path, entry.object) not in stored
            and (ws.is_included(entry.path) or entry.object not in encrypted)
        ]

    async def _stored(self, blobs: set[str]) -> set[tuple[str, str]]:
        """Return the paths at which the known commits have these blobs, each with its blob."""
        found = set()
        for commit in set(self.known):
            for line in await self.ws.trees().paths("ls-tree", "-r", commit):
                facts, _, path = line.partition("\t")
                blob = facts.rpartition(" ")[2]
                if blob in blobs:
                    found.add((path, blob))
        return found

    async def _learn_filters(self, paths: Iterable[str]) -> None:
        """Look up which filter, if any, applies to each path that was not asked about before."""
        asked = set(paths) - self._filters.keys()
        if not asked:
            return
        # Where they name different filters, the base's counts: another one may not encrypt.
        ws = self.ws
        found = await filters_of(ws.owner(), asked) if ws.repository.is_dir() else {}
        found = await self._in_force(found)
        trees = dict.fromkeys((ws.base.commit, ws.last_commit, self.tree))
        rules = [await _attribute_files(ws.trees(), tree, asked) for tree in trees]
        for files in reversed(dict.fromkeys(rules)):
            with ws.spare_index() as git:
                if files:
                    await git("update-index", "-z", "--index-info", stdin=nul_separated(files))
                found |= await self._in_force(await filters_of(git, asked, "--cached"))
        self._filters |= {path: found.get(path) for path in asked}

    async def _in_force(self, filters: dict[str, str]) -> dict[str, str]:
        """Apply `in_force`. Without the owner's repository, every filter counts."""
        return await in_force(self.ws.owner(), filters) if self.ws.repository.is_dir() else filters

    async def _clean(self, suspects: list[Entry]) -> dict[Entry, str]:
        """Return the blob that the owner's git makes of each file, where its filter is set up."""
        ws = self.ws
        filtered = [entry for entry in suspects if not ws.is_included(entry.path)]
        paths = [entry.path for entry in filtered]
        working = await working_filters(ws.owner(), paths) if ws.repository.is_dir() else {}
        if working and await checkout_is_foreign(ws.repository, ws.policy.environ):
            working = {}  # the filter may be a script of the checkout, and so a clone's
        known = ws.recall(_CLEANED)
        cleaned = {}
        for entry in filtered:
            key = f"{entry.object} {entry.path}"
            name = self._filters[entry.path]
            if key not in known and name and working.get(entry.path) == name:
                known[key] = await self._through_filter(entry, name)
            if known.get(key):
                cleaned[entry] = known[key]
        if cleaned:
            ws.note(_CLEANED, {key: blob for key, blob in known.items() if blob})
        return cleaned

    async def _through_filter(self, entry: Entry, name: str) -> str | None:
        """Run one file through the owner's filter, and return the blob, or None if it cannot be."""
        ws = self.ws
        path = f"--path={entry.path}"
        # Unless it is required, git stores the file in clear when the filter fails.
        owner = ws.owner().configured({f"filter.{name}.required": "true"})
        objects = ws.side / "objects"
        objects.mkdir(parents=True, exist_ok=True)
        with ws.temporary_file() as file:
            await ws.trees()("cat-file", "--filters", path, entry.object, stdout=file)
            file.seek(0)
            if file.read(len(_ALREADY_ENCRYPTED)) == _ALREADY_ENCRYPTED:
                return None  # an edit to ciphertext, which no key could read again
            file.seek(0)
            try:
                into_side = owner.given(GIT_OBJECT_DIRECTORY=str(objects))
                return await into_side("hash-object", "-w", "--stdin", path, stdin=file)
            except GitError as error:
                if "filter" not in error.said:
                    raise
                return None


async def _attribute_files(git: Git, tree: str, paths: Iterable[str]) -> tuple[str, ...]:
    """Return the rows of `ls-tree` for each .gitattributes that may apply to these paths."""
    parents = {path[: path.rfind("/") + 1] for path in paths}
    folders = {f"{folder}/" for parent in parents for folder in folders_of(parent)}
    wanted = {f"{folder}.gitattributes" for folder in ("", *folders)}
    rows = await git.paths_near(wanted, "ls-tree", "-r", tree)
    return tuple(row for row in rows if row.partition("\t")[2] in wanted)


async def filters_of(git: Git, paths: Iterable[str], *options: str) -> dict[str, str]:
    """Return the filter of each path that has one, other than LFS."""
    asked = nul_separated(paths)
    words = await git.paths("check-attr", *options, "--stdin", "filter", stdin=asked)
    pairs = zip(words[::3], words[2::3], strict=True)
    return {path: name for path, name in pairs if name not in _NO_FILTER}


async def in_force(owner: Git, filters: dict[str, str]) -> dict[str, str]:
    """Leave out the filters that are known only to tidy, if the owner never installed them.

    Their own git passes over any filter with no settings, but that may be one that is locked.
    """
    if not filters:
        return {}
    settings = await owner.settings()
    names = {
        name
        for name in set(filters.values())
        if name.lower() not in _TIDYING
        or any(key.startswith(f"filter.{name}.") for key in settings)
    }
    return {path: name for path, name in filters.items() if name in names}


async def working_filters(owner: Git, paths: Iterable[str]) -> Mapping[str, str]:
    """Return the filter of each path for which the owner has that filter set up.

    A locked repository would store the file in clear, in silence.
    """
    settings = await owner.settings()
    return {
        path: name
        for path, name in (await filters_of(owner, paths)).items()
        if settings.get(f"filter.{name}.clean") or settings.get(f"filter.{name}.process")
    }
