"""The limits on what this node spends: `daily-usd`, `daily-clones` and `unattended-quota`."""

from collections.abc import Sequence
from datetime import timedelta

from shadowclone_hub.clones.records import Clone
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.schedules import HoldUp

_DAY = timedelta(days=1)


def note_cost(store: Store, usd: float) -> None:
    """Count money that an agent has reported. It is kept apart, so it outlasts its clone."""
    now = store.clock()
    store.db.run("DELETE FROM costs WHERE at < ?", now - 7 * _DAY)
    store.db.run("INSERT INTO costs VALUES (?, ?)", now, usd)


def why_over_budget(store: Store) -> str | None:
    """Say so if the cost of 24 hours has passed `daily-usd`, so that no turn may begin."""
    limit = store.settings().daily_usd
    if limit is None:
        return None
    now = store.clock()
    # What was spent while the clock was ahead counts too.
    sql = "SELECT total(usd) FROM costs WHERE at > ? AND at < ?"
    spent = round(store.db.value(sql, now - _DAY, now + _DAY), 9)
    if spent <= limit:
        return None
    return f"This node has spent ${spent:.2f} in 24 hours, past its daily-usd of {limit:g}."


def why_not_counted(store: Store, clone: Clone) -> str | None:
    """Say so if the owner has set `daily-usd`, and this clone's latest turn has escaped it."""
    turn = store.turns.latest(clone.id)
    if store.settings().daily_usd is None or turn is None:
        return None
    if turn.usage and turn.usage.cost_usd is not None:
        return None
    return f"{clone.agent.name} reported no cost, so daily-usd does not limit what it spends."


def require_budget(store: Store) -> None:
    """Refuse a new turn while the budget is spent."""
    if cause := why_over_budget(store):
        advice = "Wait, or have the owner run `shadowclone-hub config set daily-usd N`."
        raise Refusal(Code.LIMIT, f"{cause} So no turn begins. {advice}")


def schedules_must_wait(store: Store, agents: Sequence[str]) -> tuple[HoldUp, str] | None:
    """Name the limit that keeps a schedule from starting a clone for each of these agents."""
    if cause := why_over_budget(store):
        return HoldUp.DAILY_USD, cause
    settings = store.settings()
    now = store.clock()
    sql = "SELECT count(*), count(schedule) FROM clones WHERE created_at > ? AND created_at < ?"
    [(started, scheduled)] = store.db.rows(sql, now - _DAY, now + _DAY)
    limit = settings.daily_clones
    if scheduled + len(agents) > limit // 2:
        cause = f"Schedules may start {limit // 2} clones in 24 hours, half of daily-clones."
        return HoldUp.DAILY_CLONES, cause
    if started + len(agents) > limit:
        cause = f"This node may start {limit} clones in 24 hours (daily-clones)."
        return HoldUp.DAILY_CLONES, cause
    for quota in store.quota():
        counts = quota.agent in agents and (quota.resets_at is None or quota.resets_at > now)
        if counts and (quota.used_percent or 0) > settings.unattended_quota:
            used = f"{quota.agent} has used {quota.used_percent:g}% of its quota"
            return HoldUp.QUOTA, f"{used}, past unattended-quota ({settings.unattended_quota:g})."
    return None
