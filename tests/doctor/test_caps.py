import os

from tests.support.in_process import write_program


def test_it_says_which_caps_hold(owner, own_hub, doctor):
    said = doctor("note")["caps"]
    assert ("Processes: not capped" in said) == (os.getuid() == 0)
    assert "Temporary memory: in the sandbox" in said
    assert "Memory: not capped" in said
    assert "before the hub" in said

    write_program(owner, "bwrap", "echo --tmpfs")
    assert "Temporary memory: not capped" in doctor("note")["caps"]
