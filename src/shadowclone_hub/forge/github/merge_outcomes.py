"""What can come of asking GitHub to merge a pull request."""

from enum import StrEnum, auto

import attrs


class Obstacle(StrEnum):
    """Why a pull request was not merged."""

    CLOSED = auto()
    HEAD_MOVED = auto()  # it has another commit, or was merged with another
    OTHER_BASE = auto()
    CI_FAILED = auto()
    CI_UNFINISHED = auto()
    CONFLICTS = auto()
    BEHIND = auto()
    PROTECTED = auto()
    STACKED = auto()  # another pull request would be merged with it
    NO_METHOD = auto()
    UNDECIDED = auto()  # GitHub is still at work, and may yet merge it
    DECLINED = auto()


@attrs.frozen
class PullMerged:
    """The commit is merged, by this call or before it."""

    commit: str | None  # that the base got, if GitHub said


@attrs.frozen
class PullQueued:
    """The commit is in the base's merge queue, which may still turn it down."""


@attrs.frozen
class PullNotMerged:
    """The commit is not merged. `message` names the cause and the next step."""

    why: Obstacle
    message: str
    checks: tuple[str, ...] = ()  # the names of those that fail, or are unfinished


MergeOutcome = PullMerged | PullQueued | PullNotMerged


def not_merged(why: Obstacle, checks: tuple[str, ...] = (), **facts: object) -> PullNotMerged:
    """Word an obstacle with its facts."""
    return PullNotMerged(why, _MESSAGES[why].format(**facts), checks)


_MESSAGES = {
    Obstacle.CLOSED: "Its pull request is closed. Reopen that, or `publish` for a new one.",
    Obstacle.HEAD_MOVED: (
        "Its pull request is at {head}, which is not the commit that was checked. `publish` "
        "brings the two together; then merge again."
    ),
    Obstacle.OTHER_BASE: (
        "Its pull request is onto {actual}, but the work was checked with {expected}. The owner "
        "changes its base on GitHub, or merges it there."
    ),
    Obstacle.CI_FAILED: "CI failed: {names}. {step}",
    Obstacle.CI_UNFINISHED: "CI has not passed yet: {names}. Merge again once it has.",
    Obstacle.CONFLICTS: (
        "GitHub finds that it conflicts with {base}. A `send` with `base` {base} has the agent "
        "resolve that."
    ),
    Obstacle.BEHIND: (
        "{base} takes only branches that are up to date. `send` it `base` {base}, and merge again."
    ),
    Obstacle.PROTECTED: (
        "A protection of {base} holds it back, such as a required review, check or queue. The "
        "owner sees which on the pull request's page, and meets it there."
    ),
    Obstacle.STACKED: "That would merge {others} too. Merge or close that first.",
    Obstacle.NO_METHOD: (
        "The repository's settings and the rules of {base} leave no method of merging. The owner "
        "allows one on GitHub."
    ),
    Obstacle.UNDECIDED: "GitHub is still working on it. Merge again in a moment, which is safe.",
    Obstacle.DECLINED: "GitHub declined the merge. Merge again once the cause is fixed: {said}",
}
