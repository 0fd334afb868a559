"""`python -m shadowclone_hub.runner HOME ID LOCK_DESCRIPTOR`

It imports all its code at the start, so the package may be upgraded under it. An upgrade finds
the runners that it waits for by these arguments.
"""

import gc
import sys

import trio

from shadowclone_hub.base.database import Database
from shadowclone_hub.base.environment import PROCESS_TAG
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones import states
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.log import Log
from shadowclone_hub.clones.processes import adopt_orphans
from shadowclone_hub.clones.scheduler import reconcile
from shadowclone_hub.clones.store import Store
from shadowclone_hub.clones.variables import runners_environment
from shadowclone_hub.runner.journal import Journal
from shadowclone_hub.runner.run import run

# Nobody waits on a runner, and giving up would end its agent's turn.
_BUSY_SECONDS = 600


def main(root: str, id: str, descriptor: str) -> None:
    """Run one clone with the lock that this process was handed, and then start the next."""
    gc.freeze()  # or Python walks all that was imported, now and then and again at the exit
    home = Home(root)
    db = open_clones_database(home, _BUSY_SECONDS, may_migrate=False)
    context = _context(home, db, id)
    with FileLock(int(descriptor)):
        adopt_orphans()
        context.store.apply(id, states.Began())
        if states.has_runner(context.store.clone(id)):  # unless it was stopped meanwhile
            trio.run(run, Journal(context, id, Log(home.logs / id)))
    reconcile(_context(home, db, id))  # the hub may have restarted, with another PATH


def _context(home: Home, db: Database, id: str) -> NodeContext:
    environ = runners_environment(home, db)
    environ.pop(PROCESS_TAG, None)
    return NodeContext(home, Store(db), environ, tag=id)


if __name__ == "__main__":
    main(*sys.argv[1:])
