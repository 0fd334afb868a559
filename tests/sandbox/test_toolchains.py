"""Toolchains as people install them work with no flag, and their credentials stay hidden."""

import os
import shutil
import stat
import subprocess

import pytest

from shadowclone_hub.sandbox import missing_paths, open_sandbox
from shadowclone_hub.sandbox.toolchains import toolchains
from tests.sandbox.machine import attempt, sh
from tests.support.programs import program

SECRET = "a-registrys-token"


def says(words):
    return f"#!/bin/sh\necho {words}\n"


def reads(path):
    """A program that needs a file beside its real self, as node and go do."""
    return f'#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{path}"\n'


NODE = ".nvm/versions/node"
FNM = ".local/share/fnm"
PNPM = ".local/share/pnpm"
# The folders on PATH, the files of the home, and a script that must print "works".
LAYOUTS = {
    "pyenv": (
        [".pyenv/shims", ".pyenv/bin"],
        {
            ".pyenv/shims/python": '#!/bin/sh\nexec ~/.pyenv/libexec/pyenv "$@"',
            ".pyenv/bin/pyenv": "-> ../libexec/pyenv",
            ".pyenv/libexec/pyenv": "#!/bin/sh\ncd ~/.pyenv; versions/$(cat version)/bin/python",
            ".pyenv/version": "3.12",
            ".pyenv/versions/3.12/bin/python": says("works"),
            ".config/pip/pip.conf": SECRET,
        },
        "python",
    ),
    "nvm": (
        [f"{NODE}/v22/bin"],
        {
            ".nvm/nvm.sh": f"nvm() {{ PATH=~/{NODE}/$2/bin:$PATH; }}",
            f"{NODE}/v22/bin/npm": "-> ../lib/node_modules/npm/bin/cli",
            f"{NODE}/v22/lib/node_modules/npm/bin/cli": says(""),
            f"{NODE}/v22/etc/npmrc": SECRET,
            f"{NODE}/v20/bin/node": says("works"),
            ".npmrc": SECRET,
        },
        f"npm; . ~/.nvm/nvm.sh; nvm use v20; node; mkdir -p ~/{NODE}/v24",
    ),
    "asdf": (
        [".asdf/shims", "bin"],
        {
            ".asdf/shims/node": '#!/bin/sh\n# asdf-plugin: nodejs 22\nexec asdf exec "node" "$@"',
            "bin/asdf": "#!/bin/sh\nread -r tool version < ~/.tool-versions; cd ~/.asdf\n"
            "installs/$tool/$version/$(plugins/$tool/bin/list-bin-paths)/$2",
            ".tool-versions": "nodejs 22\n",
            ".asdf/plugins/nodejs/bin/list-bin-paths": says("bin"),
            ".asdf/installs/nodejs/22/bin/node": says("works"),
            ".asdf/installs/nodejs/22/etc/npmrc": SECRET,
        },
        "node",
    ),
    "rustup": (
        [".cargo/bin"],
        {
            ".cargo/bin/cargo": "-> rustup",
            ".cargo/bin/rustup": "#!/bin/sh\n. ~/.rustup/settings.toml\n"
            "~/.rustup/toolchains/$default_toolchain/bin/${0##*/}",
            ".rustup/settings.toml": 'default_toolchain="stable"',
            ".rustup/toolchains/stable/bin/cargo": says("works"),
            ".cargo/credentials.toml": SECRET,
            ".cargo/config.toml": SECRET,
        },
        "cargo; mkdir -p ~/.cargo/registry ~/.rustup/tmp ~/.rustup/toolchains/nightly",
    ),
    "go": (
        ["sdk/go/bin", "go/bin"],
        {
            "sdk/go/bin/go": reads("../src/runtime"),
            "sdk/go/src/runtime": "works",
            "sdk/go/pkg/tool/compile": "",
            "go/bin/linter": says(""),
            "go/src/company/code": SECRET,
            ".config/go/env": SECRET,
        },
        "go; linter; mkdir -p ~/go/pkg/mod",
    ),
    "pnpm": (
        [PNPM],
        {
            f"{PNPM}/pnpm": reads(".tools/pnpm-exe/10/pnpm"),
            f"{PNPM}/.tools/pnpm-exe/10/pnpm": "works",
            f"{PNPM}/store/v10/files/private-package": SECRET,
            ".config/pnpm/rc": SECRET,
        },
        f"pnpm; mkdir -p ~/{PNPM}/.tools/pnpm-exe/9",
    ),
    "pnpm with packages linked from its store": (
        [PNPM],
        {
            f"{PNPM}/tool": reads("global/5/node_modules/tool/main"),
            f"{PNPM}/global/5/node_modules/tool": "-> ../../../store/v10/links/tool/1",
            f"{PNPM}/store/v10/links/tool/1/main": "works",
            f"{PNPM}/store/v10/files/private-package": SECRET,
        },
        "tool",
    ),
    "conda": (
        ["conda/bin"],
        {
            "conda/bin/tool": reads("../share/data"),
            "conda/share/data": "works",
            **dict.fromkeys(["conda/.condarc", "conda/conda-meta/state"], SECRET),
            "conda/etc/conda/activate.d/variables.sh": SECRET,
        },
        "tool",
    ),
}


async def run_without_secrets(machine, script, **changes):
    """The script's output, once a search that finds the secret on the host has found none."""
    search = f"grep -rlsI {SECRET} ~; env | grep {SECRET}; :"
    assert await machine.turn(f"set +e; {search}", confined=False)
    async with open_sandbox(machine.policy(**changes)) as command_sandbox:
        assert await sh(command_sandbox, f"set +e; {search}") == ""
        return await sh(command_sandbox, script)


@pytest.mark.parametrize("name", LAYOUTS)
async def test_a_layout(machine, name):
    folders, files, script = LAYOUTS[name]
    machine.write(files)
    machine.put_on_path(*folders)
    for _ in range(2):  # the second time in a home that has the first's mount points
        assert await run_without_secrets(machine, script) == "works"


async def test_a_version_that_the_owner_removed_is_gone_from_the_lasting_home(machine):
    machine.write({f"{NODE}/{v}/bin/node": "" for v in ("v20", "v22")} | {f"{NODE}/lts": "-> v20"})
    assert (await machine.turn(f"ls ~/{NODE}")).split() == ["lts", "v20", "v22"]
    shutil.rmtree(machine.home / NODE / "v20")
    assert await machine.turn(f"ls ~/{NODE}") == "v22"


async def test_folders_that_variables_name(machine):
    machine.write({"rust/toolchains/stable/file": "shown"}, machine.folder)
    machine.environ |= {"RUSTUP_HOME": f"{machine.folder}/rust", "CARGO_HOME": "/usr/local/cargo"}
    machine.environ |= {"GOPATH": f"{machine.home}/code", "PYENV_VERSION": "3.12"}
    script = "echo $(cat $RUSTUP_HOME/*/*/file) ${CARGO_HOME-default} ${GOPATH#~} $PYENV_VERSION"
    assert await machine.turn(script) == "shown default /code 3.12"
    assert await machine.turn(script, confined=False) == "shown /usr/local/cargo /code 3.12"


@pytest.mark.parametrize("variable", ["PYENV_ROOT", "MISE_STATE_DIR", "XDG_DATA_HOME"])
async def test_a_variable_that_names_another_users_folder_is_no_obstacle(
    machine, variable, tmp_path
):
    closed = tmp_path / "closed"
    closed.mkdir(mode=0)
    machine.environ[variable] = str(closed / "tools")
    assert await machine.turn("echo ran", checkout=machine.folder / "checkout") == "ran"


async def test_a_data_folder_elsewhere(machine):
    machine.write({"data/uv/python/3/file": "shown"}, machine.folder)
    machine.environ["XDG_DATA_HOME"] = f"{machine.folder}/data"
    assert await machine.turn("cat $UV_PYTHON_INSTALL_DIR/3/file") == "shown"


async def test_a_granted_file_is_shown_with_its_secrets(machine):
    machine.write({".config/mise/config.toml": "[env]\nA = 1"})
    granted = [f"{machine.home}/.config"]
    assert await machine.turn("cat ~/.config/mise/*") == ""
    assert await machine.turn("cat ~/.config/mise/*", readable=granted) == "[env]\nA = 1"


def at_desk(machine, *argv):
    return subprocess.check_output(argv, env=machine.environ, cwd=machine.checkout, text=True)


@pytest.mark.programs
@pytest.mark.parametrize("confined", [True, False])
async def test_mises_shims_follow_a_file_that_the_owner_trusts(machine, confined):
    mise = machine.home / ".local/bin/mise"
    config = f'[tools]\nnode = "20"\n[env]\nNPM_TOKEN = "{SECRET}"\n'
    machine.write({".local/bin/mise": f"-> {program('mise')}", ".config/mise/config.toml": config})
    for version in ("20.1.0", "22.1.0"):
        node = f".local/share/mise/installs/node/{version}/bin/node"
        machine.write({node: says(f"{version} $PROJECT")})
    machine.put_on_path(".local/share/mise/shims", ".local/bin")
    offline = {"MISE_OFFLINE": "1"}
    machine.environ |= offline
    at_desk(machine, mise, "reshim")
    for folder in (machine.checkout, machine.workspace):
        machine.write({"mise.toml": '[tools]\nnode = "22"\n[env]\nPROJECT = "app"\n'}, folder)
    async with open_sandbox(
        machine.policy(confined=confined, variables=offline)
    ) as command_sandbox:
        assert "not trusted" in (await attempt(command_sandbox, "node")).stderr

    at_desk(machine, mise, "trust", "--quiet")
    script = "node 2>&1; cd; node 2>&1"
    if confined:
        output = await run_without_secrets(machine, f"mise reshim; {script}", variables=offline)
    else:
        output = await machine.turn(script, confined=False, variables=offline)
    assert output == "22.1.0 app\n20.1.0"


@pytest.mark.programs
async def test_fnm_through_its_folder_for_one_shell(machine):
    installed = f"{FNM}/node-versions/v22.1.0/installation"
    machine.write(
        {
            f"{installed}/bin/node": reads("../lib/version"),
            f"{installed}/lib/version": "22 ",
            f"{installed}/etc/npmrc": SECRET,
            f"{FNM}/node-versions/v20.1.0/installation/bin/node": says("20"),
            f"{FNM}/fnm": f"-> {program('fnm')}",
        }
    )
    machine.put_on_path(FNM)
    machine.environ["XDG_RUNTIME_DIR"] = str(machine.folder / "run")
    at_desk(machine, "fnm", "default", "22")
    path = at_desk(machine, "bash", "-c", 'eval "$(fnm env --shell bash)"; echo $PATH')
    machine.environ["PATH"] = path.strip()
    assert await run_without_secrets(machine, "node; fnm exec --using 20 node") == "22 20"


@pytest.mark.programs
async def test_uv_finds_the_python_that_it_installed_for_the_owner(machine):
    python = program("python3").resolve()
    version = at_desk(machine, python, "-V").split()[1]
    name = f"cpython-{version}-linux-{os.uname().machine}-gnu"
    folder = machine.home / ".local/share/uv/python" / name
    machine.write({".local/bin/uv": f"-> {program('uv')}", ".config/uv/uv.toml": f"# {SECRET}"})
    machine.write({".local/share/uv/credentials/credentials.toml": SECRET})
    machine.write(
        {"bin/python3": f"-> {python.name}", "lib": f"-> {python.parents[1]}/lib"}, folder
    )
    shutil.copy(python, folder / "bin")
    machine.put_on_path(".local/bin")
    script = "uv venv -q --offline --managed-python; readlink -f .venv/bin/python"
    assert await run_without_secrets(machine, script) == f"{folder}/bin/{python.name}"


@pytest.mark.programs
async def test_pnpms_store_stays_out_of_the_workspace_even_with_the_owners_settings(machine):
    machine.put_on_path(program("pnpm").parent)
    machine.write({".config/pnpm/rc": "color=false"})
    for granted in ([], [f"{machine.home}/.config/pnpm/rc"]):
        store = await machine.turn("pnpm store path", readable=granted)
        assert store.startswith(f"{machine.home}/.cache/pnpm/store")


def test_a_program_is_shown_without_what_lies_beside_it(machine):
    home = machine.home
    needed = (
        *(".pyenv/shims/python", ".pyenv/versions/3/bin/python", ".local/share/tool/bin/script"),
        *("pythons/3/bin/python", "pythons/3/lib/os.py", ".local/share/tool/2.1", "bin/own"),
        *("node/lib/node_modules/agent/bin/cli.js", "node/lib/node_modules/helper/x"),
    )
    machine.write(dict.fromkeys(needed, "#!"))
    machine.write(dict.fromkeys([".pyenv/secret", ".local/share/tool/secret", "lib/secret"], "#!"))
    links = {
        "script": ".local/share/tool/bin/script",
        "tool": ".local/share/tool/2.1",
        "agent": "node/lib/node_modules/agent/bin/cli.js",
        "key": ".ssh/key",
        "folder": ".ssh",
    }
    machine.write({f"bin/{name}": f"-> ../{target}" for name, target in links.items()})
    machine.write({".ssh/key": "", ".local/share/tool/bin/python": f"-> {home}/{needed[3]}"})
    shown = toolchains(f"{home}/.pyenv/shims:{home}/bin:{home}:", [], home)
    visible = {
        str(file.relative_to(home))
        for file in home.rglob("*")
        if file.is_file() and not file.is_symlink() and any(map(file.is_relative_to, shown))
    }
    assert visible == set(needed)


def test_a_socket_is_not_offered_as_a_file_to_read(machine):
    os.mknod(path := machine.home / "docker.sock", stat.S_IFSOCK | 0o600)
    [phrase] = missing_paths(machine.policy(), f"Cannot connect to {path}")
    assert "outside the sandbox" in phrase


async def test_a_failure_names_the_paths_that_an_option_would_grant(machine):
    home = machine.home
    machine.write({"my data/file": "", ".npmrc": "", "shown/file": "", "bin/tool": "#!"})
    machine.put_on_path("bin")
    policy = machine.policy(readable=[f"{home}/shown"])
    script = (
        "set +e; cat ~/'my data'/file ~/.npmrc ~/absent; touch ~/shown/new; "
        f"echo ~ ~/bin/tool ~/shown/file /etc/passwd /tmp $PWD {machine.hub} http://a{home}/shown"
    )
    async with open_sandbox(policy) as command_sandbox:
        finished = await attempt(command_sandbox, script)
    assert missing_paths(policy, finished.stderr + "\n" + finished.text) == [
        f"the path {home}/my data/file (--readable '{home}/my data/file')",
        f"the path {home}/.npmrc (--readable {home}/.npmrc)",
        f"the path {home}/shown, which is read-only (--writable {home}/shown)",
    ]
