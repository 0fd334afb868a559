"""A clone's record, turned into the plain values from which an agent is launched."""

import base64
from pathlib import Path

import trio

from shadowclone_hub.agents import launchers  # noqa: F401 (a runner imports all at its start)
from shadowclone_hub.agents.driver import AgentMessage, Image
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.trees import remove_folder
from shadowclone_hub.clones.attachments import image_type
from shadowclone_hub.clones.records import Delivery, StoredMessage
from shadowclone_hub.git import trust
from shadowclone_hub.git.trusted_files import trusted_copy
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.sandbox import Sandbox


async def launch_request(journal: Journal, command_sandbox: Sandbox) -> LaunchRequest:
    """Make the agent's folders, copy the project's settings there, and describe the launch."""
    context = journal.context
    clone = journal.clone
    kind = kind_of(clone.agent)
    checkout = Path(clone.repository.path)
    private = context.home.agent_folder(clone.id)
    project = context.home.sandbox_folder(clone.id) / "own"
    attachments = context.home.attachments(clone.id)
    await remove_folder(project)
    for folder in (private, project, attachments):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    is_foreign = False
    if kind.project_files:
        is_foreign = await trust.checkout_is_foreign(checkout, context.environ)
        for note in await trusted_copy(
            checkout, context.environ, clone.repository.folder, kind.project_files, project
        ):
            journal.warn(Warn.LEFT_OUT, note)
    journal.hide(await trio.to_thread.run_sync(kind.variables, clone.agent, context.environ))
    mcp = () if clone.repository.lacks_consent else clone.repository.mcp
    doubtful = context.store.messages(clone.id, Delivery.HANDED)
    confirmed = context.store.messages(clone.id, Delivery.DELIVERED) if doubtful else []
    return LaunchRequest(
        agent=clone.agent,
        environ=context.environ,
        mode=clone.repository.mode,
        command_sandbox=command_sandbox,
        private=private,
        checkout=checkout,
        checkout_is_foreign=is_foreign,
        project=project,
        kind=clone.kind,
        check=clone.repository.usable_check,
        reviewed_since=clone.work.base.commit if clone.request.source else None,
        model=clone.request.model,
        effort=clone.request.effort,
        mcp=mcp,
        attachments=attachments,
        conversation=clone.conversation.session,
        source=clone.request.source.id if clone.request.source else None,
        hub_origins=await trio.to_thread.run_sync(context.hub_origins) if mcp else (),
        doubtful=[message_of(journal, message) for message in doubtful],
        confirmed=[message.text for message in confirmed],
    )


def message_of(journal: Journal, stored: StoredMessage) -> AgentMessage:
    """Return a message with its images read from disk. The owner is warned of any that is gone."""
    images = []
    for path in stored.images:
        try:
            data = (journal.context.home.attachments(journal.id) / path).read_bytes()
        except OSError:
            journal.warn(Warn.DROPPED, f"The attached image {path.partition('/')[2]} is gone.")
        else:
            images.append(Image(image_type(data) or "image/png", base64.b64encode(data).decode()))
    return AgentMessage(stored.id, stored.text, tuple(images))
