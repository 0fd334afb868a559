import json

import pytest

from shadowclone_hub.doctor import machine
from tests.support.in_process import run_here, write_program


@pytest.fixture
def doctor(owner, monkeypatch):
    """Gives each finding of one verdict, by the name of its check."""
    monkeypatch.setattr(machine, "LEAST_FREE_BYTES", 1)  # however full this disk happens to be
    write_program(owner, "systemd-inhibit", "exit 0")

    def examine(verdict="broken"):
        done = run_here(owner, "doctor", "--json", exits=None)
        assert done.stdout, done.stderr
        findings = json.loads(done.stdout)
        assert done.returncode == any(each["verdict"] == "broken" for each in findings)
        return {each["check"]: each["detail"] for each in findings if each["verdict"] == verdict}

    return examine


@pytest.fixture
def broken(doctor):
    """Gives what `doctor` says of a check, which must be the only one that fails."""

    def only(check):
        found = doctor()
        assert list(found) == [check], found
        return found[check]

    return only
