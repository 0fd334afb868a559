"""Machines that are set up and driven from outside, by commands that every release has."""

import contextlib

import attrs

from shadowclone_hub.model.arguments import OPERATIONS
from tests.support.puppet import install_puppet
from tests.support.sign_in import Client, connect, sign_in
from tests.support.waiting import until


def add_project(owner, path=None, mode="ask"):
    """Register a repository named project, whose agent is the puppet."""
    install_puppet(owner)
    path = path or owner.repository()
    owner.set_up("agent", "add", "puppet", "--", "puppet")
    owner.set_up("repo", "add", path, "--name", "project", "--mode", mode, "--agent", "puppet")
    return path


def join(node, name, hub_owner, url):
    code = hub_owner.pairing_code("--node")
    node.set_up("join", url, "--code", code, "--name", name, "--no-service")


@attrs.frozen
class Phone:
    """A signed-in client."""

    client: Client

    @classmethod
    @contextlib.contextmanager
    def of(cls, owner, url):
        with connect(url) as http:
            yield cls(sign_in(http, owner.pairing_code()))

    def attempt(self, operation, **arguments):
        result = self.client.call(OPERATIONS[operation].tool, operation=operation, **arguments)
        return result["structuredContent"]

    def call(self, operation, **arguments):
        result = self.attempt(operation, **arguments)
        assert "error" not in result, result
        return result

    def start(self, task, **arguments):
        return self.call("start", task=task, **arguments)["clone"]["id"]

    def clone(self, id, **arguments):
        return self.call("get", id=id, **arguments)["clone"]

    def reaches(self, id, state):
        def settled():
            clone = self.clone(id, wait=5)
            return clone["state"] not in ("queued", "working") and not clone["stale"] and clone

        clone = until(settled, f"{id} to become {state}")
        assert clone["state"] == state, (clone["reason"], self.call("get", id=id, view="log"))
        return clone

    def allow(self, clone):
        self.call("answer", id=clone["id"], question=clone["questions"][0]["id"], text="allow")

    def wait_for_node(self, name):
        return until(lambda: (node := self.call("list", node=name)["nodes"][0])["online"] and node)
