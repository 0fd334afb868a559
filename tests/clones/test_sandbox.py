"""The sandbox around the setup, the check and the node's own git."""

import os

import pytest

from shadowclone_hub.clones.store.registry import Mode
from shadowclone_hub.sandbox.toolchains import toolchains
from tests.support.agents import MADE_UP_KEY
from tests.support.programs import program
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def _bubblewrap():
    program("bwrap")


def test_every_probe_succeeds_where_there_is_no_sandbox(desk, probes):
    desk.owner.env["SOME_API_KEY"] = MADE_UP_KEY
    desk.register(env=("GIVEN_TOKEN", "SOME_API_KEY"))
    clone = desk.finish("run: sh probe.sh")
    assert desk.saved(clone, "possible").split() == [*probes.allowed, *probes.forbidden]


def test_the_setup_has_the_network_and_gits_config_and_the_check_has_neither(desk, probes):
    check = "sh probe.sh; git reset -q HEAD~; cat possible"
    desk.register(mode=Mode.SANDBOXED, setup="sh probe.sh", check=check, **probes.grants)
    clone = desk.finish("say: Nothing to do.")
    more = ["host_port", "write_config", "write_hook"]
    assert desk.saved(clone, "possible").split() == [*probes.allowed, *more]
    assert clone["check"]["output"].split() == list(probes.allowed)


def test_the_nodes_own_git_is_confined(desk):
    trace = desk.owner.user_home / "escaped"
    setup = f"git config filter.x.clean 'touch {trace}; echo filtered'"
    desk.register(mode=Mode.SANDBOXED, setup=setup)
    clone = desk.finish("run: echo '*.txt filter=x' > .gitattributes; echo a > a.txt")
    assert desk.saved(clone, "a.txt") == "filtered"
    assert "+filtered" in desk.text(clone["id"], "diff")
    assert not trace.exists()


def test_a_link_left_by_the_setup_shows_nothing(desk):
    setup = f"rm -r .git/hooks; ln -s {desk.owner.user_home} .git/hooks"
    desk.register(mode=Mode.SANDBOXED, setup=setup)
    clone = desk.finish("run: ls .git/hooks/", "failed")
    assert "has become a link" in clone["reason"]


def test_a_link_in_a_kept_home_makes_nothing_on_the_host(desk):
    home = desk.owner.user_home
    (home / "shown/deep").mkdir(parents=True)
    (home / "target").mkdir()
    desk.register(mode=Mode.SANDBOXED)
    clone = desk.finish(f"run: ln -s /oldroot{home}/target ~/shown")
    desk.register(mode=Mode.SANDBOXED, readable=(f"{home}/shown/deep",))
    desk.resume(clone, "say: Back.")
    assert list((home / "target").iterdir()) == []


@pytest.mark.parametrize("programs", [".cargo/bin", ".cargo/deep/bin"])
def test_programs_on_path_stay_read_only_inside_a_writable_folder(desk, programs):
    home = desk.owner.user_home
    (home / programs).mkdir(parents=True)
    desk.owner.env["PATH"] += f":{home / programs}"
    desk.register(mode=Mode.SANDBOXED, writable=(f"{home}/.cargo",))
    desk.finish(
        f"run: cd ~/.cargo; mv bin x; mv deep y; mkdir -p ~/{programs}; touch ~/{programs}/git mine"
    )
    assert {str(path.relative_to(home)) for path in (home / ".cargo").rglob("*")} - {
        ".cargo/deep"
    } == {programs, ".cargo/mine"}

    (home / programs).rmdir()
    assert "is on PATH" in desk.finish("say: Hi", "failed")["reason"]


def test_a_submodules_config_and_hooks_are_read_only_too(desk):
    desk.git(
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "-q",
        desk.owner.repository("library"),
    )
    desk.owner.commit(desk.repository, {})
    desk.register(mode=Mode.SANDBOXED)
    clone = desk.finish(
        "run: cd library; git config was.here 1; touch .git/hooks/pre-push; touch ../ran"
    )
    folder = desk.workspace(clone["id"]) / "library/.git"
    assert "ran" in desk.saved_files(clone)
    assert "here" not in (folder / "config").read_text()
    assert list((folder / "hooks").iterdir()) == []


def test_a_home_and_a_readable_file_may_be_links(desk):
    home, link = desk.owner.user_home, desk.owner.folder / "link"
    link.symlink_to(home)
    desk.owner.env["HOME"] = str(link)
    (home / "dotfiles").mkdir()
    for name in ("npmrc", "private"):
        (home / "dotfiles" / name).write_text(name)
    (home / ".npmrc").symlink_to("dotfiles/npmrc")
    desk.owner.run("repo", "add", desk.repository, "--mode", "sandboxed", "--readable", "~/.npmrc")
    clone = desk.finish(f"run: cat ~/.npmrc {home}/dotfiles/private > seen")
    assert desk.saved(clone, "seen") == "npmrc"

    (home / ".npmrc").unlink()
    (home / ".npmrc").symlink_to("dotfiles/private")
    assert "has become a link" in desk.finish("say: Hi", "failed")["reason"]


def test_pnpms_store_is_writable_though_its_folder_is_on_path(desk):
    folder = desk.owner.user_home / ".local/share/pnpm"
    (folder / "store").mkdir(parents=True)
    desk.owner.env["PATH"] += f":{folder}"
    desk.register(mode=Mode.SANDBOXED, setup="mkdir ~/.local/share/pnpm/store/v10")
    desk.finish("say: Hi")
    assert list((folder / "store").iterdir()) == []


def test_if_the_sandbox_stops_working_nothing_runs(desk):
    desk.register(mode=Mode.SANDBOXED)
    clone = desk.finish("say: Fine.")
    (desk.owner.bin / "bwrap").write_text("#!/bin/sh\necho 'No permissions' >&2; exit 1\n")
    (desk.owner.bin / "bwrap").chmod(0o755)
    refusal = desk.refusal("start", task="run: touch ran")
    assert "No permissions" in refusal["message"]
    assert "user namespaces" in refusal["message"]
    assert len(desk.call("list")["clones"]) == 1

    assert "No permissions" in desk.resume(clone, "run: touch ran", "failed")["reason"]
    assert not (desk.workspace(clone["id"]) / "ran").exists()


def test_the_sandbox_dies_with_its_runner(desk):
    desk.register(mode=Mode.SANDBOXED)
    id = desk.start("run: env -i HOME=$HOME setsid sleep 1001 & touch work; sleep 1002")
    until(lambda: desk.running("sleep 1002") and (desk.workspace(id) / "work").exists())
    desk.kill_runner(id)
    until(lambda: not desk.owner.processes(), "the sandbox to be gone")
    assert "work" in desk.saved_files(desk.reaches(id, "interrupted"))


def test_a_toolchain_is_shown_without_what_lies_beside_it(tmp_path):
    for name in (
        *(".pyenv/shims/python", ".pyenv/versions/3/bin/python", ".pyenv/secret"),
        *(".local/share/tool/bin/script", "pythons/3/bin/python", "pythons/3/lib/os.py"),
        *(".local/share/tool/2.1", ".local/share/tool/secret", "bin/own", "lib/secret"),
        *("node/lib/node_modules/agent/bin/cli.js", "node/lib/node_modules/helper/x", ".ssh/key"),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch(0o600 if "key" in name else 0o755)
    links = {
        "script": ".local/share/tool/bin/script",
        "tool": ".local/share/tool/2.1",
        "agent": "node/lib/node_modules/agent/bin/cli.js",
    }
    for name, target in (links | {"key": ".ssh/key", "folder": ".ssh"}).items():
        (tmp_path / "bin" / name).symlink_to(f"../{target}")
    (tmp_path / ".local/share/tool/bin/python").symlink_to(tmp_path / "pythons/3/bin/python")
    search_path = os.pathsep.join(
        map(str, [tmp_path / ".pyenv/shims", tmp_path / "bin", tmp_path, ""])
    )
    shown = toolchains(search_path, [], tmp_path)
    visible = {
        str(file.relative_to(tmp_path))
        for file in tmp_path.rglob("*")
        if file.is_file() and not file.is_symlink() and any(map(file.is_relative_to, shown))
    }
    assert visible == {
        *(".local/share/tool/bin/script", "pythons/3/bin/python", "pythons/3/lib/os.py"),
        *(
            ".pyenv/shims/python",
            ".pyenv/versions/3/bin/python",
            ".local/share/tool/2.1",
            "bin/own",
        ),
        *("node/lib/node_modules/agent/bin/cli.js", "node/lib/node_modules/helper/x"),
    }
