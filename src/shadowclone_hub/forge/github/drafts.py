"""Opens a draft pull request for a branch that was pushed, or updates the open one."""

import re
from urllib.parse import quote

import attrs

from shadowclone_hub.forge.github import description
from shadowclone_hub.forge.github.api import Api
from shadowclone_hub.forge.github.errors import RateLimited
from shadowclone_hub.forge.github.hosts import may_be_github
from shadowclone_hub.forge.github.models import Branch, Draft, Pull, RemoteRepository
from shadowclone_hub.forge.github.places import Place, origin_and_upstream, place_reached
from shadowclone_hub.forge.github.topics import Topic
from shadowclone_hub.forge.origin import remotes
from shadowclone_hub.forge.proposal import Proposal, Published
from shadowclone_hub.forge.unattended import refusing
from shadowclone_hub.model.refusal import Code, Refusal


@attrs.frozen
class _Target:
    """The repository and branch that a new pull request is opened onto."""

    place: Place
    base: str
    warning: str | None = None


def may_be_on_github(origin_url: str) -> bool:
    """Tell whether a URL has the shape of one on GitHub, as those of other servers do too."""
    return Place.of_remote(origin_url) is not None


async def open_or_update_draft(proposal: Proposal, origin_url: str) -> Published:
    """Describe a pushed branch in a pull request, or return a warning that says why not."""
    pushed = f"{proposal.branch} was pushed to origin"
    half_done = f"{pushed}, but its pull request was not opened or updated."
    try:
        with refusing(f"{half_done} It is safe to publish again once the cause is fixed"):
            origin = await place_reached(proposal.repository, proposal.environ, origin_url)
            if origin is None:
                return Published(
                    warning=f"{pushed}, which is not on GitHub, so it has no pull request."
                )
            api = Api(origin.host, proposal.environ)
            if step := await api.missing_login():
                return Published(
                    warning=f"{pushed}. For a pull request, {step}; then publish again.",
                    description_due=may_be_github(origin.host, proposal.environ),
                )
            return await _describe(proposal, api, origin)
    except RateLimited as limit:
        raise Refusal(Code.LIMIT, f"{half_done} {limit}") from None


async def _describe(proposal: Proposal, api: Api, origin: Place) -> Published:
    """Update the description of the branch's open pull request, or else open a draft."""
    origin, upstream = await origin_and_upstream(proposal.repository, api, origin)
    head = f"{origin.owner}:{proposal.branch}"

    for place in dict.fromkeys((upstream, origin)):
        for draft in await api.get(list[Draft], f"{place.path}/pulls", head=head, state="open"):
            body = description.with_section(draft.body or "", _section(proposal, place))
            await api.write(Draft, "PATCH", f"{place.path}/pulls/{draft.number}", {"body": body})
            return Published(pull_request=draft.html_url)

    if not proposal.may_open:
        warning = f"{proposal.branch} was pushed, but its pull request is closed."
        return Published(warning=warning, description_due=True)
    target = await _target(proposal, api, origin, upstream)
    fields = {
        "head": proposal.branch,
        "base": target.base,
        "title": description.inert_title(proposal.mask(proposal.title)) or proposal.branch,
        "body": _section(proposal, target.place),
        "draft": True,
    }
    if target.place != origin:
        # Only a person's own fork can let upstream's maintainers push to it.
        fields |= {"head": head, "head_repo": origin.full_name, "maintainer_can_modify": False}
    draft = await api.write(Draft, "POST", f"{target.place.path}/pulls", fields)
    return Published(pull_request=draft.html_url, warning=target.warning)


def _section(proposal: Proposal, place: Place) -> str:
    """Write our part of the description of a pull request in `place`."""
    link = _link(proposal.topic, place)
    return description.section(
        proposal.commit, link, proposal.reports, proposal.check, proposal.mask
    )


async def _target(proposal: Proposal, api: Api, origin: Place, upstream: Place) -> _Target:
    """Choose what the draft is onto: the clone's base, or the pull request that it began at."""
    if not (proposal.topic and proposal.topic.is_pull):
        remote_names = await remotes(proposal.repository, proposal.environ)
        prefixes = "|".join(map(re.escape, remote_names))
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
    """Return `name` if the repository has that branch, and else its default branch."""
    if name:
        branch = await api.find(Branch, f"{place.path}/branches/{quote(name, safe='')}")
        if branch:
            return branch.name
    return (await api.get(RemoteRepository, place.path)).default_branch


def _link(topic: Topic | None, seen_from: Place) -> str:
    """Write the sentence that ties the draft to the issue or pull request that it began at."""
    if topic is None:
        return ""
    place, number = Place.of_link(topic.url)
    reference = f"#{number}" if place == seen_from else f"{place.full_name}#{number}"
    return f"It builds on {reference}." if topic.is_pull else f"Closes {reference}."
