"""A preview has the dependencies that its workspace's files need."""

from datetime import timedelta

import pytest

from tests.support.previews import APP_COMMAND

pytestmark = pytest.mark.programs


def test_an_idle_clone_gets_its_dependencies_back_for_a_preview_which_then_keeps_them(desk):
    desk.register(setup="mkdir node_modules", preview=f"test -d node_modules && {APP_COMMAND}")
    id = desk.phone.finish()
    installed = desk.node.workspace(id) / "node_modules"
    ended = desk.node.store.clone(id).life.updated_at

    def lie_idle():
        desk.node.wait_for_runners()
        desk.node.set_time(id, "updated_at", ended - timedelta(days=2))
        desk.node.tidy()

    lie_idle()
    assert not installed.exists()
    desk.phone.url_of_running(id)
    assert desk.phone.call("get", id=id)["clone"]["state"] == "done"
    lie_idle()
    assert installed.exists()
