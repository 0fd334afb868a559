"""Adding files to an index, so that one which git refuses does not stop the rest."""

import re
from collections import deque

from shadowclone_hub.git.command import Git, GitError, nul_separated

_MOST_TRIES = 300
# With these, the disk or the repository is at fault, and no file is.
_GENERAL_FAILURE = re.compile(
    r"No space left|quota exceeded|Read-only file system|Out of memory|index file|\.lock'"
    r"|failed to insert into database",
    re.IGNORECASE,
)


async def stage_files(git: Git, paths: list[str]) -> list[str]:
    """Add files to the index, and return those that git refused.

    git gives up at the first that it cannot take, so a batch that fails is tried again in halves.
    """
    refused: list[str] = []
    batches = deque([paths] if paths else [])
    for _ in range(_MOST_TRIES):
        if not batches:
            break
        batch = batches.popleft()
        try:
            refused += await _add(git, batch)
        except GitError as error:
            if "fatal:" not in error.said or _GENERAL_FAILURE.search(error.said):
                raise
            if len(batch) == 1:
                refused += batch
            else:
                middle = len(batch) // 2
                batches += [batch[:middle], batch[middle:]]
    return refused + [path for batch in batches for path in batch]


async def _add(git: Git, paths: list[str]) -> list[str]:
    """Add files, and return those that git passed over for their names, such as `.GIT/a`."""
    options = ("--verbose", "--add", "--remove", "--replace", "-z", "--stdin")
    said = await git("update-index", *options, stdin=nul_separated(paths))
    lines = set(said.split("\n"))
    reports = {path: f"add '{path}'" for path in paths}
    # Only a name with a line end needs the slower search.
    return [path for path, line in reports.items() if line not in lines and line not in said]
