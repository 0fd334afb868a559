"""The image under rootless Podman. `nox -s cluster` builds it and runs these."""

import json
import shutil
import subprocess

import pytest

from tests.deploy.cluster import SLOW
from tests.deploy.common import AGENTS, Client, Thinking, agents_settings, built
from tests.deploy.image import IMAGE, Podman
from tests.support.model import Run, Say
from tests.support.programs import ROOT, program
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
    run = ("run", "--rm", "--network=none", AS_THE_OWNER, mount, *options)
    return output(podman, *run, "--volume=/home/clone", IMAGE, "sh", "-c", script)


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


@pytest.fixture
def compose(podman, tmp_path):
    """Runs Compose on a copy of deploy/, through a Podman service of the test's own."""
    folder = shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    socket = podman.folder / "run" / "service"
    socket.unlink(missing_ok=True)
    serve = [*podman.command, "system", "service", "--time=0", f"unix://{socket}"]
    env = {"HOME": str(tmp_path), "DOCKER_HOST": f"unix://{socket}"}
    with subprocess.Popen(serve, env=podman.env) as service:
        until(socket.exists, "Podman's service")

        def run(*arguments):
            subprocess.run([program("docker-compose"), *arguments], cwd=folder, env=env, check=True)

        yield run
        try:
            run("down", "--volumes")
        finally:
            service.terminate()


def test_the_compose_file_runs_a_node_that_outlasts_its_container(compose, owner, model, tmp_path):
    origin = owner.repository()
    owner.serve()
    variables, _ = agents_settings(owner, model)
    variables["SHADOWCLONE_HUB_POOL_SECRET"] = owner.json("pair", "--pool", "box")["secret"]
    # The hub, the model and origin are on this machine, as a user's would not be.
    here = {
        "image": IMAGE,
        "network_mode": "host",
        "userns_mode": AS_THE_OWNER.partition("=")[2],
        "volumes": [f"{origin}:/project:ro"],
    }
    shipped = (ROOT / "deploy" / "compose.yaml").read_text()
    files = {
        "compose.yaml": shipped.replace("systempaths=unconfined", "unmask=/proc/*"),
        "compose.override.yaml": json.dumps({"services": {"node": here}}),
        "secrets.env": "".join(f"{name}={value}\n" for name, value in variables.items()),
        "node.toml": f'hub = "{owner.url}"\n[[repositories]]\nurl = "file:///project"\n',
    }
    for name, text in files.items():
        (tmp_path / "deploy" / name).write_text(text)

    compose("up", "--detach", "--no-build")
    with connect(owner.url) as http:
        client = Client(sign_in(http, owner.pairing_code()))
        until(lambda: "box-0" in client.online(), "the node to join")
        thinking = Thinking()
        steps = (Run("echo kept >a"), thinking, Run("cp a b"), Say("Done."))
        task = f"Write two files. {model.script(*steps)}"
        id = client.write(operation="start", node="box", task=task)["clone"]["id"]
        assert thinking.has_begun.wait(SLOW), client.clone(id)
        compose("up", "--detach", "--no-build", "--force-recreate")
        thinking.may_end.set()
        assert client.once_it_rests(id)["state"] == "done"

    assert owner.run("clone", "cat", id, "b").stdout.strip() == "kept"


@pytest.mark.parametrize("command", ["repo add /code/project", "doctor", "link --config /tmp/toml"])
def test_a_container_without_the_option_is_told_it(podman, owner, command):
    script = f"""echo 'hub = "http://127.0.0.1:1"' >/tmp/toml; shadowclone-hub {command}"""
    secret = "--env=SHADOWCLONE_HUB_POOL_SECRET=made-up"

    said = in_a_new_container(podman, owner.repository(), script, secret, *STRICT)

    assert "--security-opt 'unmask=/proc/*'" in " ".join(said.split())
    assert "seccomp" not in said


def test_a_container_with_a_capability_is_told_to_drop_it(podman, owner):
    options = (UNMASK, "--cap-add=SYS_ADMIN")
    script = "shadowclone-hub repo add /code/project"

    assert "--cap-drop ALL" in in_a_new_container(podman, owner.repository(), script, *options)
