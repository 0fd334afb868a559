"""Claude Code's own terminal interface, on a clone's conversation."""

import os
import pty
import re
import subprocess
import threading

import pytest
import trio

from shadowclone_hub.agents.claude import KIND
from shadowclone_hub.agents.kind import Mode
from tests.support.model import Run, Say
from tests.support.waiting import PATIENCE, until

pytestmark = pytest.mark.programs


class Screen:
    """A terminal, and what has been shown in it."""

    def __init__(self):
        self.keyboard, self.device = pty.openpty()
        self.shown = b""
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        try:
            while data := os.read(self.keyboard, 65536):
                self.shown += data
        except OSError:
            os.close(self.keyboard)

    def wait_for(self, word):
        until(lambda: word.encode() in self.shown, f"{word} on the screen")

    def enter(self, words):
        os.write(self.keyboard, words.encode())
        self.wait_for(words.split()[-1])
        os.write(self.keyboard, b"\r")


@pytest.mark.parametrize("mode", [Mode.ASK, Mode.SANDBOXED])
def test_the_owners_turn_is_in_the_conversation(bench, mode):
    first = bench.turn(Say("Earlier-answer"), mode=mode)
    tag = bench.model.script(Run("touch made"), Say("Desk-answer"))

    def use(command):
        screen = Screen()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen.device)
        env = {**command.env, "TERM": "xterm-256color"}
        argv = ["setsid", "--ctty", "--wait", *command.argv]
        with subprocess.Popen(argv, env=env, cwd=command.cwd, **streams) as process:
            os.close(screen.device)
            try:
                screen.wait_for("Earlier-answer")
                screen.enter(f"Typed words {tag}")
                screen.wait_for("Desk-answer")
                screen.enter("/exit")
                return process.wait(PATIENCE)
            finally:
                process.kill()

    async def open_terminal(job):
        return await trio.to_thread.run_sync(use, await KIND.terminal(job))

    assert bench.with_job(open_terminal, mode=mode, conversation=first.conversation) == 0
    later = bench.turn(mode=mode, conversation=first.conversation)
    assert re.search("Earlier-answer.*Typed words.*Desk-answer", later.heard)
    assert (bench.workspace / "made").exists()
