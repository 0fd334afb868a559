"""The tutorial's commands, as they stand in the page, lead to a merged change.

Its `sh` block installs the hub, which `nox -s install` covers.
"""

import contextlib
import os
import pty
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.settings import HubSettings, Settings
from tests.support.agents import set_up_agent
from tests.support.in_process import write_program
from tests.support.model import Run, Say
from tests.support.owner import Running
from tests.support.programs import ROOT, program
from tests.support.waiting import PATIENCE

pytestmark = [pytest.mark.programs, pytest.mark.slow]

PAGE = (ROOT / "docs" / "tutorial.md").read_text()
CLONE_ID = re.compile(r"^Clone +(\w+) on ", re.MULTILINE)
# The lines of output that depend on neither the project nor the moment.
SAME_FOR_ALL = re.compile(
    r"^(?:(?:Title|Outcome|Branch|Mode|A clone of|ok +check) .*|State +done \(.*\))", re.MULTILINE
)


def commands():
    """Each command in the page, with the output that is shown below it."""
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            yield step.split("\n", 1)


class Reader:
    """Types the page's commands. `serve` gets a terminal, since it asks questions only there."""

    def __init__(self, owner, processes):
        self._processes = processes
        self._owner = owner
        self._folder = owner.user_home

    def type(self, command):
        if command.startswith("cd "):
            self._folder = Path(command[3:].replace("~", str(self._owner.user_home)))
            return ""
        if command.startswith("shadowclone-hub serve"):
            return self._serve(command)
        process = self._start(command, subprocess.DEVNULL, subprocess.PIPE)
        output = process.communicate(timeout=PATIENCE)[0].decode()
        assert process.returncode == 0, f"{command}\n{output}"
        return output

    def _serve(self, command):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"y\n")  # this project gets only the question about merging
        screen = self._owner.folder / "serve.out"
        hub = Running(self._start(command, terminal, terminal), screen)
        with screen.open("wb") as output:
            self._start("cat", keyboard, output)
        os.close(keyboard)
        os.close(terminal)
        hub.wait_for("Connector URL")
        return hub.output

    def _start(self, command, input, output):
        return self._processes.enter_context(
            subprocess.Popen(
                ["bash", "-c", f"exec {command}"],
                env=self._owner.env,
                cwd=self._folder,
                stdin=input,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        )


@pytest.fixture
def reader(owner):
    write_program(owner, "shadowclone-hub", f'exec {shlex.join(owner.command)} "$@"')
    with open_hub_database(owner.home) as db:
        Settings(db, HubSettings).change(port=0)  # the default one may be taken
    with contextlib.ExitStack() as processes:
        yield Reader(owner, processes)
        owner.close()


def test_it_leads_to_a_merged_change(owner, model, reader):
    program("bwrap")
    owner.install("make")
    set_up_agent(owner, "claude", model)
    first_report, second_report = re.findall(r"^Outcome +(.*)", PAGE, re.MULTILINE)
    script = model.script(
        Run("echo first > work.txt"),
        Say(first_report),
        Run("echo second >> work.txt"),
        Say(second_report),
    )
    # The tasks are the page's own, so the model finds its script in the project's instructions.
    files = {"Makefile": "test:\n\ttest -e CLAUDE.md\n", "CLAUDE.md": script}
    project = owner.repository("code/project", files)

    shown_id = own_id = CLONE_ID.search(PAGE)[1]
    for command, shown in commands():
        output = reader.type(command.replace(shown_id, own_id))
        if started := CLONE_ID.search(output):
            own_id = started[1]
        for line in SAME_FOR_ALL.findall(shown.replace(shown_id, own_id)):
            assert line in output, command

    assert (project / "work.txt").read_text() == "first\nsecond\n"
