"""Takes the findings from a review's last message."""

from shadowclone_hub.base.data import Malformed
from shadowclone_hub.clones.records import Delivery
from shadowclone_hub.model.findings import FORMAT, findings_in, has_json_block
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.journal import Journal

_ASK_AGAIN = f"Your findings could not be read as data. Answer with nothing but {FORMAT}"
_UNREAD = "Its findings could not be read as data, so they are only in its report."


def take_findings(journal: Journal, said: str) -> bool:
    """Store the findings that a review has given. Returns False if it is asked once more.

    Once there are findings, a later answer needs none, and those that it gives take their place.
    """
    store = journal.store
    if store.turns.last_findings(journal.id) is not None and not has_json_block(said):
        return True
    try:
        findings = findings_in(said, str(journal.context.home.workspace(journal.id)), journal.mask)
    except Malformed:
        if not _was_asked_again(journal):
            store.tell_agent(journal.id, _ASK_AGAIN)
            return False
        journal.warn(Warn.FINDINGS_UNREAD, _UNREAD)
        return True
    with journal.editing_turn() as turn:
        turn.findings = findings
    return True


def _was_asked_again(journal: Journal) -> bool:
    turn = journal.store.turns.latest(journal.id)
    assert turn
    heard = [each for delivery in Delivery for each in journal.store.messages(journal.id, delivery)]
    return any(each.text == _ASK_AGAIN and each.turn == turn.number for each in heard)
