"""`publish`: push a clone's branch to `origin`, and describe it in a draft pull request.

A publish that failed half way can be repeated: neither step does anything twice.
"""

import os
import re
from pathlib import Path

from shadowclone_hub.base.programs import Overdue, ProgramFailed
from shadowclone_hub.forge.github.drafts import open_or_update_draft
from shadowclone_hub.forge.origin import origin_url
from shadowclone_hub.forge.proposal import Proposal, Published
from shadowclone_hub.forge.unattended import Environ, git, refusing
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
    "origin has commits there that the clone has not, and a push is never forced. If the owner "
    "took those out on purpose, they force that push themselves, or delete the branch on origin. "
    "If not, they merge the two. Then publish again."
)


async def publish(proposal: Proposal) -> Published:
    """Push the branch to origin and, where that is a GitHub, open or update its pull request.

    Raises `Refusal` with the cause, which says so if the branch was pushed by then.
    """
    with refusing("Nothing was pushed"):
        url = await origin_url(proposal.repository, proposal.environ)
        await _refuse_foreign_hooks(proposal.repository, proposal.environ)
    await _push(proposal)
    return await open_or_update_draft(proposal, url)


async def _refuse_foreign_hooks(repository: Path, environ: Environ) -> None:
    """Refuse to push if git's hooks could run files that the owner did not write.

    Hooks run the checkout's scripts, with no sandbox. To skip them could let a secret leave.
    """
    folder = repository / await git(repository, environ, "rev-parse", "--git-path", "hooks")
    # With core.hooksPath the hooks may be tracked, and a clone may have deleted one.
    pattern = r"^(core\.hookspath|hook\..*\.event)$"
    configured = await git(repository, environ, "config", "--get-regexp", pattern, no=1)
    has_hooks = configured or any(os.path.lexists(folder / name) for name in _HOOKS_OF_A_PUSH)
    if has_hooks and await checkout_is_foreign(repository, environ):
        raise Refusal(
            Code.FAILED,
            f"Nothing was pushed. {repository} has a clone's or a pull request's commits checked "
            "out, and its git hooks could run their files. The owner checks out a branch of their "
            "own there; then publish again.",
        )


async def _push(proposal: Proposal) -> None:
    """Push exactly the one commit to its branch, and never by force."""
    branch = proposal.branch
    arguments = (*_PUSH_NOTHING_ELSE, "origin", f"{proposal.commit}:refs/heads/{branch}")
    try:
        await git(proposal.repository, proposal.environ, *arguments, seconds=PUSH_SECONDS)
    except Overdue:
        raise Refusal(
            Code.LIMIT,
            f"The push of {branch} did not finish in {PUSH_SECONDS} s. It is safe to publish "
            f"again, or the owner runs `git push origin {branch}` on this node.",
        ) from None
    except ProgramFailed as failure:
        # git's hints advise a pull, which is not the caller's to do.
        said = re.sub(r"(?m)\n^hint:.*", "", proposal.mask(str(failure)))
        has_diverged = re.search(r"\((non-fast-forward|fetch first)\)", said)
        advice = _DIVERGED if has_diverged else "Publish again once the cause is fixed."
        raise Refusal(Code.FAILED, f"{branch} was not pushed. {advice} git: {said}") from None
