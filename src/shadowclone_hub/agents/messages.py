"""Messages that waited together go to an agent as one, or it would act on the first alone."""

from collections.abc import Sequence

from shadowclone_hub.agents.driver import AgentMessage, Image


def joined(messages: Sequence[AgentMessage]) -> str:
    return "\n\n".join(message.text for message in messages)


def images_in(messages: Sequence[AgentMessage]) -> list[Image]:
    return [image for message in messages for image in message.images]
