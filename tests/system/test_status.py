import subprocess
import sys
from unittest.mock import ANY

from shadowclone_hub.base.locks import FileLock
from shadowclone_hub.base.version import VERSION
from tests.support.in_process import run_here, write_program


def status(owner):
    return owner.json_here("status")


def next_command(owner):
    return run_here(owner, "status").stdout.splitlines()[-1].removeprefix("  shadowclone-hub ")


def pretend_installed(owner):
    unit = owner.user_home / ".config/systemd/user/shadowclone-hub.service"
    unit.parent.mkdir(parents=True)
    unit.touch()


def add_repository(owner):
    write_program(owner, "claude", "exit 1")
    run_here(owner, "repo", "add", owner.repository(), "--mode", "ask")


def test_the_fields(owner, own_hub):
    run_here(owner, "config", "set", "name", "desk")
    own_hub.sign_in()
    run_here(owner, "clients", "revoke", own_hub.sign_in().id)
    own_hub.join("laptop")
    own_hub.configure(allow=("anthropic",), locked=True)
    assert status(owner) == {
        "disk": ANY,
        "running": True,
        "version": VERSION,
        "name": "desk",
        "port": own_hub.port,
        "public_url": None,
        "connector_url": f"{own_hub.url}/mcp",
        "board_url": f"{own_hub.url}/board",
        "locked": True,
        "allow": ["anthropic"],
        "clients": 1,
        "nodes": 1,
        "joined": None,
    }
    own_hub.stop()
    assert not status(owner)["running"]


def test_each_step_of_a_hubs_first_run_leads_to_the_next(owner, own_hub):
    own_hub.stop()
    assert next_command(owner) == "repo add PATH"
    add_repository(owner)
    assert next_command(owner) == "serve"
    own_hub.start()
    assert next_command(owner) == "expose"
    exposed = run_here(owner, "expose", "--url", "https://hub.example.com").stdout
    assert "add https://hub.example.com/mcp as a custom connector" in exposed
    assert "https://hub.example.com/board" in exposed
    assert next_command(owner) == "pair"
    own_hub.sign_in()
    assert next_command(owner) == "notify"
    run_here(owner, "notify")
    assert next_command(owner) == "service"
    pretend_installed(owner)
    assert "Set-up is complete" in next_command(owner)
    own_hub.configure(locked=True)
    assert next_command(owner) == "unlock"


def test_a_joined_node_shows_its_link_and_its_own_steps(owner, hub):
    code = hub.pairing_code("node")
    run_here(owner, "join", hub.url, "--code", code, "--name", "laptop", "--no-service")
    assert status(owner).items() >= {"running": False, "joined": hub.url, "port": None}.items()
    assert next_command(owner) == "link"
    with FileLock.take(owner.home.link_lock):
        assert status(owner)["running"]
        assert next_command(owner) == "repo add PATH"
        add_repository(owner)
        assert next_command(owner) == "service"


def test_it_imports_nothing_slow(owner):
    command = [sys.executable, "-X", "importtime", "-m", "shadowclone_hub", "status"]
    done = subprocess.run(command, env=owner.env, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"trio", "rich", "httpx2", "quart", "mcp", "psutil"}
