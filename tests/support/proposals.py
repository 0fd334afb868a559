"""An owner's repository with a clone's branch in it, for calling `publish` in this process."""

import contextlib
import re

from shadowclone_hub.forge import Proposal, open_or_update_draft, push, read_topic
from shadowclone_hub.model.masking import Masker
from tests.support.github import FakeGitHub

BRANCH = "shadowclone/abcd1234"


class Project:
    def __init__(self, owner, path, github):
        self.owner = owner
        self.path = path
        self.github = github
        self.git("branch", BRANCH)
        self.work()

    def git(self, *arguments):
        return self.owner.git(self.path, *arguments)

    def work(self, files=None):
        """One more commit on the clone's branch."""
        self.git("switch", "-q", BRANCH)
        self.commit = self.owner.commit(self.path, files or {"work": self.git("rev-parse", "@")})
        self.git("switch", "-q", "main")

    def hook(self, name, script):
        """A hook of the owner's or, for `pre-receive`, of origin's."""
        path = (self.github.bare if name == "pre-receive" else self.path / ".git") / "hooks" / name
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    async def publish(self, report="I did it.", **changes):
        usual = {"repository": self.path, "branch": BRANCH, "commit": self.commit}
        usual |= {"base_ref": "main", "title": "A task", "reports": {1: report}, "check": None}
        usual |= {"environ": self.owner.env, "mask": Masker(self.owner.env)}
        proposal = Proposal(**usual | changes)
        return await open_or_update_draft(proposal, await push(proposal))

    async def read(self, **number):
        return await read_topic(self.path, self.owner.env, **number)


@contextlib.contextmanager
def open_project(owner):
    path = owner.repository()
    with FakeGitHub(owner, path) as github:
        yield Project(owner, path, github)


def outside_and_inside(message):
    """The parts of a message that ends in one block of quoted data."""
    found = re.fullmatch(r"(?s)(.*?)<(data-\w{16})>\n(.*)\n</\2>", message)
    assert found, message
    assert found[2] not in found[3]
    return found[1], found[3]
