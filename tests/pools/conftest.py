"""A hub and the members of its pool `pods`, each a process on a home of its own."""

import sys

import pytest

from tests.support.puppet import install_puppet
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until

CONFIG = """
hub = "{url}"
name = "{name}"

[settings]
max-clones = 2

[[agents]]
name = "puppet"
command = ["puppet"]
readable = ["{python}"]

[[repositories]]
name = "project"
url = "file://{origin}"
agent = "puppet"
"""


class Pool:
    def __init__(self, new_owner, desk, http):
        self._new_owner = new_owner
        self._homes = 0
        self.desk = desk
        self.url = desk.url
        self.origin = desk.repository()
        self.phone = sign_in(http, desk.pairing_code())
        self.secret = self.new_secret()

    def new_secret(self):
        return self.desk.json_here("pair", "--pool", "pods")["secret"]

    def pod(self, name):
        """A machine with a fresh volume, the config and the secret."""
        self._homes += 1
        pod = self._new_owner(f"volume-{self._homes}")
        install_puppet(pod)
        pod.env["SHADOWCLONE_HUB_POOL_SECRET"] = self.secret + "\n"
        text = CONFIG.format(url=self.url, name=name, origin=self.origin, python=sys.base_prefix)
        (pod.user_home / "node.toml").write_text(text)
        return pod

    def link(self, pod):
        return pod.spawn("link", "--config", "node.toml")

    def until_online(self, *links):
        for link in links:
            name = link.wait_for(r"linked to \S+ as (\S+)")[1]
            until(lambda name=name: self.read("list", node=name)["nodes"][0]["online"], name)

    def read(self, operation, **arguments):
        return self.phone.result("shadowclone_sessions", operation=operation, **arguments)

    def write(self, operation, **arguments):
        answer = self.phone.call("shadowclone_clone", operation=operation, **arguments)
        return answer["structuredContent"]


@pytest.fixture
def pool(new_owner, owner):
    owner.serve()
    with connect(owner.url) as http:
        yield Pool(new_owner, owner, http)
