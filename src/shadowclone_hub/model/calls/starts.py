"""The calls that make clones, now or at set times."""

from typing import Annotated

import attrs

from shadowclone_hub.model.calls.common import BaseWrite, ConfirmArgument, EffortArgument
from shadowclone_hub.model.calls.terms import LAST, MAX_TEXT, MAX_TITLE, MOST_ENTRANTS
from shadowclone_hub.model.fields import Caseless, Choice, Entrants, Flag, Name, Ordinal, Prose
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import invalid


@attrs.frozen(kw_only=True)
class Start(BaseWrite):
    """Queue a new clone, or a race of several."""

    operation = "start"
    node: Annotated[str | None, Caseless("the machine or pool to run on")] = None
    task: Annotated[str | None, Prose("all that the agent must know", MAX_TEXT)] = None
    repository: Annotated[
        str | None, Name("a registered name, never a path; optional if there is only one")
    ] = None
    title: Annotated[str | None, Prose("a short name for lists", MAX_TITLE)] = None
    agent: Annotated[str | None, Caseless("an agent; the repository's own by default")] = None
    model: Annotated[str | None, Name("a model; the agent's own by default")] = None
    base: Annotated[
        str | None, Name("a branch, tag, commit or origin/NAME; else the default branch")
    ] = None
    kind: Annotated[
        Kind,
        Choice(
            "change (the default) edits; question only reads and answers; plan waits for "
            "approval before it edits; review (with from or pull, and no task) gives findings",
            [*Kind],
        ),
    ] = Kind.CHANGE
    effort: EffortArgument = None
    issue: Annotated[int | None, Ordinal("a GitHub issue to work on", essential=True)] = None
    pull: Annotated[int | None, Ordinal("a GitHub pull request to work on", essential=True)] = None
    from_: Annotated[
        str | None,
        Caseless(
            f'go on from the work and conversation of this clone or desk session, or the "{LAST}" '
            "session",
            essential=True,
        ),
    ] = None
    agents: Annotated[
        tuple[str, ...],
        Entrants(
            f"race 2 to {MOST_ENTRANTS} agents, each AGENT or AGENT:MODEL",
            essential=True,
        ),
    ] = ()
    publish: Annotated[bool, Flag("publish it once it is done")] = False
    confirm: ConfirmArgument = None

    def __attrs_post_init__(self) -> None:
        if self.publish and self.kind in (Kind.QUESTION, Kind.REVIEW):
            raise invalid(f"A {self.kind} changes nothing. Leave out `publish`.", "publish", "kind")
        if self.kind == Kind.REVIEW and not (self.from_ or self.pull):
            raise invalid("A review needs `from` or `pull`, to say what it is of.", "from", "pull")
        if not (self.task or self.issue or self.pull or self.kind == Kind.REVIEW):
            raise invalid(
                "`start` needs `task`, unless it has an `issue` or a `pull`.",
                "task",
                "issue",
                "pull",
            )
        if self.issue and self.pull:
            raise invalid(
                "Pass `issue` or `pull`, not both. Name the other one in the `task`.",
                "issue",
                "pull",
                "task",
            )
        if self.from_ and self.pull:
            raise invalid(
                "`from` and `pull` each say where the work starts. Pass only one.", "from", "pull"
            )
        if self.agents and (self.agent or self.model):
            raise invalid(
                "Leave out `agent` and `model`: each of `agents` is AGENT:MODEL or AGENT.",
                "agent",
                "model",
                "agents",
            )
        if self.agents and not 2 <= len(self.agents) <= MOST_ENTRANTS:
            raise invalid(
                f"`agents` takes 2 to {MOST_ENTRANTS} entries, and has {len(self.agents)}. "
                "For one clone, pass `agent`.",
                "agents",
                "agent",
            )


@attrs.frozen(kw_only=True)
class Schedule(Start):
    """Have a `start` made at set times. With only an `id`, end that schedule's pause."""

    operation = "schedule"
    when: Annotated[str | None, Name("cron, or one RFC 3339 time", essential=True)] = None
    timezone: Annotated[str | None, Name("such as Asia/Tokyo; else the node's")] = None
    id: Annotated[str | None, Caseless("one to resume")] = None

    def __attrs_post_init__(self) -> None:
        if self.id:
            given = {name for name, value in attrs.asdict(self).items() if value}
            if given - {"id", "node", "request_id", "kind"} or self.kind != Kind.CHANGE:
                raise invalid(
                    "With an `id`, `schedule` only ends a pause. To change a schedule, `stop` it "
                    "and make another."
                )
        elif self.when is None:
            raise invalid('`schedule` needs `when`, such as "0 3 * * *" for 03:00 daily.', "when")
        else:
            super().__attrs_post_init__()
