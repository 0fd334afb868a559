"""The job `SetUp`: give a workspace the dependencies that its files need, for a preview."""

from shadowclone_hub.clones.states import Ending
from shadowclone_hub.model.results import State
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.preparation import prepare_workspace
from shadowclone_hub.runner.saving import Saver
from shadowclone_hub.runner.setting_up_again import ensure_set_up


async def set_up_for_preview(journal: Journal, saver: Saver) -> Ending:
    """Save what the owner may have edited, and then run the setup again if that is due."""
    await prepare_workspace(journal)
    await saver.save()
    saver.expect_changes()
    await ensure_set_up(journal)
    await saver.return_to_last_save()
    return Ending(State.DONE)
