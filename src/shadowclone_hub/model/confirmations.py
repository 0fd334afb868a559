"""Sentences of a notice which only say that a call did as it was asked, and so warn of nothing."""

REMEMBERED = "It is allowed for the repository from now on."
HOW_TO_FORGET = (
    "On its machine, `shadowclone-hub repo list` shows that, and `repo add --forget` takes it back."
)
PREVIEW_STARTS = "The preview starts, at the url that `preview` gave."
PREVIEW_DENIED = "That denied the preview."
PLAN_APPROVED = "That approved the plan, and the words went to the agent with the approval."
_ALL = (PLAN_APPROVED, PREVIEW_STARTS, PREVIEW_DENIED, REMEMBERED, HOW_TO_FORGET)


def split_notice(notice: str) -> tuple[str, str]:
    """Return what a notice confirms, and what it warns of."""
    found = [sentence for sentence in _ALL if sentence in notice]
    for sentence in found:
        notice = notice.replace(f" {sentence}", "").replace(sentence, "")
    return " ".join(found), notice.strip()
