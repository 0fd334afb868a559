"""The pictures that the owner sent to a clone, which the view `file` reads by short names."""

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.symlinks import Outside, first_bytes, opened
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.records import Clone, StoredMessage
from shadowclone_hub.model.calls import MOST_ATTACHMENT_BYTES
from shadowclone_hub.model.fitting import MOST_MESSAGES
from shadowclone_hub.model.refusal import Code, Refusal


def named(message: StoredMessage) -> dict[str, str]:
    """Map the short name of each of a message's pictures to its path below the attachments."""
    return {f"@{path.partition('/')[0]}": path for path in message.images}


async def page_of(context: NodeContext, clone: Clone, name: str) -> workspaces.Page | None:
    """Return the picture of this name, or None if no message that `get` shows has it."""
    messages = context.store.latest_messages(clone.id, MOST_MESSAGES)
    path = next(filter(None, (named(message).get(name) for message in messages)), None)
    if path is None:
        return None

    def read() -> bytes:
        with opened(context.home.attachments(clone.id), path) as descriptor:
            return first_bytes(descriptor, MOST_ATTACHMENT_BYTES)

    try:
        data = await trio.to_thread.run_sync(read)
    except (FileNotFoundError, Outside):
        raise Refusal(Code.NOT_FOUND, f"The picture {name} is no longer kept.") from None
    picture = await workspaces.scaled(context.workspace(clone), data, name)
    return workspaces.Page(f"{name} is a picture that was sent to the clone.\n", image=picture)
