"""What Claude Code says of its tokens, its cost and its login's quota."""

from shadowclone_hub.agents.driver import Events, Json, QuotaSeen, Used
from shadowclone_hub.agents.shapes import amount, count, moment, tables
from shadowclone_hub.model.results import Usage

_INPUT_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def usage_in(result: Json) -> Events:
    """Report what the process has spent so far, on all models, if its result says."""
    by_model = result.get("modelUsage")
    if not isinstance(by_model, dict):
        return
    models = tables(by_model)
    taken = sum(count(model.get(name)) for model in models for name in _INPUT_COUNTS)
    given = sum(count(model.get("outputTokens")) for model in models)
    cost_usd = amount(result.get("total_cost_usd"))
    yield Used(Usage(input_tokens=count(taken), output_tokens=count(given), cost_usd=cost_usd))


def quota_in(limit: Json) -> Events:
    """Report the fullest of the usage windows in a rate limit's description."""
    if limit.get("status") == "rejected":
        yield QuotaSeen(100, moment(limit.get("resetsAt")))
        return
    seen = []
    for window in [*tables(limit.get("unifiedWindows")), limit]:
        used = amount(window.get("utilization"))
        if used is not None:
            seen.append(QuotaSeen(used * 100, moment(window.get("resetsAt"))))
    if seen:
        fullest = max(seen, key=lambda quota: quota.used_percent)
        yield QuotaSeen(min(100, round(fullest.used_percent, 1)), fullest.resets_at)
