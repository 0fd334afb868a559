"""The backstops, each at its limit and past it. Those that an owner meets are tested by topic."""

import socket
from pathlib import Path

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.sandbox import (
    agent_sandbox,
    inside,
    missing,
    missing_paths,
    open_sandbox,
    real_program,
    running,
    toolchains,
)
from shadowclone_hub.sandbox.bubblewrap import has_option


async def test_wrappers_around_an_agent(machine):
    most = agent_sandbox._MOST_WRAPPERS
    wrappers = {f"{n + 1}": f'#!/bin/sh\nexec "{machine.home}/{n}" "$@"' for n in range(most)}
    machine.write({"0": "a binary", **wrappers})
    assert await real_program(machine.home / str(most - 1), {}) == [f"{machine.home}/0"]
    with pytest.raises(OwnerError, match="own program first on PATH"):
        await real_program(machine.home / str(most), {})


def test_symlinks_on_the_way_to_a_tool(machine):
    most = toolchains._MOST_HOPS
    machine.write({"0": "#!", **{f"{n + 1}": f"-> {n}" for n in range(most + 1)}})
    start = machine.home.joinpath
    other = [f"{machine.home}/writable"]
    for links, expected in ((most - 1, True), (most, False)):
        assert (start("0") in toolchains.symlink_hops(start(str(links)))) == expected
    assert not toolchains.passes_symlink_in(other, start(str(most)))
    assert toolchains.passes_symlink_in(other, start(str(most + 1)))


def test_hidden_paths_that_a_failure_names(machine):
    names = [f"~/{number}" for number in range(missing._MOST + 1)]
    machine.write({Path(name).name: "" for name in names})
    at_it = missing_paths(machine.policy(), " ".join(names[:-1]))
    assert len(at_it) == missing._MOST
    assert missing_paths(machine.policy(), " ".join(names)) == at_it


async def test_a_sandbox_that_does_not_start_in_time_runs_nothing(machine, monkeypatch):
    monkeypatch.setattr(running, "_START_SECONDS", 0)
    with pytest.raises(OwnerError, match="did not start: it did not answer"):
        await machine.turn("touch ran")
    assert not (machine.workspace / "ran").exists()


async def test_the_sandbox_drops_a_request_that_is_too_long_or_malformed_and_goes_on(
    machine, monkeypatch
):
    request = b"\0".join([b"/", b"2", b"true", b"x" * 100])
    lowered = inside.SERVER.replace("16 * 1024 * 1024", str(len(request)))
    monkeypatch.setattr(inside, "SERVER", lowered)

    def status_of(data):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect("socket")
            socket.send_fds(client, [len(data).to_bytes(4) + data], [0, 1, 2])
            try:
                return client.recv(1)
            except ConnectionResetError:
                return b""

    @settings(max_examples=40)
    @given(
        st.lists(
            st.sampled_from([b"", b"/", b"1", b"-1", b"99", b"\xff", b"=", b"true"]), max_size=6
        )
    )
    def is_answered_or_dropped(words):
        assert status_of(b"\0".join(words)) in (b"", b"\0", bytes([126]), bytes([127]))

    async with open_sandbox(machine.policy()) as command_sandbox:
        monkeypatch.chdir(next(command_sandbox.policy.storage.glob("*/sockets")))
        assert status_of(request) == b"\0"
        assert status_of(request + b"x") == b""
        await trio.to_thread.run_sync(is_answered_or_dropped)
        assert status_of(request) == b"\0"


def test_a_usage_that_could_not_be_read_once_is_read_again(tmp_path):
    program = tmp_path / "bwrap"
    program.write_text(f"#!/bin/sh\n[ -e {tmp_path}/works ] && echo --tmpfs\n")
    program.chmod(0o755)
    assert has_option(str(program), "--size")
    (tmp_path / "works").touch()
    assert not has_option(str(program), "--size")
