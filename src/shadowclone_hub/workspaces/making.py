"""Making and removing a workspace: a full copy of the owner's repository that shares nothing."""

import contextlib
import os
import shutil
from pathlib import Path

import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.base.text import one_line
from shadowclone_hub.clones.store.records import Workspace
from shadowclone_hub.sandbox.commands import Sandbox
from shadowclone_hub.sandbox.mounts import is_plain
from shadowclone_hub.sandbox.placeholders import IGNORE_FILE
from shadowclone_hub.workspaces import lfs
from shadowclone_hub.workspaces.git import Git, nul_separated, owners_git
from shadowclone_hub.workspaces.source import git_path, uses_lfs

_GITLINK = "160000"
_FALLBACK_IDENTITY = {"user.name": "shadowclone-hub", "user.email": "shadowclone-hub@localhost"}


def branch_of(clone_id: str) -> str:
    return f"shadowclone/{clone_id}"


async def create_workspace(sandbox: Sandbox) -> Workspace:
    """At the base, or at what was last saved. No agent has run in it before this returns."""
    clone = sandbox.clone
    owner = owners_git(clone.repository.path).given(**sandbox.mark)
    commit = clone.saved or clone.base.commit
    if await owner.commit_of(commit) is None:
        raise OwnerError(f"{owner.folder} no longer has the commit {commit}. Start a new clone.")
    await remove_folder(sandbox.workspace)  # half made, by a runner that died
    submodules = await _copy(owner, sandbox, "", commit, await _identity(owner))
    await sandbox.git()("switch", "-q", "-C", branch_of(clone.id))
    included = await _include_ignored_files(owner, sandbox.workspace)
    return Workspace(included, tuple(submodules))


async def remove_folder(folder: Path) -> None:
    """With the system's tools, which take any depth. Go, for one, makes its folders read-only."""
    if folder.exists():
        env = {"PATH": os.environ.get("PATH", os.defpath)}
        await run(Command(["chmod", "-R", "u+rwX", folder], env))
        if (removal := await run(Command(["rm", "-rf", folder], env))).status != 0:
            raise OwnerError(f"{folder} cannot be removed ({one_line(removal.stderr)}).")


async def gitlinks(git: Git) -> dict[str, str]:
    """Each submodule's path in the index, with its commit."""
    entries = (entry.split("\t", 1) for entry in await git.paths("ls-files", "--stage"))
    return {path: facts.split()[1] for facts, path in entries if facts.startswith(_GITLINK)}


async def _copy(
    owner: Git, sandbox: Sandbox, inside: str, commit: str, identity: dict[str, str]
) -> list[str]:
    """Copy one repository and then its submodules, whose paths are returned."""
    folder = sandbox.workspace / inside
    # Until there is a working tree, it holds only what the owner's own git put there.
    fresh = owners_git(folder).given(**sandbox.mark)
    options = ("--no-hardlinks", "--dissociate", "--no-checkout", "--template=", "--origin=origin")
    await owner("clone", "-q", *options, "--", owner.folder, folder)
    if await fresh.commit_of(commit) is None:  # from a shallow repository, only branches came
        await fresh("fetch", "-q", "--update-shallow", "--no-tags", "origin", commit)
    await fresh("config", "--remove-section", "remote.origin")
    with_lfs = await uses_lfs(fresh, commit)
    config = {
        **identity,
        "commit.gpgsign": "false",
        "tag.gpgsign": "false",
        "core.excludesFile": str(IGNORE_FILE),
        "submodule.active": ".",
        **(lfs.CONFIG if with_lfs else {}),
    }
    for key, value in config.items():
        await fresh("config", "--", key, value)
    _furnish(folder / ".git", await _ignore_rules(owner))

    git = sandbox.git(inside)
    await git.given(GIT_LFS_SKIP_SMUDGE="1")("checkout", "-qf", "--detach", commit)
    if with_lfs:
        await lfs.fill(git, await git_path(owner, "lfs"))
    return await _copy_submodules(owner, sandbox, inside, identity)


async def _copy_submodules(
    owner: Git, sandbox: Sandbox, inside: str, identity: dict[str, str]
) -> list[str]:
    wanted = await gitlinks(sandbox.git(inside))
    # The commit may be a clone's, so only what the owner also calls a submodule is copied.
    known = await gitlinks(owner) if wanted else {}
    copied = []
    for path in sorted(wanted.keys() & known.keys()):
        theirs, place = owners_git(owner.folder / path).given(**sandbox.mark), Path(inside, path)
        present = (theirs.folder / ".git").exists() and await theirs.commit_of(wanted[path])
        if present and is_plain(sandbox.workspace / place):
            copied += [
                str(place),
                *await _copy(theirs, sandbox, str(place), wanted[path], identity),
            ]
    return copied


async def _identity(owner: Git) -> dict[str, str]:
    return {
        key: await owner.ask("config", key) or fallback
        for key, fallback in _FALLBACK_IDENTITY.items()
    }


async def _ignore_rules(owner: Git) -> bytes:
    """The owner's private rules, which a sandbox could not read where they are."""
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    personal = await owner.ask("config", "--path", "core.excludesFile")
    rules = b""
    for file in (personal or config_home / "git/ignore", await git_path(owner, "info/exclude")):
        with contextlib.suppress(OSError):
            rules += (owner.folder / file).read_bytes().removeprefix(b"\xef\xbb\xbf") + b"\n"
    return rules


def _furnish(git_folder: Path, ignore_rules: bytes) -> None:
    for name in ("hooks", "info"):
        (git_folder / name).mkdir(exist_ok=True)
    (git_folder / "info/exclude").write_bytes(ignore_rules)
    # This file can point git at another config, so the sandbox pins a harmless one.
    (git_folder / "commondir").write_text("./\n")  # libgit2 does not take a bare dot


async def _include_ignored_files(owner: Git, workspace: Path) -> tuple[str, ...]:
    patterns = owner.folder / ".worktreeinclude"
    if not patterns.is_file():
        return ()
    named = await owner.paths("ls-files", "--others", "--ignored", f"--exclude-from={patterns}")
    ignored = await owner.ask("check-ignore", "-z", "--stdin", stdin=nul_separated(named)) or ""

    def copy() -> tuple[str, ...]:
        paths = [
            path
            for path in ignored.split("\0")[:-1]
            if (owner.folder / path).is_file()
            and is_plain(workspace / path)
            and not (workspace / path).exists()
        ]
        with (workspace / ".git/info/exclude").open("ab") as rules:
            for path in paths:
                (workspace / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(owner.folder / path, workspace / path)
                rules.write(os.fsencode("/" + "".join(map(_literal, path)) + "\n"))
        return tuple(paths)

    return await trio.to_thread.run_sync(copy)


def _literal(character: str) -> str:
    """As an ignore rule spells it."""
    return {"\n": "?"}.get(character, f"\\{character}" if character in "\\*?[ " else character)
