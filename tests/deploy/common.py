"""What the tests under Podman and on Kubernetes share."""

import functools
import os
import threading
from pathlib import Path

from tests.deploy.cluster import SLOW
from tests.deploy.image import FOLDER_VARIABLE
from tests.support.agents import prepare_agent
from tests.support.model import Say
from tests.support.waiting import until

AGENTS = ("claude", "codex")


def built():
    return Path(os.environ[FOLDER_VARIABLE])


def agents_settings(owner, model):
    """Return the variables, and Codex's config, that lead both agents to the scripted model."""
    before = set(owner.env)
    for agent in AGENTS:
        prepare_agent(owner, agent, model)
    variables = {name: value for name, value in owner.env.items() if name not in before}
    return variables, (owner.user_home / ".codex" / "config.toml").read_text()


class Thinking:
    """A step at which the model keeps its agent waiting, in the middle of a turn."""

    def __init__(self):
        self.has_begun = threading.Event()
        self.may_end = threading.Event()

    def __call__(self, _request):
        self.has_begun.set()
        self.may_end.wait()
        return Say("I have thought.")


class Client:
    """The two tools, as a signed-in client calls them."""

    def __init__(self, signed_in):
        self.read = functools.partial(signed_in.result, "shadowclone_sessions")
        self.write = functools.partial(signed_in.result, "shadowclone_clone")

    def clone(self, id):
        return self.read(operation="get", id=id)["clone"]

    def once_it_rests(self, id):
        def resting():
            clone = self.read(operation="get", id=id, wait=20)["clone"]
            return clone["state"] not in ("queued", "working") and clone

        return until(resting, f"the end of {id}", SLOW)

    def online(self):
        return {node["name"] for node in self.read(operation="list")["nodes"] if node["online"]}
