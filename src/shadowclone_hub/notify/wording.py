"""What a push says of each kind of event, and what a tap on it opens."""

import re
from collections.abc import Mapping
from datetime import datetime
from urllib.parse import quote, urlencode

import attrs

from shadowclone_hub.base.clock import parse_time
from shadowclone_hub.base.outbox import Event, EventKind
from shadowclone_hub.base.text import harmless, one_line
from shadowclone_hub.model.results import State
from shadowclone_hub.model.schedules import HoldUp
from shadowclone_hub.system import ntfy

CLAUDE_APP = "https://claude.ai/new"

# ntfy's priorities.
_USUAL = 3
_HIGH = 4
_URGENT = 5


def compose(event: Event, *, text: bool, board: str | None = None) -> ntfy.Push:
    """Word an event as a push. With `text`, it may hold a clone's title and question.

    With the address of a `board`, a tap opens that, at the event's clone if it has one.
    """
    push = _worded(event, text=text)
    if board and event.kind in (
        EventKind.CLONE_CHANGED,
        EventKind.RACE_ENDED,
        EventKind.CI_BLOCKED,
    ):
        board += "?" + urlencode({"clone": event.facts["id"], "node": event.facts["node"]})
    # If ntfy took a push and its answer was lost, the second try replaces the first.
    sequence_id = f"{event.at:%Y%m%d%H%M%S}-{event.id}"
    return attrs.evolve(push, click=board or push.click, sequence_id=sequence_id)


def _worded(event: Event, *, text: bool) -> ntfy.Push:
    if event.kind is EventKind.CLONE_CHANGED:
        return _about_clone(event, text=text)
    if event.kind is EventKind.RACE_ENDED:
        return _about_race(event.facts, text=text)
    if event.kind in (EventKind.SCHEDULE_MADE, EventKind.SCHEDULE_HELD_UP):
        return _about_schedule(event, text=text)
    title, message, priority = _NOTICES[event.kind]
    facts = {name: one_line(fact, _FACT_SIZES.get(name, 200)) for name, fact in event.facts.items()}
    return ntfy.Push(
        title=title.format_map(facts),
        message=message.format_map(facts),
        priority=priority,
        click=CLAUDE_APP,
    )


_FACT_SIZES = {"text": 1000}
_NOTICES = {
    EventKind.CI_BLOCKED: (
        "Clone {id} on {node}: its CI needs you",
        "The agent cannot mend that. Ask for its summary to see why.",
        _HIGH,
    ),
    EventKind.HUB_WARNING: ("The hub needs attention", "{text}", _HIGH),
    EventKind.NODE_ABSENT: (
        "Node {node} is offline",
        "It has been silent for 5 minutes. Unfinished clones there: {clones}.",
        _HIGH,
    ),
    EventKind.CLIENT_APPROVED: (
        "A client was approved",
        '"{client}", from {source}. If that was not you, run: '
        "shadowclone-hub clients revoke {client_id}",
        _HIGH,
    ),
    EventKind.NODE_APPROVED: (
        "Node {node} was approved",
        "It joined from {source}. If that was not you, run: shadowclone-hub nodes remove {node}",
        _HIGH,
    ),
    EventKind.GRANT_ENDED: (
        "A client's sign-in has ended",
        '"{client}" ({client_id}) has no access, because {cause}. '
        "To connect it again, run: shadowclone-hub pair",
        _HIGH,
    ),
    EventKind.NEVER_REFRESHES: (
        "A client is shut out",
        '"{client}" ({client_id}) keeps sending an expired token, and does not refresh it. '
        "Connect it again, with a code from: shadowclone-hub pair. "
        "A higher access-token-minutes makes this rarer.",
        _HIGH,
    ),
    EventKind.TOKEN_REUSED: (
        "A client lost its access",
        'A token of "{client}" ({client_id}) was used twice, so it may have leaked. '
        "See: shadowclone-hub clients",
        _URGENT,
    ),
}

_NEXT_STEPS: Mapping[str, str] = {
    State.WAITING: "It needs your answer.",
    State.DONE: "Its work is saved and ready to read.",
    State.FAILED: "Ask for its summary to see why.",
    State.LIMITED: "Its model login hit a usage limit.",
    State.INTERRUPTED: "Send it a message, and it goes on.",
}


def _about_clone(event: Event, *, text: bool) -> ntfy.Push:
    facts = event.facts
    clone = f"{facts['id']} on {facts['node']}"
    state = facts["state"]
    words = [facts["title"], facts["question"]] if text else []
    # A node chose this address, so it may open a web page and nothing else.
    has_page = state == State.DONE and re.fullmatch(r"https://[!-~]+", facts["pull_request"])
    resume_at = facts.get("resume_at")  # an event of the first release has none
    step = _resuming(state, parse_time(resume_at), event.at) if resume_at else _NEXT_STEPS[state]
    if state == State.DONE and facts.get("no_change"):
        step = "It changed nothing, and may have a question for you."
    if state == State.DONE and facts.get("not_published"):
        step = "It was not published. Ask for its summary to see why."
    return ntfy.Push(
        title=f"Clone {clone}: {state}",
        message=harmless("\n".join(filter(None, [*words, step]))),
        priority=_HIGH if state == State.WAITING else _USUAL,
        click=facts["pull_request"] if has_page else _chat(f"Show me shadowclone {clone}."),
    )


def _resuming(state: str, at: datetime, now: datetime) -> str:
    """Say when a clone goes on by itself.

    The phone's zone is not known, so the time is in UTC, and also counted from now.
    """
    minutes = max(round((at - now).total_seconds() / 60), 1)
    delay = f"{minutes} min" if minutes < 90 else f"{round(minutes / 60)} h"
    cause = f"{_NEXT_STEPS[state]} " if state == State.LIMITED else ""
    return f"{cause}It goes on by itself in about {delay}, at {at:%Y-%m-%d %H:%M} UTC."


def _about_race(facts: Mapping[str, str], *, text: bool) -> ntfy.Push:
    return ntfy.Push(
        title=f"A race on {facts['node']} has ended",
        message=harmless(f"{facts['title']}\n{facts['results']}" if text else facts["results"]),
        priority=_USUAL,
        click=_chat(f"Compare the race of shadowclone {facts['id']} on {facts['node']}."),
    )


_HOLD_UPS: Mapping[str, str] = {
    HoldUp.UNFINISHED: "Its last clone, {last_clone}, is unfinished. The next starts after it.",
    HoldUp.DAILY_USD: "Its node has spent its daily-usd. It starts once that is no longer so.",
    HoldUp.DAILY_CLONES: "It waits until daily-clones lets it start.",
    HoldUp.QUOTA: "It waits while its agent's quota is past unattended-quota.",
}


def _about_schedule(event: Event, *, text: bool) -> ntfy.Push:
    facts = event.facts
    schedule = f"{facts['id']} on {facts['node']}"
    is_made = event.kind is EventKind.SCHEDULE_MADE
    step = _HOLD_UPS.get(facts["held_up"], "Its clone could not start. The list says why.")
    if is_made:
        step = "By {by}. If that was not you, run: shadowclone-hub schedule remove {id}"
    lines = [facts["title"]] if text else []
    return ntfy.Push(
        title=f"Schedule {schedule}: {facts['verb'] if is_made else 'held up'}",
        message=harmless("\n".join([*lines, step.format_map(facts)])),
        priority=_HIGH if is_made else _USUAL,
        click=_chat(f"Show me the shadowclone schedule {schedule}."),
    )


def _chat(request: str) -> str:
    """Make the link that opens a new chat in Claude with these words."""
    return f"{CLAUDE_APP}?q={quote(request)}"
