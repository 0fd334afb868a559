"""The detached process that runs one clone: `python -m ...runner HOME ID LOCK_DESCRIPTOR`.

It imports all its code at the start, so the package may be upgraded under it. The release after
it is started with the same arguments, so they never change.
"""

import sys

import trio

from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.environment import masker_for
from shadowclone_hub.clones.runner.journal import Journal
from shadowclone_hub.clones.runner.run import Run
from shadowclone_hub.clones.runner.sweep import adopt_orphans
from shadowclone_hub.clones.store.clones import Store
from shadowclone_hub.clones.store.log import Log
from shadowclone_hub.clones.upkeep.scheduler import reconcile, scheduling
from shadowclone_hub.tools.results import State

# Nobody waits on a runner, and giving up would end its agent's turn.
_BUSY_SECONDS = 600


def main(root: str, id: str, descriptor: str) -> None:
    home = Home(root)
    store = Store(open_clones_database(home, _BUSY_SECONDS))
    with FileLock(int(descriptor)):
        adopt_orphans()
        with scheduling(home):
            store.launch(id)
        clone = store.clone(id)
        if clone.state == State.WORKING:  # unless it was stopped while still queued
            mask = masker_for(clone.agent, clone.repository)
            trio.run(Run(home, Journal(store, id, Log(home.logs / id), mask)).run)
    reconcile(home, store)


if __name__ == "__main__":
    main(*sys.argv[1:])
