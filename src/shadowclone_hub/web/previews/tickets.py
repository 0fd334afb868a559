"""Gives the result of `preview` its URL. Only the hub can, and only it knows who asked."""

import attrs

from shadowclone_hub.auth.authority import Authority
from shadowclone_hub.auth.callers import Identity
from shadowclone_hub.model.calls import Call, Preview
from shadowclone_hub.model.node import Node
from shadowclone_hub.model.notices import with_warning
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Result, Written
from shadowclone_hub.web.previews import ENTRY_PATH
from shadowclone_hub.web.write_queue import queued_write

_ONLY_HERE = (
    "The url opens only on the hub's own machine. For a phone, the owner runs "
    "`shadowclone-hub expose --previews` there, or with a proxy `expose --url U --preview-url V`."
)


@attrs.frozen
class WithTickets:
    """A node, as one signed-in caller reaches it."""

    node: Node
    authority: Authority
    caller: Identity

    async def call(self, call: Call, by: str) -> Result:
        """Pass a call on. Each `preview` gets a new ticket, since only its hash is kept."""
        result = await self.node.call(call, by)
        if not (isinstance(call, Preview) and isinstance(result, Written)):
            return result
        clone = result.clone
        if clone.preview is None:
            raise Refusal(Code.FAILED, "Its node has no such preview. Ask with a new request_id.")
        issue = self.authority.preview_passes.issue
        ticket, expiry = await queued_write(
            issue, self.caller, clone.node, clone.id, clone.preview.id
        )
        settings = self.authority.settings.read()
        url = f"{settings.preview_origin}{ENTRY_PATH}#{ticket.reveal()}"
        result = attrs.evolve(result, url=url, expires_at=expiry)
        is_local = clone.preview.is_live and not settings.preview_url
        return with_warning(result, _ONLY_HERE if is_local else None)
