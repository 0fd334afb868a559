"""A small network of namespaces, inside a user namespace so that an ordinary user can make it."""

import contextlib
import subprocess

from tests.support.programs import SYSTEM_PATH, program

SUBNET = "10.9.0.0/24"


class Host:
    def __init__(self, holder, address):
        self.pid = holder.pid
        self.address = address
        # Put before a command, to run it on this host.
        self.prefix = (
            str(program("nsenter")),
            "--preserve-credentials",
            "-U",
            "-n",
            f"-t{self.pid}",
        )

    def shell(self, script):
        done = subprocess.run(
            [*self.prefix, "sh", "-ec", script],
            env={"PATH": SYSTEM_PATH},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def drop(self, *, incoming=None, outgoing=None):
        """Discard the packets that match these nftables expressions. Neither end is told."""
        self.shell("nft add table inet faults")
        for hook, match in (("input", incoming), ("output", outgoing)):
            if match:
                chain = f"inet faults {hook}"
                self.shell(f"nft 'add chain {chain} {{ type filter hook {hook} priority 0; }}'")
                self.shell(f"nft 'add rule {chain} {match} drop'")

    def heal(self):
        self.shell("nft delete table inet faults")

    def only_connection(self):
        """The local port of this host's one open TCP connection."""
        [line] = self.shell("ss -Htn state established").splitlines()
        return int(line.split()[2].rpartition(":")[2])


class Network(contextlib.ExitStack):
    """`centre` holds the bridge to which every other host is wired."""

    def __enter__(self):
        super().__enter__()
        for needed in ("ip", "nft", "ss"):
            program(needed)
        self._hosts = 0
        self.centre = self._host(program("unshare"), "-Urn")
        self.centre.shell(
            "ip link add name wires type bridge\n"
            f"ip address add {self.centre.address}/24 dev wires\n"
            "ip link set wires up"
        )
        return self

    def add_host(self):
        host = self._host(*self.centre.prefix, program("unshare"), "-n")
        wire = f"wire{self._hosts}"
        self.centre.shell(
            f"ip link add name {wire} type veth peer name eth0 netns {host.pid}\n"
            f"ip link set {wire} master wires up"
        )
        host.shell(f"ip address add {host.address}/24 dev eth0\nip link set eth0 up")
        return host

    def _host(self, *unshare):
        # It holds the namespace until its stdin closes, so it cannot outlive the test.
        command = [*unshare, "sh", "-c", "echo ready; exec cat"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.enter_context(holder)
        assert holder.stdout.readline(), "this system allows no user namespaces"
        self._hosts += 1
        host = Host(holder, f"10.9.0.{self._hosts}")
        host.shell("ip link set lo up")
        return host
