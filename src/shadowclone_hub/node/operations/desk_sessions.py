"""`sessions`, and `get` of one: the owner's own sessions, in the repositories that share them."""

from pathlib import Path

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.desk_sessions import Session, local_sessions
from shadowclone_hub.model.calls import Get, Sessions, View
from shadowclone_hub.model.masking import Masker
from shadowclone_hub.model.refusal import invalid
from shadowclone_hub.model.results import SessionDetail, SessionInfo, SessionList
from shadowclone_hub.model.secret_rule import secrets_of
from shadowclone_hub.model.sessions import (
    MOST_SESSION_MESSAGES,
    SessionMessage,
    no_such_session,
)


async def sessions_of(context: NodeContext, call: Sessions) -> SessionList:
    """List the owner's own recent sessions, from which a clone can start."""
    registry = context.registry
    mask = context.masker()
    known = [registry.repository(call.repository)] if call.repository else registry.repositories()
    found = await local_sessions(context, known)
    return SessionList(sessions=tuple(_info(context, session, mask) for session in found))


async def session_detail(context: NodeContext, call: Get) -> SessionDetail:
    """Describe one session, with its last messages."""
    if call.view != View.SUMMARY or call.cursor:
        raise invalid(
            "A desk session has only its last messages to show. Leave out `view`, or `start` a "
            "clone from it.",
            "view",
        )
    for repository in context.registry.repositories():  # apart, since each list has a limit
        for session in await local_sessions(context, [repository]):
            if session.local.id == call.id:
                return await _detail(context, session, brief=call.brief)
    raise no_such_session(call.id)


async def _detail(context: NodeContext, session: Session, *, brief: bool) -> SessionDetail:
    conversations = kind_of(session.agent).conversations
    assert conversations
    clones = context.store.of_repository(session.repository.path)

    def read() -> tuple[Masker, list[SessionMessage]]:
        mask = Masker(context.environ, _secrets(context, session, clones))
        try:
            said = [] if brief else conversations.last_speeches(session.local)
        except FileNotFoundError:  # its agent has just cleaned it up
            raise no_such_session(session.local.id) from None
        last = said[-MOST_SESSION_MESSAGES:]
        return mask, [SessionMessage(by=by.lower(), text=mask(text)) for by, text in last]

    mask, messages = await trio.to_thread.run_sync(read)
    return SessionDetail(session=_info(context, session, mask), messages=messages)


def _secrets(context: NodeContext, session: Session, clones: list[str]) -> set[str]:
    """Return what the repository's clones mask, and the values in the checkout's `.env` files."""
    repository = session.repository
    passed = {name: context.environ[name] for name in repository.env if name in context.environ}
    secrets = {*secrets_of(passed), *(each for id in clones for each in context.secrets_of(id))}
    for checkout in {session.checkout, Path(repository.path)}:
        files = (*checkout.glob(".env*"), *(checkout / repository.folder).glob(".env*"))
        paths = tuple({str(file.relative_to(checkout)) for file in files})
        secrets |= workspaces.read_included_secrets(checkout, paths).secrets
    return secrets


def _info(context: NodeContext, session: Session, mask: Masker) -> SessionInfo:
    return SessionInfo(
        id=session.local.id,
        node=context.store.settings().name,
        repository=session.repository.name,
        agent=session.agent.name,
        title=mask(session.local.title),
        state=session.local.state,
        updated_at=session.local.updated_at,
    )
