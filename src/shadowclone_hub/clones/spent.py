"""What each of a clone's turns has spent, for the totals of `list`."""

from shadowclone_hub.base.database import Database
from shadowclone_hub.model.results import MOST_SPENT, Spent, Usage


def spent_by(db: Database, id: str) -> tuple[Spent, ...]:
    """List the turns that spent anything, undone ones too. Past a limit, the oldest are one."""
    sql = "SELECT ended_at, usage FROM turns WHERE clone_id = ? AND usage NOT NULL ORDER BY number"
    turns = db.all(Spent, sql, id)
    if len(turns) <= MOST_SPENT:
        return tuple(turns)
    oldest = turns[: 1 - MOST_SPENT]
    costs = [turn.usage.cost_usd for turn in oldest if turn.usage.cost_usd is not None]
    together = Usage(
        input_tokens=sum(turn.usage.input_tokens for turn in oldest),
        output_tokens=sum(turn.usage.output_tokens for turn in oldest),
        cost_usd=sum(costs) if costs else None,
    )
    return Spent(oldest[-1].ended_at, together), *turns[len(oldest) :]
