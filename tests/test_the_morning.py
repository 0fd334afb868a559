"""One `list` with `since`, on real clones: at a terminal, with the hub and without it."""

import subprocess

import pytest

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.model.calls import SESSIONS_TOOL
from tests.support.agents import set_up_agent
from tests.support.model import TOKENS_OUT, Say
from tests.support.waiting import until


def test_each_row_says_what_its_clone_did(own_node):
    own_node.register(check="true")
    changed = own_node.finish("run: echo a > a")
    archived = own_node.finish("say: Nothing to do.")
    own_node.call("archive", id=archived["id"])
    morning = own_node.call("list", since="12h")
    [row] = morning["clones"]
    assert row["reason"] == "It changed 1 file, +1 -0. Its check passed."
    assert morning["totals"]["clones"] == 2
    assert row["reason"] in own_node.owner.set_up("clone", "list", "--since", "12h")
    own_node.at(changed["updated_at"]).advance(days=1)
    assert own_node.call("list", since="12h")["clones"] == []


@pytest.mark.programs
def test_a_joined_node_gives_its_later_turns_and_its_desk_session(hub, bare_node, model):
    owner = bare_node.owner
    set_up_agent(owner, "claude", model)
    bare_node.register(agent="claude", sessions=True)
    first = bare_node.finish(model.script(Say("First.")))
    between = utc_now()
    both = bare_node.resume(first, model.script(Say("Second.")))
    owner.set_up(
        "join", hub.url, "--code", hub.pairing_code("node"), "--name", "laptop", "--no-service"
    )
    owner.spawn("link")
    client = hub.sign_in()

    def totals():
        found = client.result(SESSIONS_TOOL, operation="list", since=between.isoformat())["totals"]
        return found["clones"] and found

    assert until(totals, "the node's report")["output_tokens"] == TOKENS_OUT
    later_cost = both["usage"]["cost_usd"] - first["usage"]["cost_usd"]
    assert totals()["cost_usd"] == pytest.approx(later_cost)

    headless = [owner.bin / "claude", "-p", "Words at the desk"]
    subprocess.run(headless, env=owner.env, cwd=bare_node.repository, input=b"", check=True)
    [session] = client.result(SESSIONS_TOOL, operation="sessions")["sessions"]
    seen = client.result(SESSIONS_TOOL, operation="get", id=session["id"])
    assert seen["session"]["node"] == "laptop"
    assert seen["messages"][0] == {"by": "owner", "text": "Words at the desk"}
