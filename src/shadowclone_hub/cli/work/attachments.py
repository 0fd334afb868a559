"""The files of `clone send --attach`, as the calls that carry them."""

import hashlib
from collections.abc import Iterator, Sequence

from shadowclone_hub.cli.work.typed import typed_path
from shadowclone_hub.model.calls import (
    MOST_ATTACHMENT_BYTES,
    MOST_ATTACHMENTS,
    MOST_PART_BYTES,
    Attach,
    Send,
)
from shadowclone_hub.model.fields import FileName
from shadowclone_hub.model.refusal import Code, Refusal, invalid


def attach_calls(send: Send, files: Sequence[str]) -> Iterator[Attach]:
    """Yield the `attach` calls that carry these files, or refuse files that cannot be sent."""
    paths = list(dict.fromkeys(map(typed_path, files)))
    if len(paths) > MOST_ATTACHMENTS:
        raise Refusal(Code.LIMIT, f"A message takes {MOST_ATTACHMENTS} files at most.")
    if len({path.name for path in paths}) < len(paths):
        raise invalid("Two of the files have the same name. Rename one.")
    for path in paths:
        size = path.stat().st_size if path.is_file() else 0
        if not size:
            raise invalid(f"{path} is empty or not a file, so it cannot be attached.")
        if size > MOST_ATTACHMENT_BYTES:
            raise Refusal(Code.LIMIT, f"{path} has {size:,} bytes, and the limit is 10 MiB.")
        name = FileName("").read("--attach", path.name)
        data = path.read_bytes()
        for offset in range(0, len(data), MOST_PART_BYTES):
            # From the message's id, so that repeating the command repeats its parts too.
            part_id = hashlib.sha256(f"{send.request_id} {name} {offset}".encode()).hexdigest()
            yield Attach(
                id=send.id,
                node=send.node,
                request_id=part_id[:32],
                name=name,
                data=data[offset : offset + MOST_PART_BYTES],
                offset=offset,
                size=len(data),
            )
