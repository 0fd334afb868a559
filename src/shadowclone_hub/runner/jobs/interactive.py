"""The job of `open`: the owner talks to the agent in its own terminal interface."""

import trio

from shadowclone_hub.agents.kinds import kind_of
from shadowclone_hub.base.programs import run_at_terminal
from shadowclone_hub.clones.bookmarks import begin_turn, end_turn
from shadowclone_hub.clones.passing import lacks_pass
from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import State, Usage
from shadowclone_hub.model.warnings import Warn
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.launch_request import launch_request
from shadowclone_hub.runner.preparation import prepare_turn
from shadowclone_hub.runner.questions import Questions
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.services import running_services
from shadowclone_hub.runner.setting_up_again import ensure_set_up


async def interact(journal: Journal, saver: Saver, *, was_done: bool) -> Ending:
    """Run the agent at this process's terminal until the owner leaves it. That is one turn."""
    await end_turn(journal.context, journal.id, State.WAITING)
    await prepare_turn(journal, saver)
    clone = journal.clone
    terminal = kind_of(clone.agent).terminal
    assert terminal  # it was asked before the clone was opened
    await begin_turn(journal.context, journal.id)
    await ensure_set_up(journal)
    journal.doing("node", "Open at the owner's desk")
    journal.flush()
    saver.expect_changes()
    questions = Questions(journal, journal.context.policy(clone), owner_answers=False)
    async with questions.open_sandbox() as sandbox:
        command = await terminal(await launch_request(journal, sandbox))
        async with running_services(journal, sandbox):
            status = await run_at_terminal(command)
    for refused in sandbox.refused:
        journal.warn(Warn.HOST_REFUSED, f"The sandbox refused {refused}.")
    if not clone.work.set_up:
        journal.warn(
            Warn.READ_ONLY, f"It is a {clone.kind}, so no change to its workspace is saved."
        )
    if status != 0:
        cause = f"The agent's terminal interface exited with {status}."
        if not was_done:
            return Ending(State.FAILED, cause)
        journal.warn(Warn.AGENT_EXIT, cause)  # as when the owner declines its first prompt
    await saver.save()
    return Ending(State.DONE, check_due=lacks_pass(journal.clone, journal.store.turns))


async def follow_conversation(journal: Journal) -> None:
    """Go on in the conversation that the owner was last in, as after `/clear` or `/resume`."""
    clone = journal.clone
    conversations = kind_of(clone.agent).conversations
    turn = journal.store.turns.latest(journal.id)
    if not (conversations and clone.conversation.session and turn and turn.began_at):
        return
    if turn.ended_at:  # the agent never ran
        return
    private = journal.context.home.agent_folder(journal.id)
    last = await trio.to_thread.run_sync(conversations.last_spoken_in, private, turn.began_at)
    if last and last != clone.conversation.session:
        journal.note("node", "It goes on in the conversation that the owner was last in")
        with journal.editing() as stored:
            stored.conversation.session = last
            stored.conversation.meter = Usage()
