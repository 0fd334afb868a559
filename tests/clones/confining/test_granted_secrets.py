"""A login in a granted path is a secret like any other."""

import json

import pytest

TOKEN = "q8Zr41-ours-77Kd"


@pytest.mark.parametrize("granted", ["tool/auth.json", "tool"])
def test_a_granted_login_is_masked(own_node, granted):
    login = own_node.owner.user_home / "tool/auth.json"
    login.parent.mkdir()
    login.write_text(json.dumps({"type": "oauth", "refresh_token": TOKEN}))
    own_node.register(readable=(str(own_node.owner.user_home / granted),))
    id = own_node.finish(f"run: cp {login} copy")["id"]
    assert '"refresh_token": "[masked]"' in own_node.text(id, "diff")
