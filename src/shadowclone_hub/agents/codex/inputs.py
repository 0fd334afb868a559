"""Our messages as Codex takes them: several in one input, which has one id."""

from collections.abc import Iterator, Sequence

from shadowclone_hub.agents.driver import AgentMessage, Image, Json

_MOST_INPUT = 1_000_000  # Codex refuses an input of more than 1,048,576 characters


def batches(messages: Sequence[AgentMessage]) -> Iterator[list[AgentMessage]]:
    """Group messages so that no group is too large for one input."""
    batch: list[AgentMessage] = []
    for message in messages:
        if batch and sum(len(each.text) for each in (*batch, message)) > _MOST_INPUT:
            yield batch
            batch = []
        batch.append(message)
    if batch:
        yield batch


def content_of(text: str, images: Sequence[Image]) -> list[Json]:
    """Make the parts of one input."""
    urls = (f"data:{image.media_type};base64,{image.base64}" for image in images)
    return [{"type": "text", "text": text}, *({"type": "image", "url": url} for url in urls)]


def client_id(messages: Sequence[AgentMessage]) -> str:
    """Make one id that names all these messages, since Codex keeps one for an input."""
    return ",".join(message.id for message in messages)


def message_ids(client_id: str) -> list[str]:
    """List the messages that an input's id names."""
    return client_id.split(",")
