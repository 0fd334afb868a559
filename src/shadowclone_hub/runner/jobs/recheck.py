"""The job that `CheckAsked` begins: run the check on the clone's present commit, with no agent."""

from shadowclone_hub.clones.states import Ending
from shadowclone_hub.clones.store import Store
from shadowclone_hub.model.results import State
from shadowclone_hub.runner.catching_up import follow_owner
from shadowclone_hub.runner.checking import Checker
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.preparation import prepare_workspace
from shadowclone_hub.runner.saving import Saver


async def recheck(journal: Journal, saver: Saver) -> Ending:
    """Bring the workspace to the branch's tip, and judge that."""
    await prepare_workspace(journal)
    saver.expect_changes()
    await follow_owner(journal, saver)
    await saver.save()
    failure = await Checker(journal, saver).judge(may_repeat=True)
    return failure.ending if failure else Ending(State.DONE)


async def until_sent(store: Store, id: str) -> Ending:
    """Wait for a message, which ends the check so that a turn can begin."""
    with store.notifier(id).listening() as listener:
        while not store.orders(id).wake:
            await listener.wait()
    return Ending(State.QUEUED)
