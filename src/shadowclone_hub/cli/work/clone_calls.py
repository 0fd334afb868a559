"""Makes the calls of the `clone` commands, as many as it takes to wait or to read to the end."""

import math
import secrets
import time
from collections.abc import Sequence

import attrs
import click

from shadowclone_hub.base.text import choices
from shadowclone_hub.cli.output import print_json, spinner, warn
from shadowclone_hub.cli.work import clone_output
from shadowclone_hub.cli.work.attachments import attach_calls
from shadowclone_hub.cli.work.next_steps import REPEATED, typed_as
from shadowclone_hub.cli.work.refusals import owner_confirms, showing_refusals
from shadowclone_hub.cli.work.short_ids import ShortIds
from shadowclone_hub.cli.work.terminal_node import TerminalNode
from shadowclone_hub.cli.work.words import typed_text
from shadowclone_hub.model.arguments import OPERATIONS, parse_with_unused, unused_warning
from shadowclone_hub.model.calls import AUTO_PREFIX, SCHEDULED, Call, Send, View
from shadowclone_hub.model.merges import MergeState
from shadowclone_hub.model.notices import with_warning
from shadowclone_hub.model.quoting import without_data_tags
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import BUSY, UNFINISHED, Detail, Listing, Result, Written
from shadowclone_hub.model.schedules import ScheduleInfo
from shadowclone_hub.model.sessions import is_session_id
from shadowclone_hub.model.structured import to_structured

# Short, so that the line of progress keeps up.
_WAIT_SECONDS = 2
_FOLLOW_SECONDS = 0.5


@attrs.frozen
class Caller:
    """Makes calls for the person at the terminal, and prints their results."""

    node: TerminalNode
    as_json: bool
    _ids: ShortIds = attrs.field(
        init=False, default=attrs.Factory(lambda self: ShortIds(self.node), takes_self=True)
    )

    def whole_id(self, typed: str) -> str:
        """Return the id of the one clone that begins so, or else what was typed."""
        with showing_refusals(self.as_json):
            return self._ids.clone(typed)

    def text(self, words: tuple[str, ...], what: str, *, optional: bool = False) -> str:
        """Return the words that were given, or else the text on stdin."""
        with showing_refusals(self.as_json):
            return typed_text(words, what, optional=optional)

    def show(self, operation: str, **arguments: object) -> None:
        """Make one call and print its result. If it needs confirming, ask first."""
        self._print(self._confirmed_call(operation, arguments))

    def run(self, wait: str | None, **arguments: object) -> None:
        """Begin a `run`, and with `wait` print the clone once that has ended."""
        seconds = _seconds(wait)
        result = self._confirmed_call("run", arguments)
        assert isinstance(result, Written)
        if not seconds:
            self._print(result)
            return
        if result.repeated:
            warn(REPEATED)
        detail = self._once_it_rests(wait, id=result.clone.id, node=result.clone.node)
        if arguments["command"] and detail.clone.state not in BUSY and not self.as_json:
            clone_output.print_run(detail)
        else:
            self._print(detail)

    def merge(self, **arguments: object) -> None:
        """Merge a clone's work, and print what came of that, however long its check takes."""
        arguments["request_id"] = arguments["request_id"] or AUTO_PREFIX + secrets.token_hex(8)
        result = self._confirmed_call("merge", arguments)
        assert isinstance(result, Written)
        if result.clone.state in BUSY and not self.as_json:
            with spinner("Waiting for merge") as tell:
                where = {"id": result.clone.id, "node": result.clone.node}
                while _is_merging(detail := self._get(wait=_WAIT_SECONDS, **where)):
                    tell(clone_output.progress(detail))
            outcome = self._call("merge", **arguments)  # a repeat, which only tells how it ended
            assert isinstance(outcome, Written)
            result = attrs.evolve(outcome, repeated=result.repeated)
        self._print(result)

    def send(self, files: Sequence[str], **arguments: object) -> None:
        """Attach files to a clone, send it a message and print the result.

        All that can be checked is checked first, since a file that has arrived waits for any
        message.
        """
        with showing_refusals(self.as_json):
            send, _ = _parsed("send", self._ids.complete(arguments))
            assert isinstance(send, Send)
            parts = list(attach_calls(send, files))
            arrived = []
            try:
                with spinner("Waiting for send"):
                    for part in parts:
                        self.node.call(part)
                        if part.offset + len(part.data) == part.size:
                            arrived.append(part.name)
                    result = self.node.call(send)
            except Refusal:
                if arrived:
                    warn(f"The clone has {choices(arrived)}, to go with its next message.")
                raise
        self._print(result)

    def schedules(self, node: str | None) -> list[ScheduleInfo]:
        """Return every page of the schedules, and warn if those are of this machine alone."""
        page = self._list(state=SCHEDULED, node=node)
        if page.warning:
            warn(without_data_tags(page.warning))
        schedules = list(page.schedules)
        while page.cursor:
            page = self._list(state=SCHEDULED, node=node, cursor=page.cursor)
            schedules += page.schedules
        return schedules

    def has_other_nodes(self) -> bool:
        """Say whether the fleet has more than one node."""
        listing = self._list()
        return len(listing.nodes) + listing.more_nodes > 1

    def list_after(self, wait: str | None, **arguments: object) -> None:
        """Wait up to `wait` seconds for a busy clone to ask or end, and then print the list."""
        deadline = time.monotonic() + _seconds(wait)
        listing = self._list(**arguments)
        busy = self._busy(listing, arguments) if _seconds(wait) else set()
        with spinner("Waiting"):
            while busy and (left := deadline - time.monotonic()) > 0:
                seconds = min(left, _WAIT_SECONDS)
                began = time.monotonic()
                listing = self._list(wait=seconds, **arguments)
                has_news = time.monotonic() - began < seconds
                # The hub does not see one that came to rest between two calls.
                was_busy = busy
                busy = self._busy(listing, arguments)
                if has_news or was_busy - busy:
                    break
        if self.as_json:
            self._print(listing)
        else:
            clone_output.print_listing(listing, arguments)

    def show_after(self, wait: str | None, **arguments: object) -> None:
        """Wait up to `wait` seconds while a clone is busy, and then print it."""
        if is_session_id(self.whole_id(str(arguments["id"]))):
            self.show("get", **arguments)
        else:
            self._print(self._once_it_rests(wait, **arguments))

    def page_through(self, view: View, *, follow: bool, **arguments: object) -> None:
        """Print every page of a view, and with `follow` go on until the clone ends.

        With --json and no --follow, print one page: the tool's own result.
        """
        told = None
        while True:
            detail = self._get(view=view, **arguments)
            if not self.as_json:
                clone_output.print_page(view, detail)
            elif detail.text or not follow:
                self._print(detail)
            arguments["cursor"] = detail.cursor or detail.resume or arguments["cursor"]
            if self.as_json and not follow:
                return
            if detail.cursor:
                continue
            aside = (detail.warning, detail.clone.questions)
            if aside != told and not self.as_json:
                told = aside
                clone_output.print_aside(detail)
            if not follow or detail.clone.state not in UNFINISHED:
                return
            time.sleep(_FOLLOW_SECONDS)

    def _once_it_rests(self, wait: str | None, **arguments: object) -> Detail:
        """Return a clone when it is no longer busy, or after `wait` seconds."""
        deadline = time.monotonic() + _seconds(wait)
        with spinner("Waiting", wanted=wait is not None) as tell:
            while True:
                left = max(deadline - time.monotonic(), 0)
                detail = self._get(wait=min(left, _WAIT_SECONDS), **arguments)
                if detail.clone.state not in BUSY or left <= _WAIT_SECONDS:
                    return detail
                tell(clone_output.progress(detail))

    def _busy(self, listing: Listing, arguments: dict[str, object]) -> set[tuple[str, str]]:
        """Return the node and id of each busy clone. They come before the ended ones."""
        clones = list(listing.clones)
        while listing.cursor and clones and clones[-1].state in UNFINISHED:
            listing = self._list(**arguments | {"cursor": listing.cursor})
            clones += listing.clones
        return {(clone.node, clone.id) for clone in clones if clone.state in BUSY}

    def _get(self, **arguments: object) -> Detail:
        detail = self._call("get", **arguments)
        assert isinstance(detail, Detail)
        return detail

    def _list(self, **arguments: object) -> Listing:
        listing = self._call("list", **arguments)
        assert isinstance(listing, Listing)
        return listing

    def _call(self, operation: str, **arguments: object) -> Result:
        with showing_refusals(self.as_json):
            return self._outcome(operation, arguments)

    def _confirmed_call(self, operation: str, arguments: dict[str, object]) -> Result:
        with showing_refusals(self.as_json):
            try:
                return self._call_with_progress(operation, arguments)
            except Refusal as refusal:
                if not owner_confirms(refusal, self.as_json):
                    raise
                confirmed = {**arguments, "confirm": refusal.confirm}
                return self._call_with_progress(operation, confirmed)

    def _call_with_progress(self, operation: str, arguments: dict[str, object]) -> Result:
        with spinner(f"Waiting for {operation}"):
            return self._outcome(operation, arguments)

    def _outcome(self, operation: str, arguments: dict[str, object]) -> Result:
        """Parse and make a call, and add a warning about any argument that it ignored."""
        call, unused = _parsed(operation, self._ids.complete(arguments))
        warning = unused_warning(call, unused)
        if unused and not self.as_json:
            warning = f"Ignored, since it has no use here: {choices(typed_as(unused).values())}."
        return with_warning(self.node.call(call), warning)

    def _print(self, result: Result) -> None:
        if self.as_json:
            print_json(to_structured(result))
        else:
            clone_output.print_result(result)


def _is_merging(detail: Detail) -> bool:
    merge = detail.details.merge
    return detail.clone.state in BUSY and merge is not None and merge.state == MergeState.UNDER_WAY


def _parsed(operation: str, arguments: dict[str, object]) -> tuple[Call, list[str]]:
    return parse_with_unused(OPERATIONS[operation].tool, {"operation": operation, **arguments})


def _seconds(typed: str | None) -> float:
    """Parse the value of --wait."""
    try:
        seconds = float((typed or "0").strip().lower().removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise click.BadParameter("Give seconds, or inf.", param_hint="--wait")
    return seconds
