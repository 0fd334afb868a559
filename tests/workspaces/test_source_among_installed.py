"""A new folder may hold both installed packages and the agent's own code."""

import pytest

from shadowclone_hub.workspaces.leftovers import unsaved

VENV = "mkdir bin; touch pyvenv.cfg bin/activate_this.py"
TARGET = (
    "mkdir six-1.dist-info idna; touch six.py idna/core.py six-1.dist-info/INSTALLER; "
    "printf 'six.py,,\\r\\nidna/core.py,,\\r\\n' > six-1.dist-info/RECORD"
)


@pytest.mark.parametrize("install", [VENV, TARGET], ids=["venv .", "pip install --target ."])
def test_own_code_beside_installed_packages_is_named_and_keeps_the_workspace(project, install):
    clone = project.finish(f"mkdir tool; cd tool; {install}")
    assert clone.unsaved is None
    clone.turn("echo 'print(1)' > tool/handler.py")
    assert "(tool/handler.py)" in (clone.do(unsaved) or "")
    assert "(tool/handler.py)" in clone.ws.ledger.lacks[0].phrase
