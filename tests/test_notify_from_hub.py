"""What a served hub pushes."""

import socket

import pytest

from shadowclone_hub.base.outbox import Outbox
from shadowclone_hub.notify.settings import PushSettings, write_push_settings
from shadowclone_hub.system.ntfy import NtfyTopic
from tests.support.hub import ServedHub
from tests.support.ntfy import Ntfy
from tests.support.waiting import PATIENCE, until


@pytest.fixture
def hub(tmp_path):
    with ServedHub(tmp_path / "hub") as served:
        yield served


@pytest.fixture
def ntfy(tmp_path, hub):
    with Ntfy(tmp_path / "ntfy") as server:
        write_push_settings(hub.home, PushSettings(NtfyTopic(server.url)))
        yield server


@pytest.mark.programs
def test_the_owner_hears_of_each_approval_and_of_a_reused_token(hub, ntfy):
    client = hub.sign_in(client_name="My {phone}")
    hub.join("laptop")
    assert client.refresh().status_code == 200
    assert client.refresh().status_code == 400
    ntfy.wait_for("lost its access")
    approved, joined, reused = (push["message"] for push in ntfy.pushes())
    assert approved.startswith('"My {phone}", from 127.0.0.1.')
    assert approved.endswith(f"shadowclone-hub clients revoke {client.id}")
    assert joined.endswith("shadowclone-hub nodes remove laptop")
    assert f'"My {{phone}}" ({client.id}) was used twice' in reused


@pytest.mark.programs
def test_a_restart_repeats_no_push(hub, ntfy):
    clone = hub.machine.put(state="waiting")
    ntfy.wait_for("waiting")
    until(lambda: Outbox(hub.authority.db).oldest() is None)
    hub.restart()
    hub.machine.put(clone.id, state="done")
    ntfy.wait_for("done")
    assert [push["title"].split()[-1] for push in ntfy.pushes()] == ["waiting", "done"]


@pytest.mark.programs
def test_a_tap_opens_the_board_at_the_clone_while_that_is_on_and_has_a_grant(hub, ntfy):
    def link_of_a_push():
        clone = hub.machine.put(state="waiting")
        ntfy.wait_for(clone.id)
        return ntfy.pushes()[-1]["click"].replace(clone.id, "ID")

    hub.sign_in()
    assert link_of_a_push().startswith("https://claude.ai/")
    board = hub.sign_in(redirect_uris=[f"{hub.url}/board"])
    assert link_of_a_push().startswith(f"{hub.url}/board?clone=ID&node=")
    hub.configure(board=False)
    assert link_of_a_push().startswith("https://claude.ai/")
    hub.configure(board=True)
    board.revoke(board.refresh_token)
    assert link_of_a_push().startswith("https://claude.ai/")


def test_a_push_server_that_hangs_holds_up_neither_a_call_nor_the_shutdown(hub):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        topic = NtfyTopic(f"http://127.0.0.1:{silent.getsockname()[1]}/clones")
        write_push_settings(hub.home, PushSettings(topic))
        client = hub.sign_in()
        with silent.accept()[0]:
            assert client.result("shadowclone_sessions", operation="list")["clones"] == []
            hub.stop()
    assert Outbox(hub.authority.db).oldest() is not None
