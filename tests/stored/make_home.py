"""Makes a stored home with today's release: `python -m tests.stored.make_home NAME`.

Run it once for each new format, and never again for an old one. Its tokens open nothing else.
"""

import json
import shutil
import sqlite3
import sys
from pathlib import Path

from shadowclone_hub.base.clock import format_time, utc_now
from tests.support.owner import Owner
from tests.support.puppet import set_up_puppet
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until

# Fixed, because its paths are stored.
FOLDER = Path("/tmp/stored-home")
LISTINGS = (("clients",), ("nodes",), ("repo", "list"), ("agent", "list"), ("status",))


def account(owner, name):
    set_up_puppet(owner)
    owner.run("config", "set", "name", name)
    owner.run("config", "set", "max-clones", "3")
    owner.run("repo", "add", owner.repository(), "--mode", "ask", "--check", "echo Checked")
    return owner


def run_clone(client, task, state, node="desk"):
    id = client.result(
        "shadowclone_clone", operation="start", task=task, node=node, request_id=task
    )
    id = id["clone"]["id"]
    get = {"operation": "get", "id": id, "wait": 50}
    assert client.result("shadowclone_sessions", **get)["clone"]["state"] == state
    return id


def live_a_little(own_node, laptop):
    hub = own_node.serve(port=None)
    own_node.run("allow", "anthropic", "loopback")
    laptop.run(
        "join", own_node.url, "--code", own_node.json("pair", "--node")["code"], "--no-service"
    )
    link = laptop.spawn("link")
    until(lambda: own_node.json("nodes")[0]["online"])
    with connect(own_node.url) as http:
        client = sign_in(http, own_node.json("pair")["code"], client_name="The phone")
        own_node.run("clients", "revoke", sign_in(http, own_node.json("pair")["code"]).id)
        done = run_clone(client, "run: echo é > a\nsay: I wrote it.", "done")
        client.result("shadowclone_clone", operation="send", id=done, text="say: Thanks.")
        run_clone(client, "fail: The sky fell", "failed")
        planned = {"task": "say: First sand it.", "kind": "plan", "effort": "high", "node": "desk"}
        plan = client.result("shadowclone_clone", operation="start", **planned)["clone"]["id"]
        client.result("shadowclone_sessions", operation="get", id=plan, wait=50)
        run_clone(client, "say: Far away.", "done", node="laptop")
        until(lambda: not own_node.runners())
        link.end()
        until(lambda: not own_node.json("nodes")[0]["online"])
        clones = client.result("shadowclone_sessions", operation="list")["clones"]
        details = [
            client.result("shadowclone_sessions", operation="get", id=clone["id"], view="log")
            for clone in clones
        ]
    hub.end()
    own_node.run(
        "notify", "--url", "https://ntfy.example.com/clones", "--token", "made-up", "--text"
    )
    return {
        "at": format_time(utc_now()),
        "client": [client.id, client.access_token, client.refresh_token],
        "done": done,
        "details": details,
        "listings": {" ".join(command): own_node.json(*command) for command in LISTINGS},
    }


def keep(owner, target):
    """All of state/ but what passes, and the programs' own logs."""
    passing = shutil.ignore_patterns(
        "locks",
        "wake",
        "scratch",
        "reserve",
        "node-environment.json",
        "*.db*",
        "hub.log",
        "link.log",
        "runners.log",
    )
    shutil.copytree(owner.home.state, target / "state", ignore=passing)
    for database in owner.home.state.glob("*.db"):
        sqlite3.connect(database).backup(sqlite3.connect(target / "state" / database.name))


def main(name):
    target = Path(__file__).parent / name
    target.mkdir()
    own_node = Owner(FOLDER / "desk")
    laptop = Owner(FOLDER / "laptop")
    try:
        facts = live_a_little(account(own_node, "desk"), account(laptop, "laptop"))
        keep(own_node, target / "hub")
        keep(laptop, target / "node")
        own_node.git(
            own_node.user_home / "project", "bundle", "create", target / "project.bundle", "--all"
        )
        (target / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")
    finally:
        own_node.close()
        laptop.close()
        shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main(*sys.argv[1:])
