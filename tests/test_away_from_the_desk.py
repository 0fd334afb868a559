"""A phone's whole visit: through a TLS proxy, told by a push, and ending in a pull request."""

import functools

import pytest

from tests.support.agents import set_up_agent
from tests.support.github import FakeGitHub
from tests.support.model import Run, Say
from tests.support.proxy import TlsProxy
from tests.support.sign_in import connect, sign_in

pytestmark = pytest.mark.programs


@pytest.fixture
def github(owner, model):
    set_up_agent(owner, "claude", model)
    repository = owner.repository()
    with FakeGitHub(owner, repository) as origin:
        origin.sign_in_gh()
        owner.set_up(
            "repo", "add", repository, "--mode", "ask", "--check", "test -f a", "--publish"
        )
        yield origin


@pytest.fixture
def phone(owner, github, ntfy, tmp_path):
    owner.serve()
    with TlsProxy(tmp_path / "proxy", owner.json_here("status")["port"]) as proxy:
        owner.set_up("expose", "--url", proxy.url)
        with connect(proxy.url, verify=proxy.ssl_context) as http:
            yield sign_in(http, owner.pairing_code())


def test_the_owner_is_told_answers_and_publishes(owner, model, github, ntfy, phone):
    read = functools.partial(phone.result, "shadowclone_sessions")
    write = functools.partial(phone.result, "shadowclone_clone")
    commit = Run("touch a && git add a && git commit -m a", {"dangerouslyDisableSandbox": True})
    script = model.script(commit, Say("I added a."))
    started = write(operation="start", repository="owner/project", task=f"Add a file. {script}")
    id = started["clone"]["id"]
    node = started["clone"]["node"]

    push = ntfy.wait_for(f"Clone {id}")
    assert push["title"] == f"Clone {id} on {node}: waiting"
    assert not any(words in str(push) for words in ("Add a file", "git commit"))

    [waiting] = read(operation="list")["clones"]  # all that a new chat needs
    write(operation="answer", id=id, question=waiting["questions"][0]["id"], text="Allow")
    ntfy.wait_for("done")

    clone = write(operation="publish", id=id)["clone"]
    [draft] = github.pull_requests
    assert clone["pull_request"] == draft["html_url"]
    assert "I added a." in draft["body"]
    assert "The check passed" in draft["body"]
    assert owner.git(github.bare, "log", "--format=%s", f"main..{clone['branch']}") == "a"
    assert [push["title"].split()[-1] for push in ntfy.pushes()] == ["approved", "waiting", "done"]
