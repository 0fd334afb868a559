"""Rule 11: a pool's secret only joins members, and a member reaches only its own clones."""

import contextlib
import json
import socket
import sqlite3

import attrs
import pytest
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.fleet import members
from shadowclone_hub.link.link_file import Membership, write_link_file
from shadowclone_hub.model.arguments import OPERATIONS
from shadowclone_hub.model.schedules import ScheduleInfo
from tests.support.in_process import run_here
from tests.support.machine import FullMachine
from tests.support.nodes import eventually, run_node, scripted_link
from tests.support.puppet import set_up_puppet
from tests.support.sign_in import call_tool, rpc
from tests.support.waiting import until

OTHERS = "desk1234"
OTHERS_SCHEDULE = "sdesk1234"
NEEDED = {"id": OTHERS, "question": "qabc123", "text": "Yes", "name": "a", "data": "", "size": 0}


@pytest.fixture
def secret(hub):
    return hub.authority.pools.open("pods", 2, "desk")[1].reveal()


def ask_for_code(hub, secret, name):
    return hub.http.post("/nodes/code", json={"secret": secret, "name": name})


def join_with(hub, code, name):
    return hub.http.post("/nodes/pair", json={"code": code, "name": name})


def join(hub, secret, name):
    return join_with(hub, ask_for_code(hub, secret, name).json()["code"], name)


def is_known(hub, token):
    return rpc(hub.http, token, "ping").status_code == 200


class Member:
    """The member pods-0 with a clone, beside the hub's machine with another."""

    def __init__(self, hub, secret):
        self.hub = hub
        self.token = join(hub, secret, "pods-0").json()["token"]
        self.machine = FullMachine("pods-0", clock=hub.clock)
        self.machine.put("mine1234")
        schedule = ScheduleInfo(
            id=OTHERS_SCHEDULE,
            repository="hidden",
            title="A hidden schedule",
            when="0 3 * * *",
            timezone="UTC",
            by="local program",
        )
        hub.machine.set_status(repositories=("project", "hidden"), schedules=(schedule,))
        hub.machine.put(OTHERS, title="A hidden task", repository="hidden")
        hub.machine.add_session("a-desk-session", title="A hidden chat")

    async def call(self, operation, token=None, **arguments):
        tool = OPERATIONS[operation].tool
        arguments = {"operation": operation, **arguments}
        result = await trio.to_thread.run_sync(
            lambda: call_tool(self.hub.http, token or self.token, tool, **arguments)
        )
        return result["structuredContent"]

    @contextlib.asynccontextmanager
    async def linked(self):
        async def is_online():
            return (await self.call("list"))["nodes"][0]["online"]

        async with trio.open_nursery() as nursery:
            nursery.start_soon(run_node, self.hub.url, self.token, self.machine)
            await eventually(is_online)
            yield
            nursery.cancel_scope.cancel()


@pytest.fixture
def member(hub, secret):
    return Member(hub, secret)


def arguments_of(operation):
    """The least that an operation takes, aimed at the other node's clone."""
    if operation == "schedule":
        return {"id": OTHERS_SCHEDULE}
    fields = attrs.fields_dict(OPERATIONS[operation])
    given = {name: value for name, value in NEEDED.items() if name in fields}
    if "data" in given:
        given |= {"data": "YQ==", "size": 1}
    return given | ({"task": "A task"} if "task" in fields else {})


async def test_rule_11_no_operation_reaches_another_node_or_tells_of_it(hub, member):
    async with member.linked():
        for operation in OPERATIONS:
            named = await member.call(operation, node="desk", **arguments_of(operation))
            assert named["error"]["code"] == "not_found", operation
            unnamed = await member.call(operation, **arguments_of(operation))
            assert "hidden" not in json.dumps([named, unnamed]), operation
            if "id" in arguments_of(operation):
                assert "error" in unnamed, operation

    assert hub.machine.calls == []


async def test_rule_11_an_operation_is_closed_until_it_is_opened(member, monkeypatch):
    async with member.linked():
        assert (await member.call("stop", id="mine1234"))["clone"]["state"] == "stopped"
        monkeypatch.setattr(members, "OPEN_TO_MEMBERS", ())

        assert (await member.call("stop", id="mine1234"))["error"]["code"] == "invalid"


async def test_rule_11_a_list_has_only_the_member(hub, member):
    async with member.linked():
        assert (await member.call("list", token=hub.sign_in().access_token))["schedules"]
        listing = await member.call("list")
        assert listing["schedules"] == []
        assert (await member.call("list", since="7d"))["totals"]["clones"] == 1
        assert [clone["id"] for clone in listing["clones"]] == ["mine1234"]
        assert [node["name"] for node in listing["nodes"]] == ["pods-0"]
        assert listing["more_nodes"] == 0
        assert (await member.call("list", search="hidden"))["clones"] == []
        assert "hidden" not in json.dumps(await member.call("list", repository="unknown"))
        assert await member.call("list", node="desk") == await member.call("list", node="none")


async def test_rule_11_a_wait_ends_for_its_own_clone_and_for_no_other(hub, member):
    async def end_the_other_and_then_its_own():
        await trio.sleep(0.2)
        hub.machine.put(OTHERS, state="done")
        await trio.sleep(0.4)
        member.machine.put("mine1234", state="done")

    async with member.linked(), trio.open_nursery() as nursery:
        nursery.start_soon(end_the_other_and_then_its_own)
        listing = await member.call("list", wait=50)

    assert [clone["state"] for clone in listing["clones"]] == ["done"]


@pytest.mark.parametrize("source", [OTHERS, "last", "a-desk-session"])
async def test_rule_11_from_gets_a_member_no_ticket(hub, member, source):
    async with member.linked():
        await member.call("start", task="Go on", **{"from": source})

    assert member.machine.origins == {}
    assert hub.machine.calls == []


async def test_rule_11_a_members_request_neither_follows_nor_steers_a_clients(hub, member):
    phone = hub.sign_in().access_token
    first = {"task": "One", "repository": "project", "request_id": "one"}
    second = {"task": "Two", "repository": "project", "request_id": "two"}
    async with member.linked():
        await member.call("start", token=phone, **first)
        assert (await member.call("start", **first))["clone"]["node"] == "pods-0"

        await member.call("start", **second)
        assert (await member.call("start", token=phone, **second))["clone"]["node"] == "desk"


async def test_rule_11_a_members_session_is_not_the_last(hub, member):
    phone = hub.sign_in().access_token
    hub.clock.advance(minutes=1)
    member.machine.add_session("a-newer-session")
    async with member.linked():
        start = {"task": "Go on", "repository": "project", "from": "last"}

        assert (await member.call("start", token=phone, **start))["clone"]["node"] == "desk"


async def test_rule_11_a_member_that_is_online_is_not_replaced(hub, secret, member):
    async with member.linked():
        answer = await trio.to_thread.run_sync(join, hub, secret, "pods-0")

    assert answer.status_code == 409
    assert is_known(hub, member.token)


def test_rule_11_a_replacement_ends_the_old_token(hub, secret, member):
    assert is_known(hub, join(hub, secret, "pods-0").json()["token"])
    assert not is_known(hub, member.token)


async def test_rule_11_the_secret_opens_nothing_itself(hub, secret):
    assert not is_known(hub, secret)
    assert join_with(hub, secret, "pods-0").status_code == 400
    with pytest.raises(Exception) as refused:  # noqa: PT011 (bare, or in a group)
        async with scripted_link(hub.url, secret):
            pass
    assert "401" in repr(refused.value)


@pytest.mark.parametrize("name", ["pods-2", "pods-00", "pods", "pods--1", "desk", "other-0"])
def test_rule_11_the_secret_mints_codes_only_for_its_names(hub, secret, name):
    assert ask_for_code(hub, secret, name).json()["error"] == "name_not_in_pool"


def test_rule_11_a_code_works_once_for_its_name_for_10_minutes(hub, secret):
    code = ask_for_code(hub, secret, "pods-0").json()["code"]
    late = ask_for_code(hub, secret, "pods-1").json()["code"]

    assert join_with(hub, code, "pods-1").status_code == 400
    assert join_with(hub, code, "laptop").status_code == 400
    assert join_with(hub, code, "pods-0").status_code == 201
    assert join_with(hub, code, "pods-0").status_code == 400
    hub.clock.advance(minutes=10)
    assert join_with(hub, late, "pods-1").status_code == 400


def test_rule_11_a_wrong_secret_gets_no_code_and_locks_none(hub, secret):
    code = hub.pairing_code("node")
    for _ in range(6):
        assert ask_for_code(hub, "sch_wrong", "pods-0").status_code == 400

    assert join_with(hub, code, "laptop").status_code == 201


def test_rule_11_no_pool_exists_until_the_owner_makes_one(hub):
    assert ask_for_code(hub, "", "pods-0").status_code == 400


def test_rule_11_the_hub_stores_only_hashes(hub, secret):
    code = ask_for_code(hub, secret, "pods-0").json()["code"]

    with contextlib.closing(sqlite3.connect(hub.home.hub_database)) as db:
        stored = "\n".join(db.iterdump())
    assert secret not in stored
    assert code not in stored


def test_rule_11_a_new_secret_ends_the_old_one_and_its_codes(hub, secret, member):
    code = ask_for_code(hub, secret, "pods-1").json()["code"]

    hub.authority.pools.open("pods", None, "desk")

    assert ask_for_code(hub, secret, "pods-1").status_code == 400
    assert join_with(hub, code, "pods-1").status_code == 400
    assert is_known(hub, member.token)


@pytest.mark.parametrize("how", ["nodes remove", "restore"])
def test_rule_11_the_end_of_a_pool_ends_its_secret_codes_and_members(owner, own_hub, how):
    secret = owner.json_here("pair", "--pool", " Pods ")["secret"]
    token = join(own_hub, secret, "pods-19").json()["token"]
    code = ask_for_code(own_hub, secret, "pods-1").json()["code"]

    if how == "restore":
        own_hub.authority.end_restored_access()
    else:
        owner.set_up("nodes", "remove", "pods")

    assert not is_known(own_hub, token)
    assert ask_for_code(own_hub, secret, "pods-0").status_code == 400
    assert join_with(own_hub, code, "pods-1").status_code == 400


@pytest.mark.parametrize("name", ["pods", "pods-1"])
def test_no_other_node_takes_a_pools_name(hub, secret, name):
    assert join_with(hub, hub.pairing_code("node"), name).status_code == 409


@pytest.mark.parametrize(
    ("name", "size"),
    [("desk", 1), ("box", 4), ("pods-1", 1), ("pods", 1), ("a" * 30, 20), ("No name", 1)],
)
def test_a_pool_takes_no_name_that_is_unfit_or_in_use(hub, secret, name, size):
    hub.join("box-3")
    join(hub, secret, "pods-1")

    with pytest.raises(OwnerError):
        hub.authority.pools.open(name, size, "desk")


def test_rule_11_a_member_runs_no_clone_that_is_not_sandboxed(owner):
    def state_of(id):
        state = owner.json_here("clone", "show", id)["clone"]["state"]
        return state not in ("queued", "working") and state

    set_up_puppet(owner)
    owner.set_up("repo", "add", owner.repository(), "--mode", "ask", "--agent", "puppet")
    id = owner.json_here("clone", "start", "say: Hi")["clone"]["id"]
    assert until(lambda: state_of(id)) == "done"
    with closed_port() as port:
        url = f"http://127.0.0.1:{port}"
        write_link_file(owner.home, Membership(url, "pods-0", Secret("token"), "pods"))

        assert "only sandboxed" in run_here(owner, "clone", "start", "say: More", exits=1).stderr
        assert "only sandboxed" in run_here(owner, "repo", "add", "~/project", exits=1).stderr
        owner.set_up("clone", "send", id, f"run: touch {owner.folder}/escaped")
        assert until(lambda: state_of(id)) == "failed"

    assert not (owner.folder / "escaped").exists()


@contextlib.contextmanager
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]
