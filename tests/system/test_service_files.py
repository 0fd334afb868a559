"""What `service` writes, and what it does with no service manager."""

import subprocess
import sys

import pytest

from shadowclone_hub.system import queries
from tests.support.in_process import run_here, write_program
from tests.support.programs import program


def join(owner, hub, *options, exits=0):
    code = hub.pairing_code("node")
    return run_here(owner, "join", hub.url, "--code", code, "--name", "n1", *options, exits=exits)


@pytest.mark.programs
@pytest.mark.parametrize("job", ["serve", "link"])
@pytest.mark.parametrize("folder", ["plain", "50% of $HOME; é", 'o\'brien "x" \\'])
def test_systemd_finds_no_fault_in_the_unit(owner, hub, monkeypatch, job, folder):
    python = owner.folder / folder / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(python))
    owner.env["SHADOWCLONE_HUB_HOME"] = str(python.parent)
    if job == "link":
        join(owner, hub, "--no-service")
    unit = owner.folder / "printed.service"
    unit.write_text(run_here(owner, "service", "--print").stdout)
    verified = subprocess.run(
        [program("systemd-analyze"), "--user", "verify", unit],
        env=owner.env | {"XDG_RUNTIME_DIR": str(owner.folder)},
        capture_output=True,
        text=True,
    )
    assert verified.returncode == 0, verified.stderr
    assert unit.name not in verified.stderr  # it warns of a bad line, and exits 0
    assert f'"{job}"\n' in unit.read_text()


def test_a_line_break_cannot_add_to_the_unit(owner):
    owner.env["PATH"] += ":/opt\nExecStartPre=/bin/false"
    refused = run_here(owner, "service", "--print", exits=1)
    assert refused.stdout == ""
    assert "take it off PATH" in refused.stderr


def test_path_keeps_no_folder_that_depends_on_where_a_program_starts(owner):
    owner.env["PATH"] = "/usr/bin::.:node_modules/.bin:/bin:/usr/bin"
    assert '"PATH=/usr/bin:/bin"' in run_here(owner, "service", "--print").stdout


def test_path_gets_the_lasting_folder_behind_fnms_symlink_for_one_shell(owner):
    lasting = owner.user_home / "fnm/node-versions/v22.1.0/installation"
    (lasting / "bin").mkdir(parents=True)
    (owner.user_home / "fnm/default").symlink_to(lasting)
    shells = owner.folder / "fnm_multishells"
    shells.mkdir()
    for name in ("12_34", "56_78"):
        (shells / name).symlink_to(owner.user_home / "fnm/default")
    stable = owner.folder / "profile"  # as Nix and Homebrew have, to outlast an upgrade
    stable.symlink_to(lasting)
    owner.env["PATH"] = f"{shells}/12_34/bin:{shells}/56_78/bin:{stable}/bin"
    assert f'"PATH={lasting}/bin:{stable}/bin"' in run_here(owner, "service", "--print").stdout


@pytest.fixture
def no_manager(owner):
    write_program(owner, "systemctl", "echo 'Failed to connect to bus' >&2; exit 1")


def test_with_no_manager_nothing_is_installed(owner, no_manager):
    assert "Failed to connect to bus" in run_here(owner, "service", exits=1).stderr
    assert not (owner.user_home / ".config").exists()
    assert "No service is installed" in run_here(owner, "service", "--remove").stdout


def test_a_manager_that_hangs_is_given_up_on(owner, monkeypatch):
    monkeypatch.setattr(queries, "_SECONDS", 0.1)
    write_program(owner, "systemctl", "exec sleep 1000")
    assert "systemctl" in run_here(owner, "service", exits=1).stderr
    assert not (owner.user_home / ".config").exists()


def test_with_no_manager_join_says_to_run_the_link(owner, hub, no_manager):
    joined = join(owner, hub).stdout
    assert "every node" in joined
    assert joined.endswith("shadowclone-hub link\n")
    assert "n1 is revoked" in run_here(owner, "leave").stdout


def test_a_join_stands_when_its_service_fails(owner, hub):
    write_program(owner, "systemctl", '[ "$2" = show-environment ] || { echo broke >&2; exit 1; }')
    assert "The join stands" in join(owner, hub, exits=1).stderr
    assert owner.home.link_file.exists()
    assert "service --remove" in run_here(owner, "leave", exits=1).stderr
    assert not owner.home.link_file.exists()
    assert "service --remove" in join(owner, hub, exits=1).stderr
