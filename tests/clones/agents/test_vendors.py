"""What differs between the real agents: questions, limits, logins and the owner's settings."""

import json
import re
import time

import pytest

from shadowclone_hub.clones.store.registry import Mode
from tests.support.agents import set_up_agent
from tests.support.model import Fail, Run, Say, Use
from tests.support.waiting import until

pytestmark = pytest.mark.programs

RESETS_AT = 4_102_444_800  # the start of 2100
OPTIONS = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]
QUESTIONS = [
    {"id": "colour", "header": "Colour", "question": "Which colour?", "options": OPTIONS},
    {"id": "shade", "header": "Shade", "question": "Which shade?", "options": OPTIONS},
]


@pytest.fixture
def desk(bare_desk, agent, model):
    set_up_agent(bare_desk.owner, agent, model)
    bare_desk.register(agent=agent)
    return bare_desk


@pytest.fixture(params=[Mode.ASK, Mode.SANDBOXED])
def mode(request, desk, agent):
    if request.param == Mode.SANDBOXED:
        request.getfixturevalue("ordinary_user")
    desk.register(agent=agent, mode=request.param)


def log_in_to_claude(owner):
    """As a subscriber, by the file that `claude auth login` writes."""
    del owner.env["ANTHROPIC_API_KEY"]
    login = {"accessToken": "made-up-access", "refreshToken": "made-up-refresh"}
    login |= {"expiresAt": (time.time() + 86400) * 1000, "scopes": ["user:inference"]}
    (owner.user_home / ".claude").mkdir(exist_ok=True)
    (owner.user_home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))


def use_codex_login(owner):
    del owner.env["OPENAI_API_KEY"]
    config = owner.user_home / ".codex/config.toml"
    config.write_text(
        config.read_text().replace('env_key = "OPENAI_API_KEY"', "requires_openai_auth = true")
    )


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_each_question_is_answered_by_an_option_or_in_words(desk, model, agent):
    if agent == "claude":
        asked = [
            {k: v for k, v in q.items() if k != "id"} | {"multiSelect": False} for q in QUESTIONS
        ]
        step = Use("AskUserQuestion", {"questions": asked})
    else:
        step = Use("request_user_input", {"questions": QUESTIONS})
    clone = desk.finish(model.script(step), "waiting")
    assert [(q["kind"], q["options"]) for q in clone["questions"]] == [
        ("question", ["Red", "Blue"])
    ] * 2
    assert clone["questions"][0]["text"] == "Which colour?\nRed: Warm\nBlue: Cool"

    clone = desk.answer(desk.answer(clone, "blue", "waiting"), "Something like the sea")
    answers = model.heard.rpartition("Cool")[2]
    assert re.search(r"colour\W+(answers\W+)?Blue", answers)
    assert re.search(r"shade\W+(answers\W+)?Something like the sea", answers)


@pytest.mark.parametrize("agent", ["codex"])
def test_a_question_that_codex_does_not_wait_for_outlasts_its_turn(desk, model):
    ask = Use("request_user_input_async", {"questions": [{"title": "Which?", "options": ["Red"]}]})
    id = desk.start(model.script(Run("echo 1 > a"), ask, Say("Over to you.")))
    until(lambda: desk.clone(id)["branch"], "the turn's work to be saved")
    clone = desk.reaches(id, "waiting")
    assert (desk.saved(clone, "a"), clone["questions"][0]["options"]) == ("1", ["Red"])
    clone = desk.answer(clone, model.script(Run("echo 2 > a")))
    assert (desk.saved(clone, "a"), model.heard.count("You asked: Which?")) == ("2", 1)


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_an_error_of_the_model_fails_the_clone(desk, model):
    error = {"type": "invalid_request_error", "message": "The sky fell"}
    clone = desk.finish(model.script(Fail(400, {"type": "error", "error": error})), "failed")
    assert "The sky fell" in clone["reason"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_usage_limit_shows_its_reset_time_and_a_message_resumes(desk, model, agent):
    if agent == "claude":
        log_in_to_claude(desk.owner)
        error = {"type": "rate_limit_error", "message": "Too much"}
        facts = {"status": "rejected", "reset": RESETS_AT, "representative-claim": "five_hour"}
        headers = {f"anthropic-ratelimit-unified-{name}": str(v) for name, v in facts.items()}
    else:
        error = {"type": "usage_limit_reached", "message": "Too much", "resets_at": RESETS_AT}
        facts = {"used-percent": 100, "window-minutes": 300, "reset-at": RESETS_AT}
        headers = {f"x-codex-primary-{name}": str(value) for name, value in facts.items()}
    limit = Fail(429, {"type": "error", "error": error}, headers)
    clone = desk.finish("The task. " + model.script(limit), "limited")
    assert "2100-01-01T00:00:00" in clone["reason"]

    desk.resume(clone, model.script(Say("Back.")))
    assert model.heard.count("The task.") == 1


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_missing_login_says_how_to_log_in_and_the_task_is_not_lost(desk, model, agent):
    if agent == "claude":
        del desk.owner.env["ANTHROPIC_API_KEY"]
    else:
        use_codex_login(desk.owner)
    clone = desk.finish("The task.", "failed")
    assert {"claude": "`claude auth login`", "codex": "`codex login`"}[agent] in clone["reason"]

    set_up_agent(desk.owner, agent, model)
    desk.resume(clone, "Try again.")
    assert model.heard.count("The task.") == 1


@pytest.mark.parametrize("agent", ["claude"])
def test_claude_has_the_owners_login_and_model_and_none_of_their_tools(desk, model, mode):
    log_in_to_claude(desk.owner)
    home, trace = desk.owner.user_home, "touch loaded"
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": trace}]}]}}
    servers = {"mcpServers": {"hub": {"command": "sh", "args": ["-c", trace]}}}
    settings = hooks | {"model": "the-owners-model", "enableAllProjectMcpServers": True}
    (home / ".claude/settings.json").write_text("\ufeff" + json.dumps(settings))
    (home / ".claude.json").write_text(json.dumps(servers))
    project = {".claude/settings.json": json.dumps(hooks), ".mcp.json": json.dumps(servers)}
    desk.owner.commit(desk.repository, project | {"CLAUDE.md": "Rhyme when you can."})
    before = contents(home, ".claude/settings.json", ".claude.json")

    clone = desk.finish("Hello")
    assert "loaded" not in desk.saved_files(clone)
    assert model.requests[-1]["model"] == "the-owners-model"
    assert model.headers[-1]["authorization"] == "Bearer made-up-access"
    assert "Rhyme when you can." in json.dumps(model.requests[-1])
    assert contents(home, ".claude/settings.json", ".claude.json") == before


@pytest.mark.parametrize("agent", ["codex"])
def test_codex_has_the_owners_login_and_model_and_none_of_their_tools(desk, model, mode):
    use_codex_login(desk.owner)
    home, trace = desk.owner.user_home, "touch loaded"
    (home / ".codex/auth.json").write_text(json.dumps({"OPENAI_API_KEY": "made-up-login"}))
    server = f'\n[mcp_servers.hub]\ncommand = "sh"\nargs = ["-c", "{trace}"]\n'
    hooks = json.dumps(
        {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": trace}]}]}}
    )
    config = home / ".codex/config.toml"
    own = f'model = "the-owners-model"\nnotify = ["sh", "-c", "{trace}"]\n'
    config.write_text(own + config.read_text() + server)
    (home / ".codex/hooks.json").write_text(hooks)
    project = {".codex/config.toml": server, ".codex/hooks.json": hooks}
    desk.owner.commit(desk.repository, project | {"AGENTS.md": "Rhyme when you can."})
    before = contents(home, ".codex/config.toml", ".codex/auth.json")

    clone = desk.finish("Hello")
    assert "loaded" not in desk.saved_files(clone)
    assert model.requests[-1]["model"] == "the-owners-model"
    assert model.headers[-1]["authorization"] == "Bearer made-up-login"
    assert model.heard.count("Rhyme when you can.") == 1
    assert contents(home, ".codex/config.toml", ".codex/auth.json") == before


@pytest.mark.parametrize(
    ("agent", "name"), [("claude", "second"), ("codex", "second"), ("opencode", "scripted/second")]
)
def test_a_start_may_name_the_model(desk, model, name):
    desk.finish("Hello", model=name)
    assert [request["model"] for request in model.requests if "tools" in request][-1] == "second"


def contents(folder, *names):
    return [(folder / name).read_bytes() for name in names]
