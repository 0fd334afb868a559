"""What results say of a clone's past, all of it read from the records of its turns."""

import re
from collections.abc import Iterator, Sequence

import attrs

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.data import converter, structure
from shadowclone_hub.base.text import harmless
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import PULL_REQUEST, Clone, TurnRecord
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.calls import TURN, View
from shadowclone_hub.model.fitting import room_for_text
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import (
    Check,
    Checked,
    Detail,
    Question,
    TurnSummary,
    describe_usage,
)
from shadowclone_hub.workspaces.views.pages import Page, Row, paged, paged_rows

# Longer ones are commits, whose names may hold only digits.
_TURN_NUMBER = re.compile(r"[0-9]{1,6}")
# A row cannot be split, so a long line of a report takes several.
_ROW = re.compile(r".{1,200}\n?|\n")
# The newest turn that the owner asked for and that changed something, or else the newest.
_OUTCOME = """
    SELECT report FROM turns WHERE clone_id = ?1 AND report NOT NULL AND report != '' AND NOT undone
        AND (ended_at NOT NULL OR began_at IS NULL)
    ORDER BY coalesce(end_commit != start_commit, 0) AND (number = 1 OR number IN (
        SELECT turn FROM messages WHERE clone_id = ?1 AND caller != ?2 AND turn NOT NULL
    )) DESC, number DESC LIMIT 1
"""


def checked_of(check: Check | None) -> Checked | None:
    if check is None or check.inconclusive:
        return None
    return Checked.PASSED if check.passed else Checked.FAILED


def main_report(store: Store, id: str) -> str | None:
    """Return the report that says what became of a clone. A later question does not replace it."""
    report: str | None = store.db.value(_OUTCOME, id, PULL_REQUEST)
    return report


def commit_since(store: Store, clone: Clone, since: str | None) -> str | None:
    """Turn a `since` that names a turn into its commit. Turn 0 is the clone's start."""
    if since == TURN:
        latest = store.turns.latest(clone.id)
        return (latest and latest.start_commit) or clone.tip
    if since is None or not _TURN_NUMBER.fullmatch(since):
        return since
    turns = store.turns.of(clone.id)
    commits = {turn.number: turn.end_commit for turn in turns if not _is_under_way(turn)}
    commits[0] = turns[0].start_commit if turns else clone.tip
    if commit := commits.get(int(since)):
        return commit
    raise Refusal(
        Code.NOT_FOUND,
        f"`since` is {since}, but no turn of that number has ended on a commit. The view `turns` "
        "lists those that have.",
    )


def commits_of_turn(store: Store, clone: Clone, number: int) -> tuple[str, str | None]:
    """Return the commits at which a turn began and ended. One that is under way has no end."""
    for turn in store.turns.of(clone.id):
        if turn.number == number and turn.start_commit:
            return turn.start_commit, None if _is_under_way(turn) else turn.end_commit
    message = f"It has no turn {number} with a commit. The view `turns` lists those that it has."
    raise Refusal(Code.NOT_FOUND, message)


async def with_turns(
    context: NodeContext, clone: Clone, mask: Masker, detail: Detail, cursor: str | None
) -> Detail:
    """Add a page of the view `turns`, whose text has each report whole."""

    async def make() -> list[Row]:
        rows = list(_rows_of(context.store.turns.of(clone.id), mask))
        return rows or [Row("It has had no turn yet.\n")]

    size = room_for_text(detail.clone)
    workspace = context.workspace(clone)
    rows, onward = await paged_rows(workspace, View.TURNS, cursor, size, make, with_data=True)
    turns = tuple(structure(row.data, TurnSummary) for row in rows if row.data)
    return attrs.evolve(detail, text="".join(row.text for row in rows), cursor=onward, turns=turns)


async def with_report(
    context: NodeContext, clone: Clone, mask: Masker, detail: Detail, cursor: str | None
) -> Detail:
    """Add a page of the view `report`: the last report, and each question that `get` cuts."""

    async def make() -> Page:
        texts = [context.store.turns.last_report(clone.id)]
        for each in context.store.unanswered(clone.id):
            if Question(id=each.id, kind=each.kind, text=each.text).is_cut:
                texts.append(each.text)
        whole = "\n\n".join(dict.fromkeys(filter(None, texts)))  # a plan is its turn's report too
        return Page(harmless(mask(whole or "It has no report yet.")) + "\n")

    size = room_for_text(detail.clone)
    page = await paged(context.workspace(clone), View.REPORT, None, cursor, size, make)
    return attrs.evolve(detail, text=page.text, cursor=page.cursor)


def _rows_of(turns: Sequence[TurnRecord], mask: Masker) -> Iterator[Row]:
    checks: dict[str | None, Check] = {}  # a check stands for its commit in later turns too
    for turn in turns:
        checks |= {check.commit: check for check in (turn.end_check, turn.last_check) if check}
        commit = None if _is_under_way(turn) else turn.end_commit
        report = turn.report and harmless(mask(turn.report))
        summary = TurnSummary(
            number=turn.number,
            agent=turn.agent,
            commit=commit,
            checked=checked_of(checks.get(commit)),
            report=report,
            usage=turn.usage,
            ended_at=turn.ended_at,
            undone=turn.undone,
        )
        yield Row(_heading(summary, turn), converter.unstructure(summary))
        # Indented, so that no report can pass for another turn's heading.
        lines = "".join(f"  {line}\n" for line in (report or "").splitlines())
        yield from map(Row, _ROW.findall(lines))


def _heading(summary: TurnSummary, turn: TurnRecord) -> str:
    facts = (
        "undone" if turn.undone else None,
        summary.agent,
        "under way" if _is_under_way(turn) else None,
        f"ended {format_time(summary.ended_at)}" if summary.ended_at else None,
        summary.commit and f"commit {summary.commit[:12]}",
        "no change" if summary.commit and summary.commit == turn.start_commit else None,
        summary.checked and f"check {summary.checked}",
        describe_usage(summary.usage) if summary.usage else None,
    )
    return f"Turn {summary.number}: {'; '.join(filter(None, facts))}\n"


def _is_under_way(turn: TurnRecord) -> bool:
    return turn.began_at is not None and turn.ended_at is None
