"""`join`, `link`, `leave` and `nodes`, and the link file."""

import json
import stat

import pytest
import trio

from shadowclone_hub.base.clock import utc_now
from tests.support.hub import ServedHub
from tests.support.in_process import run_here
from tests.support.loopback import web_server
from tests.support.nodes import eventually, scripted_link, state, summary
from tests.support.waiting import until


@pytest.fixture
def hub(owner):
    with ServedHub(owner.home) as served:
        yield served


@pytest.fixture
def laptop(new_owner):
    return new_owner("laptop")


def join(machine, url, code, name="laptop", exits=0):
    return run_here(
        machine, "join", url, "--code", code, "--name", name, "--no-service", exits=exits
    )


def nodes(owner):
    return owner.json_here("nodes")


def test_join_takes_what_people_paste_and_keeps_the_token_private(hub, owner, laptop):
    code = hub.pairing_code("node").lower().replace("-", " ")

    said = join(laptop, f" {hub.url.upper()}/mcp/\r\n", f" {code} ", name=" Laptop").stdout

    saved = json.loads(laptop.home.link_file.read_text())
    assert saved["url"] == hub.url
    assert saved["name"] == "laptop"
    assert stat.S_IMODE(laptop.home.link_file.stat().st_mode) == 0o600
    assert "every node" in said
    assert saved["token"] not in said
    assert nodes(owner) == [
        {"name": "laptop", "online": False, "last_seen": None, "version": None, "pool": None}
    ]


def test_a_code_that_is_not_utf8_is_a_wrong_code(hub, laptop):
    assert "refused the code" in join(laptop, hub.url, "\udcff", exits=1).stderr


def test_rule_8_a_clients_code_joins_no_machine(hub, laptop):
    assert "pair --node" in join(laptop, hub.url, hub.pairing_code("client"), exits=1).stderr
    assert not laptop.home.link_file.exists()


@pytest.mark.parametrize("taken", ["desk", "server"])
def test_a_name_in_use_does_not_spend_the_code(hub, owner, laptop, taken):
    hub.join("server")
    code = hub.pairing_code("node")

    assert "--name" in join(laptop, hub.url, code, name=taken, exits=1).stderr
    join(laptop, hub.url, code)

    assert [node["name"] for node in nodes(owner)] == ["laptop", "server"]


@pytest.mark.parametrize("name", ["", "-a", "Upper", "a b", "a\n", "a" * 33, 5, None])
def test_the_hub_refuses_a_bad_name_and_does_not_spend_the_code(hub, name):
    code = hub.pairing_code("node")

    refused = hub.http.post("/nodes/pair", json={"code": code, "name": name})
    joined = hub.http.post("/nodes/pair", json={"code": code, "name": "a" * 32})

    assert refused.status_code == 400
    assert refused.json()["error"] == "invalid_request"
    assert joined.status_code == 201
    assert set(joined.json()) == {"name", "token"}


def test_join_names_what_is_wrong_with_an_address(hub, laptop):
    with web_server(lambda _: (200, {}, b"<h1>Welcome</h1>")) as port:
        assert "not as a hub does" in join(laptop, f"http://127.0.0.1:{port}", "A", exits=1).stderr
    hub.configure(locked=True)
    assert "unlock" in join(laptop, hub.url, "A", exits=1).stderr
    hub.stop()
    assert "out of reach" in join(laptop, hub.url, "A", exits=1).stderr
    # Loopback too, but not by a name that says so.
    assert "unencrypted" in join(laptop, f"http://127.1:{hub.port}", "A", exits=1).stderr


def test_a_home_is_a_hub_or_a_joined_node_and_never_both(hub, owner, laptop):
    assert "never both" in join(owner, hub.url, hub.pairing_code("node"), exits=1).stderr

    join(laptop, hub.url, hub.pairing_code("node"))
    assert "leave" in join(laptop, hub.url, hub.pairing_code("node"), "again", exits=1).stderr
    assert "joined node" in run_here(laptop, "nodes", exits=1).stderr


def test_a_link_runs_once_shows_in_nodes_and_ends_on_leave(hub, owner, laptop):
    join(laptop, hub.url, hub.pairing_code("node"))
    link = laptop.spawn("link")

    [node] = until(lambda: [node for node in nodes(owner) if node["online"]], "the link")
    assert node["version"] in run_here(laptop, "--version").stdout
    assert node["last_seen"] == "2030-01-01T00:00:00.000Z"
    assert "online" in run_here(owner, "nodes").stdout
    assert "already running" in laptop.run("link", exits=1).stderr

    run_here(laptop, "leave")
    assert link.process.wait(60) == 0
    assert nodes(owner) == []
    assert "has not joined" in run_here(laptop, "leave", exits=1).stderr


def as_node(hub, token, path):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    return hub.http.post(path, json=request, headers={"Authorization": f"Bearer {token}"})


async def test_leave_ends_a_copy_of_the_token_and_its_link_and_frees_the_name(hub, laptop):
    other = hub.join("server")
    await trio.to_thread.run_sync(join, laptop, hub.url, hub.pairing_code("node"))
    copy = json.loads(laptop.home.link_file.read_text())["token"]
    assert as_node(hub, copy, "/mcp").status_code == 200

    async with scripted_link(hub.url, copy) as link:
        await link.send(state(snapshot="end"))
        left = await trio.to_thread.run_sync(run_here, laptop, "leave")
        assert await link.close_code() == 1008

    assert "is revoked" in left.stdout
    assert as_node(hub, copy, "/mcp").status_code == 401
    again = hub.join("laptop")
    assert as_node(hub, copy, "/nodes/leave").status_code == 401
    assert as_node(hub, again, "/mcp").status_code == 200
    assert as_node(hub, other, "/mcp").status_code == 200


@pytest.mark.parametrize("trouble", ["locked", "stopped", "damaged"])
def test_leave_says_what_to_run_on_a_hub_that_has_not_revoked_the_token(hub, laptop, trouble):
    join(laptop, hub.url, hub.pairing_code("node"))
    if trouble == "locked":
        hub.configure(locked=True)
    elif trouble == "stopped":
        hub.stop()
    else:
        laptop.home.link_file.write_text("{")

    assert "`shadowclone-hub nodes remove laptop`" in run_here(laptop, "leave").stdout
    assert not laptop.home.link_file.exists()


@pytest.mark.parametrize("status", [200, 401, 404])
def test_leave_takes_no_other_servers_answer_for_the_hubs(hub, laptop, status):
    join(laptop, hub.url, hub.pairing_code("node"))
    with web_server(lambda _: (status, {}, b"{}")) as port:
        saved = laptop.home.link_file.read_text()
        laptop.home.link_file.write_text(saved.replace(hub.url, f"http://127.0.0.1:{port}"))
        assert "nodes remove laptop" in run_here(laptop, "leave").stdout


def test_leave_after_nodes_remove_asks_for_nothing_more(hub, owner, laptop):
    join(laptop, hub.url, hub.pairing_code("node"))
    run_here(owner, "nodes", "remove", "laptop")
    assert "is revoked" in run_here(laptop, "leave").stdout


def test_removing_a_node_ends_its_link_and_frees_its_name(hub, owner, laptop):
    join(laptop, hub.url, hub.pairing_code("node"))
    link = laptop.spawn("link")
    link.wait_for("linked to")
    assert "Joined nodes: laptop" in run_here(owner, "nodes", "remove", "desk", exits=1).stderr

    run_here(owner, "nodes", "remove", " Laptop")

    assert link.process.wait(60) == 1
    assert "no longer knows this node" in link.output.splitlines()[-1]
    assert "Traceback" not in link.output
    assert nodes(owner) == []
    assert hub.join("laptop")


def test_a_link_file_that_an_editor_saved_works_and_a_damaged_one_shows_no_token(hub, laptop):
    join(laptop, hub.url, hub.pairing_code("node"))
    text = laptop.home.link_file.read_text()

    laptop.home.link_file.write_text("\ufeff" + text, newline="\r\n")
    assert len(laptop.json_here("clone", "list")["nodes"]) == 2

    for damaged in (text[:-5], text.replace("sch_", r"sch_\n"), text.replace("http:", "ftp:")):
        laptop.home.link_file.write_text(damaged)
        complaint = run_here(laptop, "clone", "list", exits=1).stderr
        assert "link.json is damaged" in complaint
        assert "sch_" not in complaint


async def test_lock_stops_the_clones_of_a_linked_node_and_then_ends_its_link(hub, owner):
    async def saved():
        return hub.authority.db.value("SELECT count(*) FROM view_clones")

    hub.clock.now = utc_now()  # the command mints its token by the real clock
    async with scripted_link(hub.url, hub.join("laptop")) as node:
        clones = [
            summary("finished", state="done"),
            summary("followed", state="done", pull_request="https://github.com/a/b/pull/1"),
            summary("working1"),
            summary("queued01", state="queued"),
        ]
        await node.send(state(*clones, snapshot="end"))
        await eventually(saved)

        async with trio.open_nursery() as command:
            command.start_soon(trio.to_thread.run_sync, run_here, owner, "lock", "--stop-clones")
            assert (await node.next_call())["type"] == "forget"
            for id in ("queued01", "working1", "followed"):
                call = await node.next_call()
                assert call["params"]["arguments"].items() >= {("operation", "stop"), ("id", id)}
                await node.reply(call, clone=summary(id, state="stopped"))

            assert await node.close_code() == 1008
