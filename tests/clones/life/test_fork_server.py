"""Runners that a `serve` has forked."""

import os
import signal
from unittest import mock

import psutil
import pytest

from shadowclone_hub.clones.launcher import FORK_SERVER_MODULE, ForkServer
from tests.support.commands import Phone
from tests.support.puppet import HOLD, prompts
from tests.support.waiting import until


@pytest.fixture
def served(own_node):
    hub = own_node.owner.serve()
    with Phone.of(own_node.owner, own_node.owner.url) as phone:
        yield hub, phone


def holding(own_node, phone, name):
    id = phone.start(HOLD, request_id=name)
    own_node.wait_for_file(id, "holding")
    return id


def test_a_forked_runner_is_on_its_own_and_outlives_its_server_and_its_hub(own_node, served):
    hub, phone = served
    first = holding(own_node, phone, "first")
    [runner] = own_node.runners(first)
    [server] = own_node.running(FORK_SERVER_MODULE)
    assert runner.parent() == server
    assert os.getsid(runner.pid) == runner.pid
    assert runner.cmdline()[-4:-1] == [
        "shadowclone_hub.runner",
        str(own_node.owner.home.root),
        first,
    ]

    server.kill()
    until(lambda: not own_node.running(FORK_SERVER_MODULE), "the server to be gone")
    second = holding(own_node, phone, "second")
    assert own_node.runners(second)[0].parent() in own_node.running(FORK_SERVER_MODULE)

    hub.end(signal.SIGKILL)
    until(lambda: not own_node.running(FORK_SERVER_MODULE), "the server to leave with its hub")
    for id in (first, second):
        (own_node.workspace(id) / "go").touch()
        own_node.reaches(id, "done")
        assert len(prompts(own_node, id)) == 1


def test_a_launch_that_dies_with_its_server_runs_once_and_parking_leaves_only_the_hub(
    own_node, served
):
    hub, phone = served
    phone.reaches(phone.start("say: Warm."), "done")
    [server] = own_node.running(FORK_SERVER_MODULE)
    server.suspend()
    id = phone.start("ask: true")
    until(lambda: own_node.store.clone(id).state == "working", "its launch")
    own_node.configure(park_minutes=0.001)
    server.kill()
    phone.reaches(id, "waiting")
    assert len(prompts(own_node, id)) == 1
    alone = [psutil.Process(hub.process.pid)]
    until(lambda: own_node.owner.processes() == alone, "all else to leave")


def test_a_runner_whose_arguments_do_not_fit_becomes_a_new_program(own_node):
    server = own_node.context.launcher.fork_server = ForkServer(own_node.owner.env, room=0)
    id = own_node.start(HOLD)
    own_node.wait_for_file(id, "holding")
    server.close()
    assert len(own_node.runners(id)) == 1
    (own_node.workspace(id) / "go").touch()
    own_node.reaches(id, "done")


@pytest.mark.parametrize(("variables", "is_forked"), [(1, True), (11, False)])
def test_a_launch_too_large_for_the_server_becomes_a_new_program(own_node, variables, is_forked):
    launcher = own_node.context.launcher
    launch = launcher.launch
    large = {f"LARGE_{number}": "x" * 100_000 for number in range(variables)}

    def with_more(_, home, id, lock, environ, idle_seconds):
        launch(home, id, lock, {**environ, **large}, idle_seconds)

    with mock.patch.object(type(launcher), "launch", with_more):
        id = own_node.start(HOLD)
        own_node.wait_for_file(id, "holding")
    [runner] = own_node.runners(id)
    assert (FORK_SERVER_MODULE in runner.parent().cmdline()) == is_forked
