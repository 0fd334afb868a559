"""The fields that we read of GitHub's answers, under GitHub's names."""

from typing import Any

import attrs


@attrs.frozen
class User:
    """An account."""

    login: str


@attrs.frozen
class FullName:
    """A repository, known only as `owner/name`."""

    full_name: str = attrs.field(validator=attrs.validators.matches_re(r"[\w-]+/[\w.-]+"))


@attrs.frozen
class RemoteRepository(FullName):
    """A repository, with its default branch."""

    default_branch: str
    parent: FullName | None = None  # of a fork


@attrs.frozen
class Branch:
    """A branch that exists."""

    name: str


@attrs.frozen
class Issue:
    """An issue, or what a pull request has in common with one."""

    number: int
    html_url: str
    title: str
    state: str
    body: str | None = None
    user: User | None = None  # None once the account is deleted
    comments: int = 0
    pull_request: dict[str, Any] | None = None  # every pull request is an issue too


@attrs.frozen
class Side:
    """The head or the base of a pull request."""

    ref: str
    sha: str
    repo: FullName | None = None  # None once the fork is deleted


@attrs.frozen(kw_only=True)
class Pull(Issue):
    """A pull request."""

    head: Side
    base: Side
    merged: bool
    review_comments: int = 0


@attrs.frozen
class Draft:
    """A pull request of ours."""

    number: int
    html_url: str
    body: str | None = None


@attrs.frozen
class Comment:
    """A comment on an issue, or on a line of a pull request."""

    id: int
    body: str | None = None
    user: User | None = None
    created_at: str = ""
    path: str | None = None
    line: int | None = None
    original_line: int | None = None
    pull_request_review_id: int | None = None


@attrs.frozen
class Review:
    """A review of a pull request, without its comments on lines."""

    id: int
    state: str
    body: str | None = None
    user: User | None = None
    submitted_at: str | None = None


@attrs.frozen
class App:
    """The app that made a check run, such as GitHub Actions."""

    slug: str | None = None


@attrs.frozen
class Output:
    """What a check run says of its result."""

    title: str | None = None
    summary: str | None = None
    text: str | None = None


@attrs.frozen
class CheckRun:
    """One CI job, as the Checks API reports it."""

    id: int
    name: str
    conclusion: str | None = None
    output: Output = Output()
    app: App | None = None


@attrs.frozen
class CommitStatus:
    """One CI result, as the older Statuses API reports it."""

    id: int
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None
