"""Pushes one commit to a branch of `origin`. A push that failed can be repeated."""

import os
import re
from pathlib import Path

from shadowclone_hub.base.programs import Overdue, ProgramFailed
from shadowclone_hub.forge.origin import origin_url
from shadowclone_hub.forge.proposal import Proposal
from shadowclone_hub.forge.unattended import NO_SUCH_SETTING, Environ, git, refusing
from shadowclone_hub.git.command import repository_git
from shadowclone_hub.git.trust import checkout_is_foreign
from shadowclone_hub.model.refusal import Code, Refusal

PUSH_SECONDS = 120
_HOOKS_OF_A_PUSH = ("pre-push", "reference-transaction")

# Undoes each setting of the owner's that would push more, force, merge or ask for a passphrase.
_PUSH_NOTHING_ELSE = (
    *("-c", "remote.origin.mirror=false", "-c", "push.pushOption="),
    *("push", "--no-follow-tags", "--recurse-submodules=no", "--no-signed"),
)
_DIVERGED = (
    "origin has just gained commits there, and a push is never forced. Publish again, which takes "
    "them in. If origin has several push URLs, the owner must make them agree."
)


async def push(proposal: Proposal) -> str:
    """Push the commit and return origin's URL, or raise `Refusal` with the cause."""
    with refusing("Nothing was pushed"):
        url = await origin_url(proposal.repository, proposal.environ)
        await _refuse_foreign_hooks(proposal.repository, proposal.environ)
    await _push(proposal)
    return url


async def advance_base(repository: Path, environ: Environ, branch: str, old: str, new: str) -> None:
    """Move a branch of origin from `old` to its descendant `new`, or raise `Refusal`."""
    ref = f"refs/heads/{branch}"
    # This forces nothing. A plain push would also go through once the branch was set back, and so
    # bring back what was taken out.
    only_from_old = f"--force-with-lease={ref}:{old}"
    arguments = (*_PUSH_NOTHING_ELSE, only_from_old, "origin", f"{new}:{ref}")
    with refusing(f"origin's {branch} did not take the merge"):
        if not await repository_git(repository, environ).holds(new, old):
            raise RuntimeError("a push is never forced")
        await _refuse_foreign_hooks(repository, environ)
        await git(repository, environ, *arguments, seconds=PUSH_SECONDS)


async def _refuse_foreign_hooks(repository: Path, environ: Environ) -> None:
    """Refuse to push if git's hooks could run files that the owner did not write.

    Hooks run the checkout's scripts, with no sandbox. To skip them could let a secret leave.
    """
    folder = repository / await git(repository, environ, "rev-parse", "--git-path", "hooks")
    # With core.hooksPath the hooks may be tracked, and a clone may have deleted one.
    pattern = r"^(core\.hookspath|hook\..*\.event)$"
    configured = await git(
        repository, environ, "config", "--get-regexp", pattern, no=NO_SUCH_SETTING
    )
    has_hooks = configured or any(os.path.lexists(folder / name) for name in _HOOKS_OF_A_PUSH)
    if has_hooks and await checkout_is_foreign(repository, environ):
        raise Refusal(
            Code.FAILED,
            f"Nothing was pushed. {repository} has a clone's or a pull request's commits checked "
            "out, and its git hooks could run their files. The owner checks out a branch of their "
            "own there; then try again.",
        )


async def _push(proposal: Proposal) -> None:
    """Push exactly the one commit to its branch, and never by force."""
    branch = proposal.branch
    refspec = f"{proposal.commit}:refs/heads/{branch}"
    arguments = (*_PUSH_NOTHING_ELSE, "origin", refspec)
    try:
        await git(proposal.repository, proposal.environ, *arguments, seconds=PUSH_SECONDS)
    except Overdue:
        raise Refusal(
            Code.LIMIT,
            f"The push of {branch} did not finish in {PUSH_SECONDS} s. It is safe to publish "
            f"again, or the owner runs `git push origin {refspec}` on this node.",
        ) from None
    except ProgramFailed as failure:
        # git's hints advise a pull, which is not the caller's to do.
        said = re.sub(r"(?m)\n^hint:.*", "", proposal.mask(str(failure)))
        has_diverged = re.search(r"\((non-fast-forward|fetch first)\)", said)
        advice = _DIVERGED if has_diverged else "Publish again once the cause is fixed."
        raise Refusal(Code.FAILED, f"{branch} was not pushed. {advice} git: {said}") from None
