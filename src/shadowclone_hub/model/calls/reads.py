"""The calls that only read."""

from typing import Annotated

import attrs

from shadowclone_hub.model.calls.common import BaseCall, HolderArgument, IdArgument
from shadowclone_hub.model.calls.terms import (
    ARCHIVED,
    MAX_WAIT_SECONDS,
    SCHEDULED,
    SESSIONS_TOOL,
    TURN,
    State,
    View,
)
from shadowclone_hub.model.fields import Caseless, Choice, Exact, Flag, Name, Ordinal, Seconds
from shadowclone_hub.model.refusal import invalid

_Cursor = Annotated[str | None, Name("an earlier result's cursor, to go on")]
_OnlyNode = Annotated[str | None, Caseless("only this machine")]
_OnlyRepository = Annotated[str | None, Name("only this repository")]


@attrs.frozen(kw_only=True)
class ListClones(BaseCall):
    """List the clones and the nodes."""

    tool = SESSIONS_TOOL
    operation = "list"
    node: _OnlyNode = None
    cursor: _Cursor = None
    repository: _OnlyRepository = None
    state: Annotated[
        str | None, Choice("only clones in this state", [*State, ARCHIVED, SCHEDULED])
    ] = None
    search: Annotated[
        str | None,
        Name("words in the id, title, repository, branch or group"),
    ] = None
    since: Annotated[
        str | None, Name("what happened, waits and was spent since a time, or such as 12h or 7d")
    ] = None
    wait: Annotated[
        float,
        Seconds("seconds to wait until a busy clone asks or ends", MAX_WAIT_SECONDS),
    ] = 0


@attrs.frozen(kw_only=True)
class Get(BaseCall):
    """Show one clone, with one of its views if asked."""

    tool = SESSIONS_TOOL
    operation = "get"
    node: HolderArgument = None
    cursor: _Cursor = None
    id: IdArgument
    view: Annotated[View, Choice("what to show; summary by default", [*View], always_sent=True)] = (
        View.SUMMARY
    )
    path: Annotated[str | None, Exact("a file or folder, for view file or diff", 4096)] = None
    wait: Annotated[
        float, Seconds("seconds to wait until it asks or ends", MAX_WAIT_SECONDS, always_sent=True)
    ] = 0
    since: Annotated[
        str | None,
        Caseless(
            f"only what changed after this commit or the turn of this number, or in the last "
            f'"{TURN}"'
        ),
    ] = None
    brief: Annotated[bool, Flag("leave out the task, messages, report and check output")] = False
    turn: Annotated[int | None, Ordinal("only what this turn changed")] = None

    def __attrs_post_init__(self) -> None:
        if self.since and self.turn:
            raise invalid("Pass `since` or `turn`, not both.", "since", "turn")


@attrs.frozen(kw_only=True)
class Sessions(BaseCall):
    """List the owner's own sessions with agents, from which a clone can start."""

    tool = SESSIONS_TOOL
    operation = "sessions"
    node: _OnlyNode = None
    repository: _OnlyRepository = None
