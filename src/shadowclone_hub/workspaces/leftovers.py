"""Work that only a workspace holds, because no single branch can carry it."""

import os
from collections.abc import Sequence

from shadowclone_hub.base.text import choices
from shadowclone_hub.sandbox.commands import Sandbox
from shadowclone_hub.workspaces.git import Git
from shadowclone_hub.workspaces.making import gitlinks


def describe(leftovers: Sequence[str]) -> str | None:
    if not leftovers:
        return None
    return f"Its workspace is kept, because only it holds: {'; '.join(leftovers)}."


async def find_leftovers(sandbox: Sandbox, owner: Git) -> list[str]:
    git, submodules = sandbox.git(), sandbox.clone.submodules
    found = await _side_refs(git, owner)
    if await git.commit_of("refs/stash"):
        found.append("a stash")
    if (
        os.path.lexists(git.folder / ".git/worktrees")
        and (await git("worktree", "list", "--porcelain", "-z")).count("\0\0") > 1
    ):
        found.append("a second worktree")
    found += await _nested(git, submodules)
    for path in submodules:
        if os.path.lexists(git.folder / path / ".git") and await _has_work(sandbox, owner, path):
            found.append(f"work in the submodule {path}")
    return found


async def _nested(git: Git, submodules: Sequence[str]) -> list[str]:
    """What git passes over in silence inside the folders that it tracks."""
    tracked = (await git.ask("ls-tree", "-rdz", "--name-only", "HEAD") or "").split("\0")[:-1]
    links, found = await gitlinks(git), []
    for path in sorted({*tracked, *links}):
        folder = git.folder / path
        if os.path.lexists(folder / ".git"):
            found += [] if path in submodules else [f"the nested repository {path}/"]
        elif path in links and folder.is_dir() and any(folder.iterdir()):
            found.append(f"files in the submodule {path}")
    return found[:10]


async def _side_refs(git: Git, owner: Git) -> list[str]:
    unmerged = ["--no-merged=HEAD"] if await git.commit_of("HEAD") else []
    shape = "--format=%(refname:short) %(objectname) %(*objectname)"  # a tag's commit comes last
    listing = await git("for-each-ref", shape, *unmerged, "refs/heads", "refs/tags")
    refs = [line.rstrip(" ").split(" ") for line in listing.split("\n") if line]
    commits = {ref[0]: ref[-1] for ref in refs}
    missing = await _missing(owner, list(commits.values()))
    names = [name for name, commit in commits.items() if commit in missing]
    return [f"the side branch or tag {choices(names)[:300]}"] if names else []


async def _has_work(sandbox: Sandbox, owner: Git, path: str) -> bool:
    git = sandbox.git(path)
    tips = await git.ask("rev-list", "--no-walk", "HEAD", "--branches", "--glob=refs/stas[h]")
    if tips is None or await git.ask("status", "--porcelain", "--ignore-submodules=all") != "":
        return True
    theirs = Git(owner.folder / path, owner.place)
    return not theirs.folder.is_dir() or bool(await _missing(theirs, tips.split()))


async def _missing(owner: Git, objects: Sequence[str]) -> set[str]:
    if not objects:
        return set()
    answers = await owner("cat-file", "--batch-check", stdin="\n".join(objects).encode() + b"\n")
    return {line.split()[0] for line in answers.splitlines() if line.endswith(" missing")}
