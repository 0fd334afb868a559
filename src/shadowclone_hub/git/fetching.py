"""Fetching one ref into the owner's repository, while other starts and the owner may do so too."""

import json
import time
from pathlib import Path

import trio

from shadowclone_hub.base.files import digest
from shadowclone_hub.base.home import write_private
from shadowclone_hub.base.lock_waits import lock_when_free
from shadowclone_hub.git.command import Git, GitError
from shadowclone_hub.model.masking import Masker

NO_SUCH_REF = "find remote ref"  # in git's words for a ref that the remote lacks

_NOTHING_ELSE = (
    *("--refmap=", "--no-tags", "--no-prune"),
    *("--no-write-fetch-head", "--no-recurse-submodules"),
)
_NO_PROMPTS = {"GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never"}
_TRIES = 3
_POLL_SECONDS = 0.02


async def fetch(git: Git, remote: str, refspec: str, seconds: float, *options: str) -> str | None:
    """Fetch one refspec in limited time, and return the cause if that fails."""
    unattended = git.given(**_NO_PROMPTS)
    with trio.move_on_after(seconds):
        for tries in range(1, _TRIES + 1):
            try:
                await unattended("fetch", "-q", *_NOTHING_ELSE, *options, "--", remote, refspec)
            except GitError as error:
                is_race = "cannot lock ref" in error.said or "incorrect old value" in error.said
                if tries == _TRIES or not is_race:
                    return Masker({})(str(error))
            else:
                return None
    return _too_slow(seconds)


async def fetch_branch(git: Git, branch: str, locks: Path, seconds: float) -> str | None:
    """Fetch a branch of origin as `fetch` does, or share the fetch of it that is under way.

    The folder `locks` holds a lock, and the last outcome, for each repository and branch.
    """
    arrived = time.time()
    lock_file = locks / f"fetch-{digest(f'{git.folder} {branch}')}.lock"
    outcome = lock_file.with_suffix(".json")
    with trio.move_on_after(seconds):
        with await lock_when_free(lock_file, _POLL_SECONDS):
            last = json.loads(outcome.read_bytes()) if outcome.exists() else None
            if last and arrived <= last["ended"] <= time.time():
                return str(last["cause"]) if last["cause"] else None
            refspec = f"+refs/heads/{branch}:refs/remotes/origin/{branch}"
            cause = await fetch(git, "origin", refspec, seconds)
            write_private(outcome, json.dumps({"ended": time.time(), "cause": cause}))
            return cause
    return _too_slow(seconds)


def _too_slow(seconds: float) -> str:
    return f"It took over {seconds} s."
