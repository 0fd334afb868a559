"""Our manifests on a real Kubernetes. `nox -s cluster` runs these in namespaces of their own."""

import json
import re
import shutil

import pytest
import yaml

from tests.deploy.cluster import ADDRESS, SLOW, Cluster
from tests.deploy.common import Client, Thinking, agents_settings, built
from tests.deploy.image import IMAGE
from tests.support.agents import MADE_UP_KEY
from tests.support.model import Run, Say, ScriptedModel
from tests.support.programs import ROOT
from tests.support.proxy import TlsProxy
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until

GUIDE = ROOT / "docs" / "guides" / "kubernetes.md"
PODS = {"pool-0", "pool-1", "pool-2"}
NODE_TOML = f"""
hub = "{{hub}}"

[[repositories]]
name = "project"
url = "git://{ADDRESS}/origin.git"
publish = true
"""


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(built(), tmp_path)
    cluster.start()
    yield cluster
    # pytest shows this if the test has failed.
    print(cluster.kubectl("get", "pods,events"))
    for pod in sorted(PODS):
        print(pod, cluster.kubectl("logs", pod, check=False))


@pytest.fixture
def model(cluster):
    with ScriptedModel() as model:
        port = model.server_port
        cluster.serve("socat", f"TCP-LISTEN:{port},bind={ADDRESS},fork", f"TCP:127.0.0.1:{port}")
        model.url = f"http://{ADDRESS}:{port}"
        yield model


@pytest.fixture
def origin(cluster, owner):
    path = owner.folder / "origin.git"
    owner.git(owner.repository(), "clone", "--bare", ".", path)
    served = (f"--base-path={owner.folder}", "--export-all", "--enable=receive-pack", path)
    cluster.serve("git", "daemon", f"--listen={ADDRESS}", *served)
    return path


@pytest.fixture
def proxy(cluster, owner, tmp_path):
    owner.serve()
    with TlsProxy(tmp_path / "proxy", owner.json("status")["port"], host=ADDRESS) as proxy:
        owner.env |= proxy.env
        owner.run("expose", "--url", proxy.url)
        yield proxy


def install(cluster, owner, model, proxy, folder):
    """Fill in a copy of deploy/ as the guide says, and run the guide's own `kubectl` commands."""
    secret = owner.json("pair", "--pool", "pool")["secret"]
    variables, codex_config = agents_settings(owner, model)
    variables |= {
        "SHADOWCLONE_HUB_POOL_SECRET": secret,
        "SSL_CERT_FILE": "/run/config/ca.pem",
        "CODEX_HOME": "/run/config",
        "NO_PROXY": ADDRESS,
    }
    deploy = shutil.copytree(ROOT / "deploy", folder / "deploy")
    kustomization = yaml.safe_load((deploy / "kustomization.yaml").read_text())
    name, _, tag = IMAGE.partition(":")
    kustomization["images"][0] |= {"newName": name, "newTag": tag}
    kustomization["configMapGenerator"][0]["files"] += ["ca.pem", "config.toml"]
    files = {
        "secrets.env": "".join(f"{name}={value}\n" for name, value in variables.items()),
        "node.toml": NODE_TOML.format(hub=proxy.url),
        "ca.pem": proxy.ca_file.read_text(),
        "config.toml": codex_config,
        "kustomization.yaml": json.dumps(kustomization),
    }
    for name, text in files.items():
        (deploy / name).write_text(text)
    cluster.add_volumes(len(PODS))
    commands = re.findall(r"^\$ (kubectl (?!.* logs ).*)", GUIDE.read_text(), re.MULTILINE)
    cluster.shell("\n".join(commands), folder)
    cluster.kubectl("config", "set-context", "--current", "--namespace=clones")
    return secret


def test_a_pool_loses_no_work_when_a_pod_is_deleted(cluster, owner, model, origin, proxy, tmp_path):
    secret = install(cluster, owner, model, proxy, tmp_path / "checkout")
    with connect(proxy.url, verify=proxy.ssl_context) as http:
        client = Client(sign_in(http, owner.pairing_code()))
        until(lambda: client.online() >= PODS, "the pods to join", SLOW)

        thoughts = {}
        for agent in ("claude", "codex", "claude"):
            thinking = Thinking()
            # Only a clone whose turn was cut short asks the model again, and gets the last steps.
            steps = (Run("env >before.txt"), thinking, Run("date >after.txt"), Say("Done."))
            task = f"Write two files. {model.script(*steps)}"
            started = client.write(operation="start", repository="project", agent=agent, task=task)
            assert thinking.has_begun.wait(SLOW), client.clone(started["clone"]["id"])
            thoughts[started["clone"]["id"]] = thinking
        ids = {client.clone(id)["node"]: id for id in thoughts}
        assert set(ids) == PODS

        # The scheduler leaves the new pod waiting, so the hub shows what the old one last said.
        cut_short = ids["pool-1"]
        cluster.kubectl("cordon", "node")
        cluster.kubectl("delete", "pod", "pool-1")
        until(lambda: "pool-1" not in client.online(), "the pod to go")
        reported = client.clone(cut_short)
        assert reported["state"] == "queued"
        cluster.kubectl("uncordon", "node")

        for thinking in thoughts.values():
            thinking.may_end.set()
        for id in thoughts:
            clone = client.once_it_rests(id)
            assert clone["state"] == "done", clone["reason"]
            client.write(operation="publish", id=id)
            files = owner.git(origin, "ls-tree", "--name-only", clone["branch"]).split()
            assert "before.txt" in files
            assert ("after.txt" in files) == (id == cut_short)
            environment = owner.git(origin, "show", f"{clone['branch']}:before.txt")
            assert secret not in environment
            assert MADE_UP_KEY not in environment
            assert owner.git(origin, "log", "-1", "--format=%an", clone["branch"]) == "Your Name"

    # A pod that lacks what the sandbox needs says what that is.
    usual = {"procMount": "Default", "seccompProfile": {"type": "RuntimeDefault"}}
    pod = {"spec": {"containers": [{"name": "node", "securityContext": usual}]}}
    patch = json.dumps({"spec": {"replicas": 1, "template": pod}})
    cluster.kubectl("patch", "statefulset", "pool", "--patch", patch)

    def advice():
        said = cluster.kubectl("logs", "pool-0", check=False)
        return "procMount: Unmasked" in said and said

    assert "seccompProfile" in until(advice, "the advice", SLOW)
