"""What an undo does to a clone's records: which turn it means, and all that goes back with it."""

from collections.abc import Sequence

import attrs

from shadowclone_hub.agents.kind import Agent
from shadowclone_hub.clones import states
from shadowclone_hub.clones.answers import APPROVE
from shadowclone_hub.clones.jobs import GoBack
from shadowclone_hub.clones.records import Bookmark, Clone, Delivery, TurnRecord
from shadowclone_hub.clones.store import Store
from shadowclone_hub.clones.turns import bookmark_of
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import QuestionKind, State, Usage
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.workspaces.undoing import Way

# The lasting warnings that are about one state of the work.
_OF_THE_WORK = (Warn.BASE_FAILS, Warn.CHECK_CHANGED, Warn.NO_CHANGE)
_CUT_SHORT = (State.FAILED, State.LIMITED, State.STOPPED, State.INTERRUPTED)
_AFTER_A_REVERT = (
    "The owner undid later work, which was published, by a new commit. What others had added "
    "stays, so read a file again before you change it."
)


@attrs.frozen(kw_only=True)
class Moment:
    """The moment that an undo goes to."""

    number: int
    commit: str
    work: Bookmark
    talk: Bookmark  # for the conversation
    standing: tuple[int, ...]  # the turns that lead to it
    job: GoBack


def find_moment(clone: Clone, turns: Sequence[TurnRecord], number: int | None) -> Moment:
    """Find the end of a turn, by default of the one before the last, or raise `Refusal`."""
    if number is None:
        last = next((turn for turn in reversed(turns) if not turn.undone), None)
        if last is None:
            raise Refusal(Code.INVALID, "It is at its start, with no turn to undo.")
        number = last.earlier
    by_number = {turn.number: turn for turn in turns}
    if number and number not in by_number:
        message = f"It has no turn {number}. The view `turns` lists them, and 0 is the start."
        raise Refusal(Code.NOT_FOUND, message)
    standing = []
    turn = by_number.get(number)
    while turn:
        standing.append(turn.number)
        turn = by_number.get(turn.earlier)
    target = _target_at(clone, turns, number, tuple(standing))
    if target.work.rewrites != clone.work.ledger.rewrites:
        raise Refusal(
            Code.INVALID,
            f"Nothing was undone, because the owner has rewritten the branch since "
            f"{target.job.place}, and that stands. `send` can ask the agent to revert a change.",
        )
    return target


def _target_at(
    clone: Clone, turns: Sequence[TurnRecord], number: int, standing: tuple[int, ...]
) -> Moment:
    first_turn = bookmark_of(clone).first_turn
    place = f"the end of turn {number}" if number else "its start"
    turn = next((each for each in turns if each.number == number), None)
    end = turn.at_end if turn else None
    if turn and turn.end_commit and end and end.first_turn == first_turn:
        job = _job_for(turn, end, place)
        return Moment(
            number=number, commit=turn.end_commit, work=end, talk=end, standing=standing, job=job
        )
    # That work is merged or gone, or there was none yet. The next turn began without it.
    for later in reversed(turns):
        start = later.at_start
        if not (later.earlier == number and later.start_commit and start):
            continue
        if start.first_turn == first_turn:
            place = f"the start of turn {later.number}" if number else place
            return Moment(
                number=number,
                commit=later.start_commit,
                work=start,
                talk=end or start,
                standing=standing,
                job=GoBack(place=place, state=State.STOPPED),
            )
    if any(each.at_end and each.at_end.first_turn != first_turn for each in turns):
        cause = "the work that came after it is merged"
    else:
        cause = "it has no record of a commit there"
    raise Refusal(Code.INVALID, f"It cannot go back to {place}, because {cause}.")


def _job_for(turn: TurnRecord, end: Bookmark, place: str) -> GoBack:
    """Say in which state a turn had left the clone, or leave that to the check."""
    traits = end.kind.traits
    failed_by_check = end.state == State.FAILED and traits.writes and not end.turn_failed
    if end.state in _CUT_SHORT and not failed_by_check:
        return GoBack(place=place, state=end.state, turn_failed=end.turn_failed)
    plans = [each.text for each in turn.exchanges[-1:] if each.kind == QuestionKind.PLAN]
    if plan := next(iter(plans), turn.report if traits.must_plan else None):
        return GoBack(place=place, state=State.WAITING, plan=plan)
    return GoBack(place=place, state=State.STOPPED if end.state == State.WAITING else None)


def go_back(
    store: Store, clone: Clone, target: Moment, way: Way, agent: Agent, session: str | None
) -> None:
    """Take the records back, and queue the job that takes the work back. It needs a transaction.

    `session` is the conversation as it was cut. Without one, the agent will get a recap.
    """
    id = clone.id
    store.begin_errand(id, attrs.evolve(target.job, is_revert=way.is_revert))
    store.close_questions(id)
    if following := clone.life.following:  # an undo is published only on the owner's word
        store.apply(id, states.Followed(attrs.evolve(following, publish_due=False)))
    _let_stand(store, id, target)
    _settle_messages(store, id)
    if way.is_revert:
        store.tell_agent(id, _AFTER_A_REVERT)
    then = target.work
    with store.editing(id) as current:
        request = current.request
        request.kind = then.kind
        request.agent = agent
        request.model = then.model if agent.name == then.agent else None
        request.effort = then.effort
        conversation = current.conversation
        conversation.session = session
        conversation.recap_due = target.talk.recap_due
        conversation.progress = ()
        conversation.meter = Usage()
        work = current.work
        work.warnings = ()
        work.retouched_tests = then.retouched_tests
        texts = {warning.code: warning.text for warning in then.lasting}
        for code in _OF_THE_WORK:
            work.set_lasting(code, texts.get(code))
        if not way.is_revert:
            work.base = then.base
        if way.commit != current.tip:
            work.ledger = attrs.evolve(work.ledger, going_to=way.commit)


def _let_stand(store: Store, id: str, target: Moment) -> None:
    """Mark all other turns as undone. A plan is approved only while the turn after it stands."""
    turns = store.turns.of(id)
    for turn in turns:
        turn.undone = turn.number not in target.standing
        for last in turn.exchanges[-1:]:
            if last.kind == QuestionKind.PLAN and last.answer == APPROVE:
                turn.approved_plan = None if turn.number == target.number else last.text
    store.turns.replace(id, turns)


def _settle_messages(store: Store, id: str) -> None:
    """Give no agent a message of an undone turn, or the node's words about the work as it was."""
    undone = "turn IN (SELECT number FROM turns WHERE clone_id = ?1 AND undone)"
    sql = f"UPDATE messages SET delivery = ?2 WHERE clone_id = ?1 AND {undone}"
    store.db.run(sql, id, Delivery.DELIVERED)
    task = "SELECT min(rowid) FROM messages WHERE clone_id = ?1"
    unread = f"delivery = ?2 AND caller IS NULL AND rowid != ({task})"
    store.db.run(f"DELETE FROM messages WHERE clone_id = ?1 AND {unread}", id, Delivery.PENDING)
