"""Turns the outbox's events into pushes, one at a time and in order."""

import json
import logging
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NoReturn
from urllib.parse import quote, urlencode

import attrs
import trio

from shadowclone_hub.auth.grants import Grants
from shadowclone_hub.base.backoff import Backoff
from shadowclone_hub.base.clock import Clock, parse_time
from shadowclone_hub.base.data import Malformed, structure_json
from shadowclone_hub.base.database import Database
from shadowclone_hub.base.errors import OwnerError, StorageError
from shadowclone_hub.base.home import Home, write_private
from shadowclone_hub.base.outbox import Event, EventKind, Outbox
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.base.text import harmless, one_line
from shadowclone_hub.base.wakeups import Notifier
from shadowclone_hub.model.results import State
from shadowclone_hub.model.schedules import HoldUp
from shadowclone_hub.system import ntfy

log = logging.getLogger(__name__)

CLAUDE_APP = "https://claude.ai/new"

# Once its burst is spent, ntfy allows one request in 5 seconds.
_FIRST_PAUSE = 5
_LONGEST_PAUSE = 300
_QUOTA_PAUSE = 3600
_TOO_OLD = timedelta(days=1)
# ntfy's priorities.
_USUAL = 3
_HIGH = 4
_URGENT = 5


@attrs.frozen
class PushSettings:
    """Where pushes go, and how much they may say."""

    topic: ntfy.NtfyTopic
    text: bool = False  # whether a push may hold a clone's title and question


def read_push_settings(home: Home) -> PushSettings | None:
    """Return the push settings, or None while pushes are off."""
    try:
        return structure_json(home.notify_file.read_bytes(), PushSettings)
    except FileNotFoundError:
        return None
    except (Malformed, OwnerError, OSError):
        raise OwnerError(
            f"{home.notify_file} cannot be read. Run `shadowclone-hub notify --off`, and turn "
            "pushes on again."
        ) from None


def write_push_settings(home: Home, settings: PushSettings) -> None:
    """Turn pushes on with these settings, which a running hub uses at once."""
    token = settings.topic.token
    topic = {"url": settings.topic.url, "token": token and token.reveal()}
    fields = {"topic": topic, "text": settings.text}
    write_private(home.notify_file, json.dumps(fields, indent=2) + "\n")
    _settings_notifier(home).notify()


def remove_push_settings(home: Home) -> None:
    """Turn pushes off."""
    home.notify_file.unlink(missing_ok=True)
    _settings_notifier(home).notify()


def _settings_notifier(home: Home) -> Notifier:
    return Notifier(home.state / "wake", home.notify_file.stem)


async def check_pushes(home: Home) -> str | None:
    """Name the server that would take a push now, or None while pushes are off.

    Raises `OwnerError` with the cause and the remedy. Sends nothing and spends no quota.
    """
    settings = read_push_settings(home)
    if settings is None:
        return None
    await ntfy.probe(settings.topic)
    return settings.topic.server


async def deliver_pushes(home: Home, db: Database, clock: Clock) -> NoReturn:
    """Push each event of the outbox as it comes, for ever."""
    outbox = Outbox(db)
    handled = None  # so that an event is not pushed again while it cannot be removed
    with db.notifier.listening() as commits:
        while True:
            try:
                while event := outbox.oldest():
                    if not home.notify_file.exists():
                        await trio.to_thread.run_sync(outbox.clear)
                        break
                    if event != handled:
                        await _deliver(event, home, db, clock)
                        handled = event
                    with trio.CancelScope(shield=True):
                        await trio.to_thread.run_sync(outbox.remove, event)
            except StorageError as error:
                log.warning("pushes are held up: %s", error)
                await trio.sleep(_FIRST_PAUSE)
            else:
                await commits.wait()


async def _deliver(event: Event, home: Home, db: Database, clock: Clock) -> None:
    """Try until the push is taken, rejected, too old or no longer wanted."""
    backoff = Backoff(_FIRST_PAUSE, _LONGEST_PAUSE)
    while clock() - event.at < _TOO_OLD:
        pause = backoff.next_pause()
        version = _settings_version(home)
        board = _board_in_use(db, clock)
        try:
            if settings := read_push_settings(home):
                await ntfy.send(settings.topic, compose(event, text=settings.text, board=board))
            return
        except ntfy.Rejected as error:
            log.warning("a push was dropped: %s", error)
            return
        except OwnerError as error:
            seconds = _QUOTA_PAUSE if isinstance(error, ntfy.QuotaSpent) else pause
            log.warning("a push is tried again in %d s: %s", seconds, error)
        with trio.move_on_after(seconds), _settings_notifier(home).listening() as changes:
            while _settings_version(home) == version:
                await changes.wait()
    log.warning("a push was dropped: it could not be sent within a day")


def _board_in_use(db: Database, clock: Clock) -> str | None:
    """Return the board's address, if it is on and a browser is signed in there."""
    grants = Grants(db, clock, Settings(db, HubSettings))
    settings = grants.settings.read()
    is_in_use = settings.board and grants.is_signed_in_at(settings.board_url)
    return settings.board_url if is_in_use else None


def _settings_version(home: Home) -> int | None:
    """Return a value that changes whenever the push settings do."""
    try:
        return home.notify_file.stat().st_mtime_ns
    except OSError:
        return None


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
