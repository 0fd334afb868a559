"""A real agent's own terminal interface, as an owner has it open at their desk."""

import contextlib
import json
import os
import pty
import subprocess
import termios
import threading

from tests.support.agents import MADE_UP_KEY, set_up_agent
from tests.support.model import Say
from tests.support.waiting import PATIENCE, until


def _claude(owner, checkout, _model):
    settled = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [MADE_UP_KEY[-20:]]},
        "projects": {str(checkout): {"hasTrustDialogAccepted": True}},
    }
    (owner.user_home / ".claude.json").write_text(json.dumps(settled))
    return ["--permission-mode", "default"]


def _codex(owner, checkout, model):
    with (owner.user_home / ".codex/config.toml").open("a") as config:
        config.write(f'\n[projects."{checkout}"]\ntrust_level = "trusted"\n')
    take_step = model.next_step
    # The terminal also asks for a title, with the same words but an answer's format.
    model.next_step = lambda request, headers: (
        Say("{}") if "format" in request.get("text", {}) else take_step(request, headers)
    )
    return ["--no-daemon", "--ask-for-approval", "on-request"]


class Desk:
    def __init__(self, owner, checkout, agent, model, task):
        set_up_agent(owner, agent, model)
        options = {"claude": _claude, "codex": _codex}[agent](owner, checkout, model)
        self.keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, (40, 160))
        self.shown = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "--wait", owner.bin / agent, *options, task],
            env=owner.env | {"TERM": "xterm-256color"},
            cwd=checkout,
            **dict.fromkeys(("stdin", "stdout", "stderr"), device),
        )
        os.close(device)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self.keyboard, 65536):
                self.shown += data
                if b"\x1b[6n" in data:  # it asks where the cursor is
                    os.write(self.keyboard, b"\x1b[1;1R")

    def wait_for(self, word):
        until(lambda: word.encode() in self.shown, f"{word} on the screen")

    def press(self, keys):
        os.write(self.keyboard, keys)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait(PATIENCE)
        os.close(self.keyboard)
