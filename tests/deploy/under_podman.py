"""The image under rootless Podman. `nox -s cluster` builds it and runs these."""

import json
import subprocess

import pytest

from tests.deploy.common import AGENTS, Client, agents_settings, built
from tests.deploy.image import IMAGE, Podman
from tests.support.model import Run, Say
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until

STRICT = ("--cap-drop=ALL", "--security-opt=no-new-privileges", "--read-only")
UNMASK = "--security-opt=unmask=/proc/*"
AS_THE_OWNER = "--userns=keep-id:uid=1000,gid=1000"
HUBS_STATE = "/home/clone/.shadowclone-hub/state/hub.db"
LOOK_OUT = f"(ls {HUBS_STATE} || echo hidden) 2>/dev/null >seen.txt"


@pytest.fixture
def podman():
    podman = Podman(built())
    yield podman
    podman.run("rm", "--all", "--force", "--volumes", "--time=0", capture_output=True)


def output(podman, *arguments):
    done = podman.run(*arguments, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout


def in_a_new_container(podman, repository, script, *options):
    mount = f"--volume={repository}:/code/project"
    run = ("run", "--rm", "--network=none", AS_THE_OWNER, mount, *options, IMAGE)
    return output(podman, *run, "sh", "-c", script)


def test_the_main_job_runs_in_the_image(podman, owner, model):
    repository = owner.repository()
    variables, _ = agents_settings(owner, model)
    podman.run(
        *("run", "--detach", "--name=hub", "--network=host", *STRICT, UNMASK, AS_THE_OWNER),
        *(f"--env={name}={value}" for name, value in variables.items()),
        *("--volume=/home/clone", f"--volume={owner.user_home}/.codex:/home/clone/.codex"),
        f"--volume={repository}:/code/project",
        *(IMAGE, "shadowclone-hub", "serve", "--port=0", "--repo=/code/project"),
    )
    until(lambda: "Connector URL" in output(podman, "logs", "hub"), "the hub")

    def ask(*arguments):
        return json.loads(output(podman, "exec", "hub", "shadowclone-hub", *arguments, "--json"))

    with connect(f"http://127.0.0.1:{ask('status')['port']}") as http:
        client = Client(sign_in(http, ask("pair")["code"]))
        for agent in AGENTS:
            task = f"Look around. {model.script(Run(LOOK_OUT), Say('I looked.'))}"
            id = client.write(operation="start", agent=agent, task=task)["clone"]["id"]
            clone = client.once_it_rests(id)
            assert clone["state"] == "done", clone["reason"]
            assert owner.git(repository, "show", f"{clone['branch']}:seen.txt") == "hidden"

    podman.run("exec", "hub", "test", "-e", HUBS_STATE)
    assert [each for each in ask("doctor") if each["verdict"] == "broken"] == []
    assert output(podman, "exec", "hub", "cat", "/proc/1/comm") == "tini\n"
    podman.run("stop", "--time=45", "hub")
    assert output(podman, "inspect", "--format={{.State.ExitCode}}", "hub") == "0\n"


@pytest.mark.parametrize("command", ["repo add /code/project", "doctor", "link --config /tmp/toml"])
def test_a_container_without_the_option_is_told_it(podman, owner, command):
    script = f"""echo 'hub = "http://127.0.0.1:1"' >/tmp/toml; shadowclone-hub {command}"""
    secret = "--env=SHADOWCLONE_HUB_POOL_SECRET=made-up"

    said = in_a_new_container(podman, owner.repository(), script, secret)

    assert "--security-opt 'unmask=/proc/*'" in " ".join(said.split())
    assert "seccomp" not in said


def test_a_container_with_a_capability_is_told_to_drop_it(podman, owner):
    options = (UNMASK, "--cap-add=SYS_ADMIN")
    script = "shadowclone-hub repo add /code/project"

    assert "--cap-drop ALL" in in_a_new_container(podman, owner.repository(), script, *options)
