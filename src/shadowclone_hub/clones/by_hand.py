"""The files that the owner's own agents and their git obey, which `merge` treats with care."""

import functools
import os
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

import attrs

from shadowclone_hub.agents.kind import BUILT_IN
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.symlinks import Route, follow
from shadowclone_hub.git.command import SYMLINK, Git, lines

_OTHER_AGENTS = (".gemini", "GEMINI.md", ".opencode", "opencode.json", "opencode.jsonc", ".cursor")
_HOOK_FOLDERS = (".husky", ".githooks", ".git-hooks", ".lefthook", ".lefthook-local")
_HOOK_MANAGERS = (
    *(".pre-commit-config.yaml", ".pre-commit-config.yml", ".overcommit.yml"),
    *(
        f"{dot}lefthook{local}.{ending}"
        for dot in ("", ".")
        for local in ("", "-local")
        for ending in ("yml", "yaml", "toml", "json")
    ),
)
_AGENTS_FILES = (
    *(name for agent in BUILT_IN for name in kind_of(agent).project_files),
    *_OTHER_AGENTS,
)
_INSTRUCTIONS = tuple(name for name in _AGENTS_FILES if name.endswith(".md"))
_SETTINGS = (
    *(name for name in _AGENTS_FILES if name not in _INSTRUCTIONS),
    *(*_HOOK_FOLDERS, *_HOOK_MANAGERS, ".worktreeinclude"),
)


@attrs.frozen
class Obeyed:
    """The files of a change that something of the owner's obeys."""

    settings: list[str]  # and hooks. They run programs unasked, so the owner merges them by hand.
    instructions: list[str]  # words for an agent, which need confirming


def is_named_for_owner(path: str) -> bool:
    """Tell by its name alone whether a path is a setting or a hook, or lies in such a folder."""
    return _has_name(path, _folded(_SETTINGS))


async def obeyed_among(owner: Git, commit: str, paths: Collection[str]) -> Obeyed:
    """Pick such files from these paths, as they will be once `commit` is checked out.

    That includes what such a name leads to by symlinks, and the hooks and filters that git is set
    up to run in this repository.
    """
    root = owner.folder.resolve()
    of_git = []
    for folder in await _hook_folders(owner, root):
        of_git += [folder, *folder.glob("*")]
    symlinks = await _symlinks_of(owner, commit)
    programs = await _words_of_programs(owner, root)

    def reached_by(
        names: tuple[str, ...], on_disk: Iterable[Path] = (), exactly: Collection[str] = ()
    ) -> list[str]:
        places = _places_on(root, map(follow, (*(root / name for name in names), *on_disk)))

        def is_obeyed(path: str) -> bool:
            folded = PurePosixPath(path.casefold())
            is_reached = not places.isdisjoint((folded, *folded.parents))
            return is_reached or _has_name(path, _folded(names)) or path in exactly

        texts = {root / path: text for path, text in symlinks.items()}
        unread = set(symlinks)
        while reached := [path for path in unread if is_obeyed(path)]:
            unread.difference_update(reached)
            places |= _places_on(root, (follow(root / path, texts.get) for path in reached))
        return list(filter(is_obeyed, paths))

    return Obeyed(reached_by(_SETTINGS, of_git, programs), reached_by(_INSTRUCTIONS))


@functools.cache
def _folded(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name.casefold() for name in names)  # a Mac's disk ignores case


def _has_name(path: str, folded: frozenset[str]) -> bool:
    return not folded.isdisjoint(path.casefold().split("/"))


def _places_on(root: Path, routes: Iterable[Route]) -> set[PurePosixPath]:
    """Return what these routes pass and reach below `root`, in lower case."""
    return {
        PurePosixPath(str(place.relative_to(root)).casefold())
        for route in routes
        for place in (route.end, *route.symlinks)
        if place.is_relative_to(root) and place != root
    }


async def _symlinks_of(owner: Git, commit: str) -> dict[str, Path]:
    """Return a commit's symlinks with their texts."""
    rows = (row.partition("\t") for row in await owner.paths("ls-tree", "-r", commit))
    objects = {path: facts.split()[2] for facts, _, path in rows if facts.startswith(SYMLINK)}
    if not objects:
        return {}
    answers = await owner("cat-file", "--batch=%(objectsize)", stdin=lines(objects.values()))
    rest = os.fsencode(answers)
    texts = {}
    for path in objects:
        size, _, rest = rest.partition(b"\n")
        texts[path] = Path(os.fsdecode(rest[: int(size)]))
        rest = rest[int(size) + 1 :]
    return texts


async def _hook_folders(owner: Git, root: Path) -> list[Path]:
    folders = [await owner.common_folder() / "hooks"]
    # Our own options set `core.hooksPath` too, and come last.
    configured = (await owner.paths("config", "--type=path", "--get-all", "core.hooksPath"))[:-1]
    return folders + [root / each for each in configured[-1:]]


async def _words_of_programs(owner: Git, root: Path) -> set[str]:
    """Return the words of the commands that git runs as filters or hooks, as paths from `root`."""
    return {
        os.path.relpath(root / word.strip("'\""), root)
        for key, command in (await owner.settings()).items()
        if key.startswith(("filter.", "hook."))
        for word in command.split()
    }
