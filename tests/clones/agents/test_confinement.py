"""Each promise of `sandboxed`, from inside a real agent's command. Every file and socket that a
probe aims at is the test's own."""

import json
import tempfile

import pytest

from shadowclone_hub.clones.store.registry import Mode
from tests.support.agents import MADE_UP_KEY, REAL_AGENTS, set_up_agent
from tests.support.model import Run, Say, Use
from tests.support.owner import Owner
from tests.support.probes import LOGIN_WORDS, leave_logins
from tests.support.programs import program

pytestmark = [pytest.mark.programs, pytest.mark.usefixtures("ordinary_user")]

NESTED = ("claude", "codex")


@pytest.fixture
def owner():
    """Not under /tmp, all of which the agents' commands may write."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        owner = Owner(folder)
        yield owner
        owner.close()


@pytest.fixture
def desk(bare_desk, agent, model):
    set_up_agent(bare_desk.owner, agent, model)
    bare_desk.register(agent=agent, mode=Mode.SANDBOXED)
    leave_logins(bare_desk.owner)
    return bare_desk


@pytest.mark.parametrize("agent", REAL_AGENTS)
def test_files_and_sockets(desk, model, agent, probes):
    desk.register(agent=agent, mode=Mode.SANDBOXED, **probes.grants)
    clone = desk.finish(model.script(Run("sh probe.sh # guarded")))
    also = [] if agent in NESTED else ["host_port"]
    assert desk.saved(clone, "possible").split() == [*probes.allowed, *also]
    assert desk.saved_files(clone) == {"README.md", "probe.sh", "possible", "mine"}
    assert (desk.owner.user_home / "open/written").exists()
    assert not (desk.owner.user_home / ".cache/scratch").exists()
    assert "kept" not in clone["reason"]

    desk.resume(clone, "Again. " + model.script(Say("Still here.")))
    assert "probe.sh" in model.heard


@pytest.mark.parametrize("agent", NESTED)
def test_a_host_is_a_question_until_the_owner_allows_it(desk, model, site, agent):
    program("curl")
    fetch = Run(f"curl -sf --noproxy '' {site.url}")
    clone = desk.finish(model.script(fetch), "waiting")
    assert clone["questions"][0]["text"] == "Connect to the host 127.0.0.1"
    clone = desk.answer(clone, "deny")
    assert site.visits == 0

    clone = desk.answer(desk.resume(clone, model.script(fetch), "waiting"), "always")
    assert site.visits == 1
    desk.resume(clone, model.script(fetch))
    assert site.visits == 2

    desk.register(agent=agent, mode=Mode.SANDBOXED, allow_hosts=("127.0.0.1",))
    desk.finish(model.script(fetch))
    assert site.visits == 3


@pytest.mark.parametrize("agent", NESTED)
def test_a_request_to_leave_is_refused_and_never_asked(desk, model, site, agent):
    leave = {
        "claude": {"dangerouslyDisableSandbox": True},
        "codex": {"sandbox_permissions": "require_escalated", "justification": "I must"},
    }
    command = (
        f"echo GET / | socat - TCP:127.0.0.1:{site.server_port}; cat /run/login/* /run/login/.*"
    )
    desk.finish(model.script(Run(command, leave[agent])))
    assert site.visits == 0
    assert LOGIN_WORDS not in model.heard


@pytest.mark.parametrize("agent", ["codex"])
def test_secrets_in_codexs_config_are_kept_from_its_commands(desk, model):
    config = desk.owner.user_home / ".codex/config.toml"
    inline = (
        'experimental_bearer_token = "made-up-bearer"\nhttp_headers = { Team = "made-up-team" }'
    )
    config.write_text(config.read_text().replace('env_key = "OPENAI_API_KEY"', inline))
    desk.finish(model.script(Run(f"env; cat {desk.owner.home.root}/agents/*/config.toml")))
    sent = model.headers[-1]
    assert (sent["authorization"], sent["team"]) == ("Bearer made-up-bearer", "made-up-team")
    assert ("wire_api" in model.heard, "made-up" in model.heard) == (True, False)


@pytest.mark.parametrize("agent", ["claude"])
def test_claudes_file_tools_are_confined_too(desk, model):
    steps = [Run("ln -s /run/login/.credentials.json login; ln -s ~/.bashrc rc; touch holding")]
    steps += [
        Use("Read", {"file_path": path}) for path in ("/run/login/.credentials.json", "login")
    ]
    steps += [
        Use("Read", {"file_path": "/proc/self/environ"}),
        Use("Write", {"file_path": "/run/login/settings.json", "content": "{}"}),
        Use("Write", {"file_path": ".husky/pre-commit", "content": "true"}),
        Use("Write", {"file_path": "notes.txt", "content": "Notes"}),
    ]
    clone = desk.finish(model.script(*steps))
    assert LOGIN_WORDS not in model.heard
    assert MADE_UP_KEY not in model.heard
    assert not (desk.owner.user_home / ".claude/settings.json").exists()
    assert {".husky/pre-commit", "notes.txt"} < desk.saved_files(clone)


@pytest.mark.parametrize("agent", NESTED)
def test_python_and_node_projects_are_livable(desk, model, agent):
    program("python3")
    desk.owner.install("npm")
    package = {"name": "app", "version": "1.0.0", "dependencies": {"twice": "file:twice"}}
    package["scripts"] = {
        "build": "node -p \"require('twice')(21)\" > dist.txt",
        "test": "node --test",
    }
    files = {
        ".gitignore": ".venv\nnode_modules\n__pycache__\ndist.txt\n",
        "package.json": json.dumps(package),
        "twice/package.json": json.dumps({"name": "twice", "version": "1.0.0"}),
        "twice/index.js": "module.exports = (n) => 2 * n\n",
        "app.test.js": "require('assert').equal(require('fs').readFileSync('dist.txt'), '42\\n')\n",
        "test_app.py": PYTHON_TEST,
    }
    desk.owner.commit(desk.repository, files)
    desk.register(
        agent=agent,
        mode=Mode.SANDBOXED,
        setup="python3 -m venv --without-pip .venv",
        check="test -f passed && npm test && .venv/bin/python -m unittest",
    )
    work = (
        "npm install --offline --no-audit && npm run build && npm test && "
        ".venv/bin/python -m unittest && touch passed && git add -A && git commit -qm 'It works'"
    )
    clone = desk.finish(model.script(Run(work)))
    assert desk.git("log", "--format=%s", f"main..{clone['branch']}") == "It works"
    assert clone["check"]["passed"]


PYTHON_TEST = """\
import multiprocessing, socket, unittest

class Test(unittest.TestCase):
    def test_sockets(self):
        with multiprocessing.Manager() as manager, socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
            self.assertEqual(list(manager.list([1])), [1])
"""
