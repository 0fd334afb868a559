"""The kinds of clone. All that differs between them is in one table."""

from enum import StrEnum

import attrs

from shadowclone_hub.model.reports import REPORTS_FOLDER


@attrs.frozen(kw_only=True)
class Traits:
    writes: bool  # it may change files, and so has a setup, a check and a branch
    must_plan: bool  # each turn ends in a plan, which waits for approval
    may_plan: bool  # a plan that the agent proposes waits for approval, and is no mere report
    briefing: str  # what the agent is told of its job
    on_becoming: str  # what it is told when a `send` with no text makes it this kind


class Kind(StrEnum):
    CHANGE = "change"
    QUESTION = "question"
    PLAN = "plan"

    @property
    def traits(self) -> Traits:
        return _TRAITS[self]


_TRAITS = {
    Kind.CHANGE: Traits(
        writes=True,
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
        must_plan=False,
        may_plan=False,
        briefing="Only read, and change nothing. Your last message is the answer that they see.",
        on_becoming="From now on, only read and answer.",
    ),
    Kind.PLAN: Traits(
        writes=False,
        must_plan=True,
        may_plan=True,
        briefing="Only read, and change nothing. End with a plan for them to approve.",
        on_becoming="Propose a plan for what is left to do.",
    ),
}
