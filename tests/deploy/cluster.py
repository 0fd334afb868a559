"""A real Kubernetes of one node, for a pytest that runs under `NAMESPACES`.

It has a network, mounts and processes of its own, so it changes nothing outside, reaches nothing
outside, and ends with that pytest. It enforces no limits, since an ordinary user owns no cgroup.
"""

import json
import secrets
import socket
import subprocess
from pathlib import Path

import trustme

from tests.deploy.image import CLUSTER_BIN, PAUSE
from tests.support.programs import SYSTEM_PATH
from tests.support.waiting import until

ADDRESS = "10.99.0.1"  # where pods reach the node, and all that the test serves
NAMESPACES = (
    *("unshare", "--user", "--map-auto", "--map-root-user", "--mount", "--net", "--uts", "--ipc"),
    *("--pid", "--fork", "--mount-proc", "--kill-child"),
    *("bash", "-c", '"$@"; exit', "init"),  # as PID 1 it collects orphans
)
SLOW = 300  # seconds

_MOST_PODS = 6
_IDS_OF_A_POD = 65536
IDS_NEEDED = (_MOST_PODS + 1) * _IDS_OF_A_POD + 1
_STATE = Path("/run/cluster")

# On tmpfs, because a pod's ids can be mapped only on a file system that this namespace mounted.
_PREPARE = f"""
hostname node
for folder in /run /var/log /var/lib; do mount -t tmpfs -o size=6g,mode=755 tmpfs $folder; done
mount --make-rshared /
ip link set lo up
ip address add {ADDRESS}/32 dev lo
mkdir -p {_STATE}/cni /var/lib/kubelet
cd {_STATE}
# The kubelet gives pods the ids of the user of its name.
(cat /etc/passwd; echo kubelet:x:999:999::/:/bin/false) >passwd
echo kubelet:{_IDS_OF_A_POD}:{_MOST_PODS * _IDS_OF_A_POD} >ids
mount --bind passwd /etc/passwd
mount --bind ids /etc/subuid
mount --bind ids /etc/subgid
"""
_RUNC_WITHOUT_CGROUPS = f"""#!/bin/bash
for word; do
    if [ "$before" = --bundle ]; then
        config=$(jq 'del(.linux.cgroupsPath, .linux.resources)' "$word/config.json")
        echo "$config" >"$word/config.json"
    fi
    before=$word
done
exec {CLUSTER_BIN}/runc "$@"
"""
_CONTAINERD = f"""
version = 3
disabled_plugins = ["io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"]
[plugins."io.containerd.cri.v1.images"]
pinned_images.sandbox = "{PAUSE}"
[plugins."io.containerd.cri.v1.runtime"]
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dirs = ["/usr/lib/cni"], conf_dir = "{_STATE}/cni" }}
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "{_STATE}/runc"
"""
_ADDRESSES = {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": f"{ADDRESS}/32"}]}
_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": True, "ipam": _ADDRESSES}],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "maxPods": _MOST_PODS,
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "localStorageCapacityIsolation": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "1Mi"},
    "resolvConf": "",
    "volumePluginDir": f"{_STATE}/plugins",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
}


class Cluster:
    def __init__(self, built, logs):
        """`built` is the folder with containerd and the images."""
        self._images = built / "images.tar"
        self._logs = logs
        self._env = {
            "PATH": f"{built}/containerd/usr/bin:{CLUSTER_BIN}:{SYSTEM_PATH}",
            "HOME": str(_STATE),
            "KUBECONFIG": str(_STATE / "kubeconfig"),
        }
        self._servers = {}

    def start(self):
        is_apart = (
            socket.if_nameindex() == [(1, "lo")] and Path("/proc/1/comm").read_text() == "bash\n"
        )
        assert is_apart, "this needs namespaces of its own; run `nox -s cluster`"
        subprocess.run(["bash", "-ec", _PREPARE], env=self._env, check=True)
        self._write_configuration()
        self.serve("containerd", "--config=containerd.toml")
        self.serve(
            "etcd",
            "--data-dir=/var/lib/etcd",
            "--listen-client-urls=http://127.0.0.1:2379",
            "--advertise-client-urls=http://127.0.0.1:2379",
            "--listen-peer-urls=http://127.0.0.1:2380",
        )
        self.serve(
            *("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379"),
            *(f"--advertise-address={ADDRESS}", "--service-cluster-ip-range=10.96.0.0/24"),
            *("--tls-cert-file=server.pem", "--tls-private-key-file=server.pem"),
            *("--token-auth-file=tokens", "--authorization-mode=RBAC"),
            *("--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem"),
            *("--service-account-issuer=cluster", "--kubelet-preferred-address-types=InternalIP"),
        )
        self._until_it_works("ctr", "version")
        self._run("ctr", "--namespace=k8s.io", "images", "import", "--local", self._images)
        self._until_it_works("kubectl", "get", "--raw=/readyz")
        alone = ("--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")
        self.serve("kube-scheduler", *alone)
        self.serve(
            *("kube-controller-manager", *alone, "--root-ca-file=ca.pem"),
            *("--service-account-private-key-file=key.pem", "--flex-volume-plugin-dir=plugins"),
        )
        self.serve("kubelet", "--config=kubelet.json", alone[0], f"--node-ip={ADDRESS}")
        self._until_it_works("kubectl", "wait", "--for=condition=Ready", "node/node")
        self._until_it_works("kubectl", "get", "serviceaccount", "default")

    def serve(self, *command):
        """Start a program that runs as long as the namespaces last."""
        with (self._logs / f"{command[0]}.log").open("wb") as log:
            self._servers[command[0]] = subprocess.Popen(
                command, env=self._env, cwd=_STATE, stdout=log, stderr=log
            )

    def kubectl(self, *arguments, **options):
        return self._run("kubectl", *arguments, **options).stdout

    def shell(self, script, folder):
        """Run commands as a user would type them in that folder."""
        return self._run("bash", "-ec", f'cd "$0"\n{script}', folder).stdout

    def add_volumes(self, count):
        """Offer empty volumes, as a storage class would."""
        for name in (f"volume-{number}" for number in range(count)):
            folder = Path("/var/lib", name)
            folder.mkdir()
            node = {"key": "kubernetes.io/hostname", "operator": "Exists"}
            spec = {
                "capacity": {"storage": "20Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": str(folder)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
            }
            volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
            self.kubectl("create", "-f", "-", input=json.dumps({**volume, "spec": spec}))

    def _run(self, *command, check=True, input=""):
        done = subprocess.run(
            command, env=self._env, input=input, capture_output=True, text=True, timeout=SLOW
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done

    def _until_it_works(self, *command):
        def works():
            for name, server in self._servers.items():
                assert server.poll() is None, (self._logs / f"{name}.log").read_text()[-3000:]
            return self._run(*command, check=False).returncode == 0

        until(works, " ".join(command), SLOW)

    def _write_configuration(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(_STATE / "ca.pem")
        certificate = authority.issue_cert(ADDRESS)
        certificate.private_key_pem.write_to_path(_STATE / "key.pem")
        certificate.private_key_and_cert_chain_pem.write_to_path(_STATE / "server.pem")
        token = secrets.token_hex()
        server = {"server": f"https://{ADDRESS}:6443", "certificate-authority": "ca.pem"}
        kubeconfig = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
        }
        files = {
            "tokens": f"{token},admin,1,system:masters\n",
            "kubeconfig": json.dumps(kubeconfig),
            "kubelet.json": json.dumps(_KUBELET),
            "cni/pods.conflist": json.dumps(_NETWORK),
            "containerd.toml": _CONTAINERD,
            "runc": _RUNC_WITHOUT_CGROUPS,
        }
        for name, text in files.items():
            (_STATE / name).write_text(text)
        (_STATE / "runc").chmod(0o755)
