"""The kinds of clone. All that differs between them is in one table."""

from enum import StrEnum

import attrs

from shadowclone_hub.model import findings
from shadowclone_hub.model.reports import REPORTS_FOLDER


@attrs.frozen(kw_only=True)
class Traits:
    """What clones of one kind may do, and what their agent is told."""

    writes: bool  # its changes are saved, and so it has a check and a branch
    builds: bool  # it may change the files of its workspace, which has had the setup
    must_plan: bool  # each turn ends in a plan, which waits for approval
    may_plan: bool  # a plan that the agent proposes waits for approval, and is no mere report
    briefing: str  # what the agent is told of its job
    # What it is told when a `send` with no text makes it this kind. None if no `send` can.
    on_becoming: str | None


class Kind(StrEnum):
    """What a clone is for."""

    CHANGE = "change"
    QUESTION = "question"
    PLAN = "plan"
    REVIEW = "review"

    @property
    def traits(self) -> Traits:
        """Its row of the table."""
        return _TRAITS[self]


_TRAITS = {
    Kind.CHANGE: Traits(
        writes=True,
        builds=True,
        must_plan=False,
        may_plan=True,
        briefing=(
            "Whatever your copy holds when your turn ends is saved for the owner, so "
            "stay on this branch and do not push. Every process that you started ends with your "
            f"turn. Put reports and pictures that are only for the owner into {REPORTS_FOLDER}/ at "
            "the top of your copy: they can read those, and you never commit them. End with a "
            "short report of what you did and what is left."
        ),
        on_becoming="You may change files now. Do the work.",
    ),
    Kind.QUESTION: Traits(
        writes=False,
        builds=False,
        must_plan=False,
        may_plan=False,
        briefing="Only read, and change nothing. Your last message is the answer that they see.",
        on_becoming="From now on, only read and answer.",
    ),
    Kind.PLAN: Traits(
        writes=False,
        builds=False,
        must_plan=True,
        may_plan=True,
        briefing="Only read, and change nothing. End with a plan for them to approve.",
        on_becoming="Propose a plan for what is left to do.",
    ),
    Kind.REVIEW: Traits(
        writes=False,
        builds=True,
        must_plan=False,
        may_plan=False,
        briefing=(
            "You review a change that someone else made. Find what is wrong with it: where it "
            "fails its task, breaks something, is unsafe or lacks a test. Take no report on "
            "trust. You may build, test and try things here, but nothing that you write is kept, "
            "so fix nothing and do not push. Begin your last message with your verdict in one "
            f"line, and end it with {findings.FORMAT}"
        ),
        on_becoming=None,
    ),
}
