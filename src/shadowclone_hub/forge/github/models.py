"""The fields that we read of GitHub's answers, under GitHub's names."""

from typing import Any

import attrs


@attrs.frozen
class User:
    login: str


@attrs.frozen
class FullName:
    full_name: str = attrs.field(validator=attrs.validators.matches_re(r"[\w-]+/[\w.-]+"))


@attrs.frozen
class RemoteRepository(FullName):
    default_branch: str
    parent: FullName | None = None  # of a fork


@attrs.frozen
class Branch:
    name: str


@attrs.frozen
class Issue:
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
    ref: str
    sha: str
    repo: FullName | None = None  # None once the fork is deleted


@attrs.frozen(kw_only=True)
class Pull(Issue):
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
    """Of an issue, or on a line of a pull request."""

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
    id: int
    state: str
    body: str | None = None
    user: User | None = None
    submitted_at: str | None = None


@attrs.frozen
class App:
    slug: str | None = None


@attrs.frozen
class Output:
    title: str | None = None
    summary: str | None = None
    text: str | None = None


@attrs.frozen
class CheckRun:
    id: int
    name: str
    conclusion: str | None = None
    output: Output = Output()
    app: App | None = None


@attrs.frozen
class CommitStatus:
    id: int
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None
