"""Choosing among commits by which of them holds which."""

from collections.abc import Mapping, Sequence

from shadowclone_hub.git.command import Git


async def newest_before(git: Git, history: Mapping[str, list[str]], bad: set[str]) -> list[str]:
    """Return the newest commits under `history` that hold none of its `bad` ones."""
    spoiled: set[str] = set()
    for commit, parents in history.items():
        if commit in bad or spoiled.intersection(parents):
            spoiled.add(commit)
    clean = {parent for commit in spoiled for parent in history[commit]} - spoiled
    return await independent(git, sorted(clean))


async def independent(git: Git, commits: Sequence[str]) -> list[str]:
    """Return those of these commits that no other of them holds, in their order."""
    commits = list(dict.fromkeys(commits))
    if len(commits) < 2:
        return commits
    kept = (await git("merge-base", "--independent", *commits)).split()
    return [commit for commit in commits if commit in kept]
