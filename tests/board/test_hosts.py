"""What the board asks of each host."""

import pytest

from shadowclone_hub.base.clock import utc_now
from tests.board.staged import StagedMachine, asking
from tests.support.hub import ServedHub
from tests.support.waiting import until

pytestmark = pytest.mark.programs


def test_a_host_passes_on_calls_and_links(board, tmp_path):
    url = "https://github.example/acme/shop/pull/7"
    machine = StagedMachine()
    machine.stage("abcd1234", "A task", pull_request=url, **asking("permission", "ls"))
    with ServedHub(tmp_path / "hub", machine=machine, clock=utc_now) as hub:
        board.sign_in(hub)
        board.show("abcd1234")
        board.tap("Allow")
        assert until(lambda: machine.effects)[0].text == "allow"
        board.open("Pull request")
        assert until(board.links) == [url]
