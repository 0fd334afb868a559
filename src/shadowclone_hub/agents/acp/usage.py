"""What an ACP agent says of its tokens and its cost."""

from shadowclone_hub.agents.driver import Events, Json, Used
from shadowclone_hub.agents.shapes import amount, count, table
from shadowclone_hub.model.results import Usage


def tokens_in(result: Json) -> Events:
    """Report the tokens of one prompt, if its result has them."""
    usage = result.get("usage")
    if isinstance(usage, dict):
        taken = count(usage.get("inputTokens"))
        given = count(usage.get("outputTokens"))
        yield Used(Usage(input_tokens=taken, output_tokens=given), running_total=False)


def cost_in(update: Json) -> Events:
    """Report what the session has cost so far, if an update gives that in dollars."""
    cost = table(update, "cost")
    cost_usd = amount(cost.get("amount"))
    if cost.get("currency") == "USD" and cost_usd is not None:
        yield Used(Usage(cost_usd=cost_usd))
