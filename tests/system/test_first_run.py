"""`serve` at a terminal, while the owner works in another."""

import os
import pty
import select
import subprocess

from tests.support.in_process import run_here, write_program
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until


def test_serve_shows_each_step_as_the_last_is_done(owner):
    write_program(owner, "claude", "exit 1")
    screen, terminal = pty.openpty()
    command = [*owner.command, "serve", "--port", "0", "--repo", owner.repository()]
    hub = subprocess.Popen(command, env=owner.env, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    os.write(screen, b"\n\n")  # no publishing, and no merging
    shown = bytearray()

    def shows(words):
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return words.encode() in shown

    try:
        until(lambda: shows("shadowclone-hub expose"), "the first step")
        run_here(owner, "expose", "--url", "https://hub.example.com")
        until(lambda: shows("shadowclone-hub pair"), "the second step")
        port = owner.json_here("status")["port"]
        with connect(f"http://127.0.0.1:{port}") as http:
            sign_in(http, owner.json_here("pair")["code"])
        until(lambda: shows("shadowclone-hub notify"), "the third step")
        assert shown.count(b"Next:") == 3
    finally:
        hub.kill()
        hub.wait()
        os.close(screen)
