"""What the commands that stay running share, around a job of the test's own."""

import re
import sys

PROGRAM = """
import logging, threading, trio
from pathlib import Path
from shadowclone_hub.cli.running import run_until_signal

log = logging.getLogger("shadowclone_hub.test")

async def job():
    {job}

run_until_signal(job, Path("log"))
"""


def use_job(owner, job):
    owner.command = (sys.executable, "-c", PROGRAM.format(job=job))


def test_a_stuck_thread_does_not_keep_the_process_alive(owner):
    stuck = "lambda: (log.info('stuck'), threading.Event().wait())"
    use_job(owner, f"await trio.to_thread.run_sync({stuck})")
    running = owner.spawn("job")
    running.wait_for("stuck")
    assert running.end() == 0


def test_an_event_is_one_harmless_line_whatever_a_peer_put_in_it(owner):
    use_job(owner, r"log.warning('refused %s', 'a\n2030-01-01T00:00:00Z approved\x1b[2J')")
    shown = owner.run().stderr

    assert re.fullmatch(r"\S+Z warning: refused a 2030\S+ approved\\x1b\[2J\n", shown)
    assert (owner.user_home / "log").read_text() == shown


def test_the_log_is_bounded_and_stays_private(owner):
    use_job(owner, "for _ in range(24): log.info('x', exc_info=ValueError('x' * 500_000))")
    owner.run()

    files = {file.name: file.stat() for file in owner.user_home.glob("log*")}
    assert set(files) == {"log", "log.1"}
    assert all(f.st_size <= 5 * 2**20 and f.st_mode & 0o777 == 0o600 for f in files.values())
