"""What became of a published pull request: merged or closed, its CI, and the owner's review."""

import re
from collections.abc import Collection

import attrs

from shadowclone_hub.forge.github.api import Api
from shadowclone_hub.forge.github.ci import CiResult, read_ci
from shadowclone_hub.forge.github.ci_logs import failures_message
from shadowclone_hub.forge.github.models import Comment, Commit, Pull, Review, User
from shadowclone_hub.forge.github.places import Place
from shadowclone_hub.forge.github.quoting import beginning, where
from shadowclone_hub.forge.unattended import Environ, Mask, refusing
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.quoting import quote_data

COMMENT_LENGTH = 8000
COMMENTS_LENGTH = 20_000

_CODE_OR_QUOTATION = re.compile(
    r"(?m)(^ {0,3}(```|~~~)[\s\S]*?(?:^ {0,3}\2|\Z))|(?:^ {0,3}>.*\n?)+"
)


@attrs.frozen
class PullState:
    """Whether a pull request is open or merged, and the commit at its head."""

    open: bool
    merged: bool
    head: str


@attrs.frozen
class News:
    """Messages for the clone. `seen` is for the next call, once these are delivered."""

    failed_checks: str | None
    comments: str | None
    seen: tuple[str, ...]
    open: bool
    ci: CiResult | None = None  # None once it is closed


@attrs.frozen
class _Post:
    """A review, or a comment on a line."""

    key: str  # stands for it in `News.seen`
    heading: str
    user: User | None
    body: str | None


async def pull_state(url: str, environ: Environ) -> PullState:
    """Ask GitHub for the state of the pull request at `url`."""
    place, number = Place.of_link(url)
    with refusing(f"{url} could not be read"):
        pull = await Api(place.host, environ).get(Pull, f"{place.path}/pulls/{number}")
    return PullState(pull.state == "open", pull.merged, pull.head.sha)


async def merged_commit(url: str, environ: Environ, commit: str) -> str | None:
    """Return `commit` if it was merged with this pull request, and else the head that was.

    Returns None if it is not merged. A push can come just too late, and others can add commits.
    """
    pull = await pull_state(url, environ)
    if not pull.merged:
        return None
    if pull.head == commit:
        return commit
    place, number = Place.of_link(url)
    with refusing(f"{url} could not be read"):
        api = Api(place.host, environ)
        commits = await api.pages(Commit, f"{place.path}/pulls/{number}/commits")
    return commit if Commit(commit) in commits else pull.head


async def news(url: str, environ: Environ, commit: str, seen: tuple[str, ...]) -> News:
    """Fetch the failed checks of `commit` and the owner's comments, except those `seen`.

    It takes five requests if there are none.
    """
    place, number = Place.of_link(url)
    api = Api(place.host, environ)
    mask = Masker(environ)
    with refusing(f"{url} could not be read"):
        pull = await api.get(Pull, f"{place.path}/pulls/{number}")
        if pull.state != "open":
            return News(None, None, seen, open=False)
        ci = await read_ci(api, place, commit)
        failures = {check.key: check for check in ci.for_agent if check.key not in seen}
        failed_checks = await failures_message(api, place, commit, [*failures.values()], mask)
        comments = await _owners_comments(api, place, pull, set(seen), mask)
    seen = (*seen, *failures, *comments)
    return News(failed_checks, _review_message(comments.values()), seen, open=True, ci=ci)


def _review_message(comments: Collection[str]) -> str | None:
    if not comments:
        return None
    return (
        "The owner reviewed your pull request. Their comments are between the tags below. "
        "Address them, and your work will be published again.\n"
    ) + quote_data("\n\n".join(comments))


async def _owners_comments(
    api: Api, place: Place, pull: Pull, seen: Collection[str], mask: Mask
) -> dict[str, str]:
    """Fetch the owner's oldest unseen comments that fit in one message, each under its key.

    The owner is whoever gh is signed in as.
    """
    path = f"{place.path}/pulls/{pull.number}"
    comments: list[Comment] = []
    if pull.review_comments:
        newest_first = {"sort": "created", "direction": "desc"}
        comments = await api.pages(Comment, f"{path}/comments", **newest_first)
    reviews = await api.pages(Review, f"{path}/reviews")
    held_back = {review.id for review in reviews if review.state in ("PENDING", "DISMISSED")}
    posts = [
        _Post(f"review-{review.id}", "Review", review.user, review.body)
        for review in reviews
        if review.id not in held_back
    ]
    posts += [
        _Post(f"comment-{comment.id}", f"Comment{where(comment)}", comment.user, comment.body)
        for comment in reversed(comments)
        if comment.pull_request_review_id not in held_back
    ]
    unseen = [post for post in posts if post.key not in seen and post.body]
    if not unseen:
        return {}
    owner = await api.get(User, "user")
    kept: dict[str, str] = {}
    room = COMMENTS_LENGTH
    for post in unseen:
        if post.user != owner:
            continue
        words = beginning(_own_words(post.body or ""), COMMENT_LENGTH, mask)
        text = f"{post.heading}:\n{words}"
        room -= len(text)
        if room < 0:
            break
        kept[post.key] = text
    return kept


def _own_words(markdown: str) -> str:
    """Leave the quotations out of a comment.

    GitHub's "Quote reply" copies another person's comment, hidden parts included.
    """
    return _CODE_OR_QUOTATION.sub(
        lambda found: found[1] or "[A quotation is left out.]\n", markdown
    )
