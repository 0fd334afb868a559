"""The owner's desk sessions as text for a model."""

from collections.abc import Iterator

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.model.calls import CLONE_TOOL
from shadowclone_hub.model.fitting import fitted_sessions
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.results import SessionDetail, SessionInfo, SessionList
from shadowclone_hub.model.sessions import SessionState

_GO_ON = (
    f"{CLONE_TOOL} start with `from` set to an id, its `node` and a `task` goes on from that "
    "conversation and the checkout's uncommitted changes. The session stays as it is."
)
_MEANINGS: dict[str, str] = {
    SessionState.WORKING: "tell the owner that it still works, before any clone starts from it. ",
    SessionState.WAITING: "tell the owner that it waits for an answer, which only the desk takes. ",
}


def session_list(found: SessionList) -> Iterator[str]:
    """Write the parts of the result of `sessions`."""
    if not found.sessions:
        yield (
            "No desk sessions in the last week. They are listed only for a repository that the "
            "owner added with `shadowclone-hub repo add PATH --sessions`."
        )
        return
    yield quote_data("\n".join(map(_line, fitted_sessions(found))))
    yield f"Next: get with an id shows its last messages. {_GO_ON}"


def one_session(detail: SessionDetail) -> Iterator[str]:
    """Write the parts of the result of `get` for a session."""
    said = (f"{message.by}: {message.text}" for message in detail.messages)
    yield quote_data("\n\n".join((_line(detail.session), *said)))
    yield f"Next: {_MEANINGS.get(detail.session.state, '')}{_GO_ON}"


def _line(session: SessionInfo) -> str:
    return (
        f"{session.id} on {session.node}, {session.repository}, {session.agent}, {session.state}, "
        f"{format_time(session.updated_at)}: {session.title}"
    )
