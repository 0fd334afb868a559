"""The fields that we read of GitHub's answers, under GitHub's names."""

from datetime import datetime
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
    # Not every login is shown these.
    allow_squash_merge: bool | None = None
    allow_merge_commit: bool | None = None
    allow_rebase_merge: bool | None = None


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


@attrs.frozen
class Ref:
    """A branch, known only by its name."""

    ref: str


@attrs.frozen
class Stack:
    """A pull request's place in a stack, where 1 is the bottom."""

    position: int | None = None
    base: Ref | None = None


@attrs.frozen(kw_only=True)
class Pull(Issue):
    """A pull request."""

    head: Side
    base: Side
    merged: bool
    review_comments: int = 0
    node_id: str = ""
    draft: bool = False
    updated_at: datetime | None = None
    mergeable: bool | None = None  # None until GitHub has computed it
    mergeable_state: str = "unknown"
    merge_commit_sha: str | None = None  # of a trial merge, until it is merged
    stack: Stack | None = None


@attrs.frozen
class ListedPull:
    """A pull request in a list, which has fewer fields."""

    number: int
    head: Side


@attrs.frozen
class Commit:
    """A commit of a pull request."""

    sha: str


@attrs.frozen
class RuleParameters:
    """The settings of a rule."""

    allowed_merge_methods: list[str] | None = None


@attrs.frozen
class Rule:
    """A rule that holds for a branch."""

    type: str
    parameters: RuleParameters | None = None


@attrs.frozen
class MergeDetails:
    """What GitHub says of a merge."""

    message: str | None = None
    uuid: str | None = None  # while it is pending
    sha: str | None = None  # once it is merged


@attrs.frozen
class MergeRequest:
    """A merge that GitHub carries out in the background."""

    status: str  # pending, merged, enqueued or failed
    details: MergeDetails = MergeDetails()


@attrs.frozen
class QueryError:
    """One error of a GraphQL answer."""

    message: str
    type: str | None = None
    extensions: dict[str, Any] | None = None

    @property
    def code(self) -> str:
        """The word for its kind, which is in one of two places."""
        return str(self.type or (self.extensions or {}).get("code"))


@attrs.frozen
class QueryAnswer:
    """A GraphQL answer, without its data."""

    errors: list[QueryError] | None = None


@attrs.frozen
class Draft:
    """A pull request of ours. Its address is stored, and shown to the owner as a link."""

    number: int
    html_url: str = attrs.field(
        validator=attrs.validators.matches_re(r"https?://[!-~]{1,370}/pull/[0-9]{1,10}")
    )
    body: str | None = None


@attrs.frozen
class Comment:
    """A comment on an issue, or on a line of a pull request."""

    id: int
    body: str | None = None
    user: User | None = None
    created_at: str = ""
    path: str | None = None
    line: int | None = None  # the last of its range, or None once it is outdated
    start_line: int | None = None
    original_line: int | None = None
    original_start_line: int | None = None
    side: str | None = None  # LEFT is the file before the change
    start_side: str | None = None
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
class Suite:
    """The check runs of one app, or of one workflow run."""

    id: int


@attrs.frozen
class WorkflowRun:
    """One run of a workflow of GitHub Actions."""

    id: int
    workflow_id: int
    event: str
    name: str | None = None
    path: str = ""
    conclusion: str | None = None
    check_suite_id: int | None = None


@attrs.frozen
class Job:
    """One job of a workflow run. It has the id of its check run."""

    id: int
    name: str
    conclusion: str | None = None
    steps: list[Any] | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None


@attrs.frozen
class Annotation:
    """A remark on a check run."""

    message: str | None = None


@attrs.frozen
class CheckRun:
    """One CI job, as the Checks API reports it."""

    id: int
    name: str
    conclusion: str | None = None
    output: Output = Output()
    app: App | None = None
    check_suite: Suite | None = None


@attrs.frozen
class CommitStatus:
    """One CI result, as the older Statuses API reports it."""

    id: int
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None
