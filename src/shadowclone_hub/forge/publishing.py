"""`publish`: push a clone's branch to `origin`, and describe it in a draft pull request.

A publish that failed half way can be repeated: neither step does anything twice.
"""

import os
import re
from pathlib import Path
from urllib.parse import quote

import attrs

from shadowclone_hub.base.programs import Overdue, ProgramFailed
from shadowclone_hub.forge.github import description
from shadowclone_hub.forge.github.api import Api, RateLimited, refusing
from shadowclone_hub.forge.github.models import Branch, Draft, Pull, RemoteRepository
from shadowclone_hub.forge.github.places import Place, origin_and_upstream, origin_url, remotes
from shadowclone_hub.forge.github.quoting import Mask
from shadowclone_hub.forge.github.topics import Topic
from shadowclone_hub.forge.unattended import Environ, git
from shadowclone_hub.git.trust import checkout_is_foreign
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Check

PUSH_SECONDS = 120
_HOOKS_OF_A_PUSH = ("pre-push", "reference-transaction")

# Undoes each setting of the owner's that would push more, force, merge or ask for a passphrase.
_PUSH_NOTHING_ELSE = (
    *("-c", "remote.origin.mirror=false", "-c", "push.pushOption="),
    *("push", "--no-follow-tags", "--recurse-submodules=no", "--no-signed"),
)


@attrs.frozen(kw_only=True)
class Proposal:
    repository: Path
    environ: Environ = attrs.field(repr=False)
    branch: str
    commit: str
    base_ref: str
    title: str
    report: str | None
    check: Check | None
    topic: Topic | None = None
    mask: Mask = attrs.field(repr=False)
    may_open: bool = True  # if not, it only updates a pull request that is still open


@attrs.frozen(kw_only=True)
class Published:
    pull_request: str | None = None
    warning: str | None = None  # why there is no pull request, or why it is not where expected


@attrs.frozen
class _Target:
    place: Place
    base: str
    warning: str | None = None


async def publish(proposal: Proposal) -> Published:
    """Raises `Refusal` with the cause, and says so if the branch was pushed by then."""
    with refusing("Nothing was pushed"):
        origin = Place.of_remote(await origin_url(proposal.repository, proposal.environ))
        await _refuse_foreign_hooks(proposal.repository, proposal.environ)
    await _push(proposal)
    pushed = f"{proposal.branch} was pushed to origin"
    if origin is None:
        return Published(warning=f"{pushed}, which is not on GitHub, so it has no pull request.")
    api = Api(origin.host, proposal.environ)
    half_done = f"{pushed}, but its pull request was not opened or updated."
    try:
        with refusing(f"{half_done} It is safe to publish again once the cause is fixed"):
            if step := await api.missing_login():
                return Published(
                    warning=f"{pushed}. For a pull request, {step}; then publish again."
                )
            return await _describe(proposal, api, origin)
    except RateLimited as limit:
        raise Refusal(Code.LIMIT, f"{half_done} {limit}") from None


async def _refuse_foreign_hooks(repository: Path, environ: Environ) -> None:
    """Hooks run the checkout's scripts, with no sandbox. To skip them could let a secret leave."""
    folder = repository / await git(repository, environ, "rev-parse", "--git-path", "hooks")
    # With core.hooksPath the hooks may be tracked, and a clone may have deleted one.
    pattern = r"^(core\.hookspath|hook\..*\.event)$"
    configured = await git(repository, environ, "config", "--get-regexp", pattern, no=1)
    has_hooks = configured or any(os.path.lexists(folder / name) for name in _HOOKS_OF_A_PUSH)
    if has_hooks and await checkout_is_foreign(repository, environ):
        raise Refusal(
            Code.INVALID,
            f"Nothing was pushed. {repository} has a clone's or a pull request's commits checked "
            "out, and its git hooks could run their files. The owner checks out a branch of their "
            "own there; then publish again.",
        )


async def _push(proposal: Proposal) -> None:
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
        advice = (
            "origin has commits there that the clone has not, and a push is never forced. If the "
            "owner took those out on purpose, they force that push themselves, or delete the "
            "branch on origin. If not, they merge the two. Then publish again."
            if re.search(r"\((non-fast-forward|fetch first)\)", said)
            else "Publish again once the cause is fixed."
        )
        raise Refusal(Code.INVALID, f"{branch} was not pushed. {advice} git: {said}") from None


async def _describe(proposal: Proposal, api: Api, origin: Place) -> Published:
    origin, upstream = await origin_and_upstream(proposal.repository, api, origin)
    head = f"{origin.owner}:{proposal.branch}"

    def section(place: Place) -> str:
        link = _link(proposal.topic, place)
        return description.section(
            proposal.commit, link, proposal.report, proposal.check, proposal.mask
        )

    for place in dict.fromkeys((upstream, origin)):
        for draft in await api.get(list[Draft], f"{place.path}/pulls", head=head, state="open"):
            body = description.with_section(draft.body or "", section(place))
            await api.write(Draft, "PATCH", f"{place.path}/pulls/{draft.number}", {"body": body})
            return Published(pull_request=draft.html_url)

    if not proposal.may_open:
        return Published(warning=f"{proposal.branch} was pushed, but its pull request is closed.")
    target = await _target(proposal, api, origin, upstream)
    fields = {
        "head": proposal.branch,
        "base": target.base,
        "title": description.inert_title(proposal.mask(proposal.title)) or proposal.branch,
        "body": section(target.place),
        "draft": True,
    }
    if target.place != origin:
        # Only a person's own fork can let upstream's maintainers push to it.
        fields |= {"head": head, "head_repo": origin.full_name, "maintainer_can_modify": False}
    draft = await api.write(Draft, "POST", f"{target.place.path}/pulls", fields)
    return Published(pull_request=draft.html_url, warning=target.warning)


async def _target(proposal: Proposal, api: Api, origin: Place, upstream: Place) -> _Target:
    if not (proposal.topic and proposal.topic.is_pull):
        prefixes = "|".join(map(re.escape, await remotes(proposal.repository, proposal.environ)))
        name = re.sub(rf"^(refs/heads/|(refs/remotes/)?({prefixes})/)", "", proposal.base_ref)
        return _Target(upstream, await _branch_or_default(api, upstream, name))
    place, number = Place.of_link(proposal.topic.url)
    pull = await api.get(Pull, f"{place.path}/pulls/{number}")
    holder = pull.head.repo and place.beside(pull.head.repo)
    if pull.state == "open" and holder and holder in (origin, upstream):
        return _Target(holder, pull.head.ref)
    why = "is no longer open" if pull.state != "open" else "comes from someone else's fork"
    return _Target(
        upstream,
        await _branch_or_default(api, upstream, pull.base.ref),
        f"Pull request {number} {why}, so the draft is not onto its branch but onto its base, and "
        "holds its commits too.",
    )


async def _branch_or_default(api: Api, place: Place, name: str) -> str:
    if name and (branch := await api.find(Branch, f"{place.path}/branches/{quote(name, safe='')}")):
        return branch.name
    return (await api.get(RemoteRepository, place.path)).default_branch


def _link(topic: Topic | None, seen_from: Place) -> str:
    if topic is None:
        return ""
    place, number = Place.of_link(topic.url)
    reference = f"{'' if place == seen_from else place.full_name}#{number}"
    return f"It builds on {reference}." if topic.is_pull else f"Closes {reference}."
