"""What a project's tools take for granted at the owner's desk."""

import subprocess
import sys

import pytest

from shadowclone_hub.sandbox.desk import missing_server
from shadowclone_hub.sandbox.environment import project_variables
from shadowclone_hub.sandbox.policy import Policy
from tests.support.files import write


def policy_in(folder):
    return Policy(
        confined=False,
        workspace=folder / "workspace",
        checkout=folder / "checkout",
        environ={"PATH": f"{folder}/conda/bin:/usr/bin", "HOME": str(folder / "home")},
        **dict.fromkeys(("hidden", "storage", "cache"), folder),
    )


@pytest.mark.parametrize(
    ("output", "is_named"),
    [
        ("dial tcp 127.0.0.1:5432: connect: connection refused", True),
        ("Connection to localhost:5432 refused.", True),
        ("Can't connect to local MySQL server through socket '/run/mysqld.sock' (2)", True),
        ("Is the server running locally and accepting connections on that socket?", True),
        ("The sandbox refused the host example.com.", False),
    ],
)
def test_a_missing_server_is_known_by_its_clients_words(tmp_path, output, is_named):
    assert bool(missing_server(policy_in(tmp_path), output)) == is_named


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("conda/lib/python3.12/site-packages/_app.pth", "SRC\n"),
        ("conda/lib/python3/dist-packages/__editable___app.py", "MAPPING = {'app': 'SRC/app'}"),
        ("home/.local/lib/python3.12/site-packages/easy-install.pth", "SRC\n"),
    ],
)
def test_the_workspace_comes_before_an_editable_install_of_the_checkout(tmp_path, file, text):
    write(
        tmp_path,
        {f"{up}/src/app/__init__.py": f"print('{up}')" for up in ("checkout", "workspace")},
    )
    assert project_variables(policy_in(tmp_path)) == {}
    source = f"{tmp_path}/checkout/src"
    write(tmp_path, {file: text.replace("SRC", source)})
    command = [sys.executable, "-c", f"import site; site.addsitedir({source!r}); import app"]
    env = project_variables(policy_in(tmp_path))
    assert subprocess.check_output(command, env=env, text=True) == "workspace\n"
