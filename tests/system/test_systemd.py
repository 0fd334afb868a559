"""`service`, `join` and `leave` under a real `systemd --user`."""

import re
import shlex
import signal
import stat
import tempfile
from pathlib import Path

import pytest

from shadowclone_hub.base.environment import recorded_environment
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.system.service import Service
from shadowclone_hub.system.systemd import Systemd
from tests.support.agents import MADE_UP_KEY, set_up_agent
from tests.support.in_process import run_here
from tests.support.model import Run
from tests.support.sign_in import connect, sign_in
from tests.support.systemd import UserSystemd
from tests.support.waiting import until

pytestmark = pytest.mark.programs

NAME = "shadowclone-hub"


@pytest.fixture
def systemd(owner):
    with tempfile.TemporaryDirectory() as runtime, UserSystemd(owner, Path(runtime)) as manager:
        manager.expect(NAME)
        yield manager


def use_any_port(home):
    with open_hub_database(home) as db:
        Settings(db, HubSettings).change(port=0)


def findings(owner):
    listed = owner.json_here("doctor", exits=None)
    return {each["check"]: f"{each['verdict']}: {each['detail']}" for each in listed}


def test_it_takes_over_from_serve_and_a_second_home_runs_beside_it(owner, systemd):
    by_hand = owner.serve()
    assert "Ctrl-C" in run_here(owner, "service").stdout
    until(lambda: "started by hand" in (owner.home.logs / "hub.log").read_text())
    assert by_hand.end(signal.SIGINT) == 0
    until(lambda: is_held(owner.home.listening_lock), "the service to take over")
    assert systemd.show(NAME, "NRestarts") == "0"
    assert systemd.show(NAME, "UnitFileState") == "enabled"

    odd = Home(owner.user_home / '50%h of "$HOME" o\'r \\é')
    owner.env["SHADOWCLONE_HUB_HOME"] = str(odd.root)
    use_any_port(odd)
    systemd.expect(Service(odd).name)
    run_here(owner, "service")
    assert is_held(odd.listening_lock)
    run_here(owner, "service", "--remove")
    assert not is_held(odd.serve_lock)
    assert is_held(owner.home.listening_lock)
    units = (owner.user_home / ".config").rglob("*.service")
    assert {unit.name for unit in units} == {f"{NAME}.service"}


def test_a_clone_gets_the_login_and_outlives_a_restart_and_a_removal(owner, systemd, model):
    set_up_agent(owner, "claude", model)
    repository = owner.repository()
    run_here(owner, "repo", "add", repository, "--mode", "ask")
    use_any_port(owner.home)
    owner.env["UNRELATED_TOKEN"] = "not for the service"
    run_here(owner, "service")
    private = owner.home.state / "environment.json"
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert "UNRELATED_TOKEN" not in private.read_text()
    assert MADE_UP_KEY not in systemd.ctl("cat", NAME) + systemd.ctl("show", NAME)

    def clone(*arguments):
        return owner.json_here("clone", *arguments)["clone"]

    asked = Run("git commit --allow-empty -m Survived", {"dangerouslyDisableSandbox": True})
    task = model.script(asked)
    id = clone("start", "--repo", "project", task)["id"]
    [question] = until(lambda: clone("show", id)["questions"], "the permission")
    hub = systemd.show(NAME, "MainPID")
    [runner] = owner.runners()
    for options in ([], ["--remove"]):
        systemd.count_in(NAME, runner.pid)
        run_here(owner, "service", *options)
        assert systemd.show(NAME, "MainPID") != hub
    clone("answer", id, question["id"], "allow")
    until(lambda: clone("show", id)["state"] != "working", "the clone to end")
    assert clone("show", id)["state"] == "done"
    assert owner.git(repository, "log", "-1", "--format=%s", f"shadowclone/{id}") == "Survived"


def test_doctor_sees_as_the_service_and_names_what_is_wrong_with_it(owner, systemd, model):
    set_up_agent(owner, "claude", model)
    run_here(owner, "repo", "add", owner.repository(), "--mode", "ask")
    use_any_port(owner.home)
    (owner.user_home / "may-linger").unlink()
    assert "enable-linger" in run_here(owner, "service").stderr
    assert "sudo loginctl enable-linger" in findings(owner)["service"]
    (owner.user_home / "lingers").touch()

    del owner.env["ANTHROPIC_API_KEY"]
    assert findings(owner)["service"].startswith("ok")
    assert findings(owner)["agent claude"].startswith("ok")
    assert "no longer has ANTHROPIC_API_KEY" in run_here(owner, "service").stderr
    owner.env["ANTHROPIC_API_KEY"] = MADE_UP_KEY
    assert findings(owner)["agent claude"].startswith("broken: It has no login")

    unit = Path(systemd.show(NAME, "FragmentPath"))
    unit.write_text(unit.read_text().replace("RestartSec=5", "RestartSec=9"))
    assert "`shadowclone-hub service` renews it" in findings(owner)["service"]
    systemd.ctl("stop", NAME)
    assert findings(owner)["service"].startswith("broken: It is installed but not running")
    (owner.home.state / "environment.json").write_text("[")
    assert "environment.json is missing or damaged" in findings(owner)["service"]


def test_a_key_that_the_service_lost_is_forgotten_before_it_starts(
    owner, systemd, model, monkeypatch
):
    """The service renews that record itself, but only some time after it is up."""
    set_up_agent(owner, "claude", model)
    use_any_port(owner.home)
    run_here(owner, "service")
    until(lambda: "ANTHROPIC_API_KEY" in recorded_environment(owner.home), "the record")
    recorded_at_start = {}
    start = Systemd.start

    async def look_and_start(manager):
        recorded_at_start.update(recorded_environment(owner.home))
        await start(manager)

    monkeypatch.setattr(Systemd, "start", look_and_start)
    del owner.env["ANTHROPIC_API_KEY"]
    run_here(owner, "service")

    assert "PATH" in recorded_at_start
    assert "ANTHROPIC_API_KEY" not in recorded_at_start


def test_the_manuals_backup_and_restore_work_word_for_word(owner, systemd):
    manual = (Path(__file__).parents[2] / "docs/reference/hosting.md").read_text()
    section = manual.partition("\n## Backups\n")[2].partition("\n## ")[0]
    backup, *restore = re.findall(r"(?m)^shadowclone-hub (.*)", section)
    use_any_port(owner.home)
    run_here(owner, "service")
    with connect(owner.url) as http:
        client = sign_in(http, owner.pairing_code())
        run_here(owner, *shlex.split(backup))
        run_here(owner, "clients", "revoke", client.id)

        for step in restore:
            owner.run(*shlex.split(step, comments=True))

        assert not client.has_access()
        assert sign_in(http, owner.pairing_code()).has_access()


def test_a_link_that_the_hub_no_longer_wants_stays_down(owner, systemd, hub):
    run_here(owner, "join", hub.url, "--code", hub.pairing_code("node"), "--name", "laptop")
    until(lambda: findings(owner)["link"].startswith("ok"), "the link")
    hub.authority.nodes.remove("laptop")
    until(lambda: systemd.show(NAME, "ActiveState") == "failed", "the link to give up")
    assert systemd.show(NAME, "ExecMainStatus") == "78"
    assert systemd.show(NAME, "NRestarts") == "0"
    assert "no longer knows this node" in (owner.home.logs / "link.log").read_text()
    owner.run("link", exits=1)  # by hand
    run_here(owner, "leave")
    assert systemd.show(NAME, "LoadState") == "not-found"
    assert not (owner.home.state / "environment.json").exists()


def test_a_link_that_fails_otherwise_is_started_again(owner, systemd, hub):
    def fails_and_is_due_again():
        systemd.ctl("start", NAME)
        until(lambda: systemd.show(NAME, "SubState") == "auto-restart", "a restart to be due")
        return systemd.show(NAME, "ExecMainStatus")

    owner.env["PYTHONPATH"] = str(owner.folder)
    run_here(owner, "join", hub.url, "--code", hub.pairing_code("node"), "--name", "laptop")
    systemd.ctl("stop", NAME)
    owner.home.clones_database.write_bytes(b"damaged" * 1000)
    assert fails_and_is_due_again() == "75"
    assert "is damaged" in (owner.home.logs / "link.log").read_text()
    systemd.ctl("stop", NAME)
    (owner.folder / "click.py").write_text("raise ImportError('as during an upgrade')")
    assert fails_and_is_due_again() == "1"
