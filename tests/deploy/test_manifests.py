"""Quick checks of `deploy/`, through the programs that read it. `nox -s cluster` runs it all."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from shadowclone_hub.cli.machines.node_config import read_config
from tests.support.programs import ROOT, program

pytestmark = pytest.mark.programs

DEPLOY = ROOT / "deploy"
CONTAINERFILE = (DEPLOY / "Containerfile").read_text()
SECONDS_TO_END = 30


@pytest.fixture(scope="module")
def objects():
    built = subprocess.check_output([program("kustomize"), "build", DEPLOY])
    return {each["kind"]: each for each in yaml.safe_load_all(built)}


@pytest.fixture
def pod(objects):
    return objects["StatefulSet"]["spec"]["template"]["spec"]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    shutil.copy(DEPLOY / "compose.yaml", folder)
    (folder / "secrets.env").touch()
    command = [program("docker-compose"), "config", "--format=json"]
    config = subprocess.check_output(command, cwd=folder, env={"HOME": str(folder)})
    return json.loads(config)["services"]["node"]


def test_a_pod_has_no_privilege_but_its_own_proc(pod):
    [container] = pod["containers"]
    assert container["securityContext"] == {
        "procMount": "Unmasked",
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["hostUsers"] is False
    assert pod["automountServiceAccountToken"] is False


def test_the_manifests_hold_no_secret(objects):
    assert set(objects) == {"ConfigMap", "StatefulSet"}
    assert set(objects["ConfigMap"]["data"]) == {"node.toml", "gitconfig"}


def test_a_pod_finds_its_config_and_keeps_its_home(objects, pod):
    [container] = pod["containers"]
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    folder, _, file = container["args"][-1].rpartition("/")
    assert volumes[mounts[folder]]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    assert file in objects["ConfigMap"]["data"]
    [claim] = objects["StatefulSet"]["spec"]["volumeClaimTemplates"]
    assert mounts[re.search(r"\bHOME=(\S+)", CONTAINERFILE)[1]] == claim["metadata"]["name"]


def test_both_keep_the_images_init_and_leave_time_to_save(pod, service):
    assert "command" not in pod["containers"][0]
    assert not service.get("entrypoint")
    assert pod["terminationGracePeriodSeconds"] > SECONDS_TO_END
    assert int(service["stop_grace_period"].removesuffix("s")) > SECONDS_TO_END


def test_the_composed_node_has_no_capability_and_opens_no_port(service):
    assert service["user"] == "1000:1000"
    assert service["cap_drop"] == ["ALL"]
    assert not {"cap_add", "privileged", "ports", "network_mode"} & set(service)


def test_the_example_config_is_one_that_link_takes():
    [repository] = read_config(DEPLOY / "node.toml").repositories
    assert repository.changes == {"publish": True}


@pytest.mark.parametrize(
    ("argument", "package"),
    [("CLAUDE_CODE", "@anthropic-ai/claude-code"), ("CODEX", "@openai/codex")],
)
def test_the_image_has_the_agents_that_the_tests_run(argument, package):
    version = re.search(rf"^ARG {argument}=(\S+)", CONTAINERFILE, re.M)[1]
    assert f'"{package}@{version}"' in (ROOT / "noxfile.py").read_text()
