"""An attached picture that no model reads, such as an iPhone's HEIC, gets a JPEG copy."""

import base64
from pathlib import Path

import trio

from shadowclone_hub import workspaces
from shadowclone_hub.base.files import replace_file
from shadowclone_hub.clones.attachments import Attachment, Attachments
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.model.calls import Attach
from shadowclone_hub.model.refusal import Refusal

_SIGNATURE_BYTES = 16
NOT_SHOWN = "cannot be read as a picture, so the agent gets only the file. Attach a JPEG or a PNG."


async def convert_if_needed(context: NodeContext, call: Attach) -> str | None:
    """Make the copy once the file is whole. Returns a warning if that fails."""
    attachments = Attachments(context.home, context.store.db)
    found = next((each for each in attachments.whole(call.id) if each.name == call.name), None)
    if found is None or not lacks_copy(attachments, found):
        return None
    try:
        data = await trio.Path(attachments.file_of(found)).read_bytes()
        picture = await workspaces.converted(context.workspace(context.store.clone(call.id)), data)
        copy = base64.b64decode(picture.base64)
        file = copy_of(attachments, found)
        await trio.to_thread.run_sync(lambda: replace_file(file, copy, private=True))
    except FileNotFoundError:
        pass  # it was taken back or replaced meanwhile
    except Refusal:
        return f"It {NOT_SHOWN}"
    return None


def copy_of(attachments: Attachments, attachment: Attachment) -> Path:
    """Return where the copy belongs: beside the file, under a name that no caller could know."""
    return attachments.file_of(attachment).with_name(f"{attachment.folder}.jpg")


def lacks_copy(attachments: Attachments, attachment: Attachment) -> bool:
    """Whether a whole file is a picture that a model cannot be shown yet."""
    with attachments.file_of(attachment).open("rb") as file:
        needs_one = workspaces.needs_converting(file.read(_SIGNATURE_BYTES))
    return needs_one and not copy_of(attachments, attachment).exists()
