"""`python -m shadowclone_hub.node.previews HOME CLONE_ID PREVIEW_ID LIFELINE_DESCRIPTOR`"""

import os
import sys

import trio

from shadowclone_hub.base.environment import PROCESS_TAG
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.context import NodeContext
from shadowclone_hub.clones.previews import Previews
from shadowclone_hub.clones.processes import adopt_orphans
from shadowclone_hub.clones.store import Store
from shadowclone_hub.node.previews import lock_of, tag_of
from shadowclone_hub.node.previews.app import App

_BUSY_SECONDS = 30
# The clone's earlier preview may still be removing its copy.
_LOCK_SECONDS = 120


def main(root: str, clone_id: str, preview_id: str, lifeline: str) -> None:
    """Run one preview until its command ends or its lifeline closes."""
    os.set_inheritable(int(lifeline), False)
    home = Home(root)
    db = open_clones_database(home, _BUSY_SECONDS, may_migrate=False)
    environ = {name: value for name, value in os.environ.items() if name != PROCESS_TAG}
    context = NodeContext(home, Store(db), environ, tag=tag_of(clone_id))
    lock = FileLock.take(lock_of(home, clone_id), _LOCK_SECONDS)
    if lock is None:
        sys.exit("the clone's earlier preview has not ended")
    with lock:
        adopt_orphans()
        record = Previews(db).of(clone_id)
        if record and record.id == preview_id and record.is_live:
            trio.run(App(context, record).run, int(lifeline))


if __name__ == "__main__":
    main(*sys.argv[1:])
