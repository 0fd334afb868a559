"""A login that expires under real agents, with a token server that is busy, down or strict."""

import threading

import pytest

from shadowclone_hub.agents.driver import Outcome
from shadowclone_hub.agents.kind import Mode
from tests.agents.claude.harness import ClaudeHarness, error
from tests.agents.codex.harness import CodexHarness
from tests.support.files import write
from tests.support.model import Fail, Say
from tests.support.token_server import FAR_OFF, TokenServer, token
from tests.support.waiting import PATIENCE

pytestmark = pytest.mark.programs

EXPIRED = Fail(401, {"error": {"message": "The token has expired.", "code": "token_expired"}})


@pytest.fixture
def tokens():
    with TokenServer() as server:
        yield server


@pytest.fixture
def codex(owner, model, tokens):
    harness = CodexHarness(owner, model)
    del owner.env["OPENAI_API_KEY"]
    owner.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = tokens.url
    harness.replace_setting('env_key = "OPENAI_API_KEY"', "requires_openai_auth = true")
    harness.replace_setting("apps = false", "enable_request_compression = false, apps = false")
    saved = dict.fromkeys(("id_token", "access_token"), token("first"))
    saved |= {"refresh_token": tokens.valid, "account_id": "one"}
    login = {"tokens": saved, "last_refresh": "2099-01-01T00:00:00Z"}
    write(harness.home, {".codex/auth.json": login})
    return harness


@pytest.fixture
def claude(owner, model, tokens):
    harness = ClaudeHarness(owner, model)
    del owner.env["ANTHROPIC_API_KEY"]
    authority = harness.home / "authority.pem"
    tokens.authority.cert_pem.write_to_path(authority)
    owner.env |= {"HTTPS_PROXY": tokens.url, "NODE_EXTRA_CA_CERTS": str(authority)}
    login = {"accessToken": "made-up-access", "refreshToken": tokens.valid}
    login |= {"expiresAt": FAR_OFF * 1000, "scopes": ["user:inference"]}
    write(harness.home, {".claude/.credentials.json": {"claudeAiOauth": login}})
    return harness


def test_codex_clones_that_meet_the_expiry_together_all_go_on(bare_node, codex, model, tokens):
    bare_node.configure(max_clones=3)
    bare_node.register(codex.checkout, agent="codex", mode=Mode.UNRESTRICTED)
    tokens.before_answering = threading.Barrier(3, timeout=PATIENCE).wait

    def answer(_request, headers):
        return Say("Renewed.") if token("renewed") in headers["Authorization"] else EXPIRED

    model.next_step = answer
    ids = [bare_node.start(f"Task {number}") for number in range(3)]
    assert [bare_node.reaches(id, "done")["report"] for id in ids] == ["Renewed."] * 3
    assert tokens.visits == 3


async def test_codex_goes_on_later_if_the_token_server_is_down(codex, model, tokens):
    tokens.is_down = True
    turn = await codex.turn(model.script(EXPIRED), Mode.ASK)
    assert turn.ended.outcome == Outcome.PASSING_ERROR


async def test_codex_is_logged_out_if_its_refresh_token_is_refused(codex, model, tokens):
    tokens.valid = "another"
    turn = await codex.turn(model.script(EXPIRED), Mode.ASK)
    assert turn.ended.lacks_login
    assert not turn.launch.login_is_renewed()


def refused_turn(claude):
    return claude.turn(error(401, "authentication_error", "OAuth token has expired.")).ended


def test_claude_code_goes_on_later_if_the_token_server_is_down(claude, tokens):
    tokens.is_down = True
    assert refused_turn(claude).outcome == Outcome.PASSING_ERROR
    assert tokens.visits


@pytest.mark.thorough  # Claude Code waits some 15 s for the lock
def test_claude_code_goes_on_later_if_its_refresh_lock_is_held(claude, tokens):
    (claude.home / ".claude/.oauth_refresh.lock").mkdir()
    assert refused_turn(claude).outcome == Outcome.PASSING_ERROR
    assert not tokens.visits


def test_claude_code_is_logged_out_if_its_refresh_token_is_refused(claude, tokens):
    tokens.valid = "another"
    assert refused_turn(claude).lacks_login
