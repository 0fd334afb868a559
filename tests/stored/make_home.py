"""Stores a home in today's format: `python -m tests.stored.make_home`.

Run it for each new format, and again if that changes before its release. It replaces the home of
that format and no other. It needs bubblewrap and gh, and the home's tokens open nothing else.
"""

import contextlib
import json
import shutil
import socket
import sqlite3
import sys
import tarfile
from pathlib import Path

from shadowclone_hub.base.hub_schema import HUB_MIGRATIONS
from shadowclone_hub.base.schema import CLONES_MIGRATIONS
from tests.stored.a_life import live
from tests.support.owner import Owner
from tests.support.programs import ROOT

# Fixed, because its paths are stored.
FOLDER = Path("/tmp/stored-home")
TARGET = Path(__file__).parent / f"hub-{len(HUB_MIGRATIONS)}-clones-{len(CLONES_MIGRATIONS)}"
PASSING = ("locks", "wake", "scratch", "reserve", "node-environment.json")
OWN_LOGS = ("hub.log", "link.log", "runners.log")
# In the user's home: what the clones' work needs beside state/.
WORK = (
    *("project", "site", "shadowclone-hub-work"),
    *(f".shadowclone-hub/{name}" for name in ("work", "objects", "stores", "attachments")),
)


def keep_state(owner, target):
    ignore = shutil.ignore_patterns(*PASSING, *OWN_LOGS, "*.db*")
    shutil.copytree(owner.home.state, target / "state", ignore=ignore)
    for database in owner.home.state.glob("*.db"):
        with contextlib.closing(sqlite3.connect(database)) as db:
            db.execute("VACUUM INTO ?", [str(target / "state" / database.name)])


def keep_work(owner, file):
    """In an archive, since git cannot hold another repository's files."""

    def plain(member):
        if member.name.endswith(".sample"):
            return None
        if member.isfile():
            require_nothing_of_this_machine(owner.user_home / member.name)
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(file, "w:gz") as archive:
        for name in WORK:
            archive.add(owner.user_home / name, name, filter=plain)


def require_nothing_of_this_machine(file):
    content = file.read_bytes()
    for own in (str(ROOT), sys.prefix, f"{Path.home()}/", f"@{socket.gethostname()}"):
        assert own.encode() not in content, f"{file} holds {own}"


def main():
    desk, laptop = Owner(FOLDER / "desk"), Owner(FOLDER / "laptop")
    made = FOLDER / "made"
    try:
        facts = live(desk, laptop)
        keep_state(desk, made / "hub")
        keep_state(laptop, made / "node")
        keep_work(desk, made / "work.tar.gz")
        desk.git(desk.user_home / "project", "bundle", "create", made / "project.bundle", "--all")
        (made / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
        for file in filter(Path.is_file, made.rglob("*")):
            require_nothing_of_this_machine(file)
        if TARGET.exists():
            shutil.rmtree(TARGET)
        shutil.copytree(made, TARGET)
    finally:
        desk.close()
        laptop.close()
        shutil.rmtree(FOLDER)
    print(f"Wrote {TARGET}")


if __name__ == "__main__":
    main()
