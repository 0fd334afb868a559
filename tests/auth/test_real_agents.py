"""The real Claude Code and the real Codex sign in as MCP clients, and call a tool."""

import json
import os
import pty
import subprocess

import pytest

from shadowclone_hub.model.calls import Start
from tests.support.agents import set_up_agent
from tests.support.model import Use
from tests.support.sign_in import approve_in_browser
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.programs

START = {"operation": "start", "task": "Add a test."}


def run(owner, *command):
    done = subprocess.run(
        command,
        env=owner.env,
        cwd=owner.user_home,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_and_approve(owner, hub, *command):
    """Run a command at a terminal, and approve the page that it opens in the browser."""
    browser = owner.bin / "browser"
    opened = owner.bin / "browser.url"
    browser.write_text('#!/bin/sh\nprintf %s "$1" > "$0.new" && mv "$0.new" "$0.url"\n')
    browser.chmod(0o755)
    ours, terminal = pty.openpty()
    os.set_blocking(ours, False)
    with os.fdopen(ours, "rb", buffering=0) as screen, os.fdopen(terminal, "wb"):
        process = subprocess.Popen(
            command,
            env=owner.env | {"BROWSER": str(browser)},
            cwd=owner.user_home,
            **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        )
        until(lambda: opened.exists() or process.poll() is not None, "the browser to open")
        assert opened.exists(), screen.read()
        approve_in_browser(hub.http, opened.read_text(), hub.pairing_code())
        assert process.wait(PATIENCE) == 0, screen.read()


def assert_started_by(hub, name):
    [client] = hub.authority.approved_clients()
    assert client.active is True
    assert name in client.name
    [(call, by)] = hub.machine.calls
    assert isinstance(call, Start)
    assert client.id in by


def test_claude_code_signs_in_refreshes_and_starts_a_clone(owner, hub, model):
    set_up_agent(owner, "claude", model)
    run(owner, "claude", "mcp", "add", "--transport", "http", "hub", f"{hub.url}/mcp")
    run_and_approve(owner, hub, "claude", "mcp", "login", "hub")
    hub.clock.advance(hours=2)
    tool = "mcp__hub__shadowclone_clone"
    run(owner, "claude", "-p", model.script(Use(tool, START)), "--allowedTools", tool)
    assert_started_by(hub, "Claude Code")


def test_codex_signs_in_and_starts_a_clone(owner, hub, model):
    set_up_agent(owner, "codex", model)
    run_and_approve(owner, hub, "codex", "mcp", "add", "hub", "--url", f"{hub.url}/mcp")
    with subprocess.Popen(
        ["codex", "app-server"],
        env=owner.env,
        cwd=owner.user_home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as codex:

        def ask(method, **params):
            request = {"id": method, "method": method, "params": params}
            print(json.dumps(request), file=codex.stdin, flush=True)
            answer = next(
                each for each in map(json.loads, codex.stdout) if each.get("id") == method
            )
            assert "result" in answer, answer
            return answer["result"]

        ask("initialize", clientInfo={"name": "test", "version": "1"})
        thread = ask("thread/start")["thread"]["id"]
        tool = {"server": "hub", "tool": "shadowclone_clone", "arguments": START}
        result = ask("mcpServer/tool/call", threadId=thread, **tool)
    assert result["structuredContent"]["clone"]["title"] == START["task"]
    assert_started_by(hub, "Codex")
