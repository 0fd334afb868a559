"""The login, the provider, and the files that settings need."""

import json
import subprocess

import pytest

from shadowclone_hub.agents.codex import KIND
from shadowclone_hub.agents.driver import Outcome
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.errors import OwnerError
from tests.agents.codex.harness import CODEX
from tests.support.files import write
from tests.support.model import Run
from tests.support.token_server import TokenServer, token

pytestmark = pytest.mark.programs

BY_KEY = 'env_key = "OPENAI_API_KEY"'


@pytest.fixture
def subscriber(harness):
    del harness.env["OPENAI_API_KEY"]
    harness.replace_setting(BY_KEY, "requires_openai_auth = true")
    return harness


@pytest.mark.parametrize("mode", [Mode.SANDBOXED, Mode.ASK])
async def test_a_linked_login_works_and_only_a_turn_refreshes_it(subscriber, model, mode):
    expired = token("first", expires=1)
    tokens = {"id_token": expired, "access_token": expired, "refresh_token": "first-refresh"}
    saved = {"tokens": tokens | {"account_id": "one"}, "last_refresh": "2020-01-01T00:00:00Z"}
    home = subscriber.home
    write(home, {"vault/login": json.dumps(saved), ".codex/auth.json": f"-> {home}/vault/login"})
    subscriber.configure("features.enable_request_compression = false")
    subscriber.replace_setting("features = { apps = false, plugins = false }", "")
    with TokenServer() as site:
        subscriber.owner.env["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = site.url
        assert (await KIND.login(CODEX, subscriber.owner.env)) == "logged in"
        assert site.visits == 0
        turn = await subscriber.turn("Hello", mode)
    assert turn.ended.outcome == Outcome.DONE
    assert site.visits == 1
    assert model.headers[-1]["authorization"] == f"Bearer {token('renewed')}"
    assert site.valid in (home / "vault/login").read_text()
    assert "first-refresh" in turn.launch.secrets


async def test_the_advice_for_a_missing_login_works(subscriber, model):
    env = subscriber.env
    store = "file"
    subscriber.configure('cli_auth_credentials_store = "file"')
    for other in ("file", "auto", "keyring"):
        subscriber.replace_setting(f'store = "{store}"', f'store = "{other}"')
        store = other
        with pytest.raises(OwnerError, match="run `codex login`") as raised:
            await KIND.login(CODEX, env)
        turn = await subscriber.turn("Hello", Mode.ASK)
        for advice in (str(raised.value), turn.ended.cause):
            assert ('cli_auth_credentials_store = "file"' in advice) == (store != "file")

    subscriber.replace_setting(f'store = "{store}"', 'store = "file"')
    log_in = [subscriber.owner.bin / "codex", "login", "--with-api-key"]
    subprocess.run(log_in, env=env, input=b"made-up-login", check=True)
    assert await KIND.login(CODEX, env) == "logged in"
    await subscriber.turn("Hello")
    assert model.headers[-1]["authorization"] == "Bearer made-up-login"


@pytest.mark.parametrize(
    ("setting", "files"),
    [
        ('auth = { command = "./key.sh" }', {"key.sh": "#!/bin/sh\ncat key", "key": "the-key\n"}),
        ('env_key = "FROM_A_FILE"', {".env": 'export FROM_A_FILE="the-key"\n'}),
        ('experimental_bearer_token = "the-key"', {}),
        ('http_headers = { Authorization = "Bearer the-key" }', {}),
    ],
)
async def test_a_providers_key_reaches_the_model_and_no_command(harness, model, setting, files):
    harness.replace_setting(BY_KEY, setting)
    write(harness.home / ".codex", files)
    assert await KIND.login(CODEX, harness.env) == "with the provider scripted"
    look = f"env; cat /proc/*/environ; grep -Rs the-ke[y] ~/.codex {harness.private}; echo looked"
    turn = await harness.turn(model.script(Run(look)))
    assert model.headers[-1]["authorization"] == "Bearer the-key"
    assert "looked" in harness.outputs()[0]
    assert "the-key" not in model.heard
    assert "the-key" in turn.launch.secrets


async def test_the_files_that_settings_name_come_along(harness, model):
    listing = [harness.owner.bin / "codex", "debug", "models", "--bundled"]
    catalog = json.loads(subprocess.check_output(listing, env=harness.env))
    mine = catalog["models"][0] | {"slug": "mine", "default_reasoning_level": "xhigh"}
    write(harness.home, {".codex/lists/models.json": json.dumps({"models": [mine]})})
    harness.configure('model_catalog_json = "lists/models.json"')
    harness.trust()
    harness.config_file.write_bytes(
        b"\xef\xbb\xbf" + harness.config_file.read_bytes().replace(b"\n", b"\r\n")
    )
    project = {".codex/config.toml": 'model_instructions_file = "../docs/base.md"'}
    harness.commit(project | {"docs/base.md": "The project's base"})
    await harness.turn("Hello")
    assert model.requests[0]["model"] == "mine"
    assert model.requests[0]["reasoning"]["effort"] == "xhigh"
    assert "The project's base" in json.dumps(model.requests[0])

    (harness.home / ".codex/lists/models.json").unlink()
    with pytest.raises(OwnerError, match=r"model_catalog_json names .*lists/models\.json"):
        await harness.turn("Hello")


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ('env_key = "UNSET_KEY"', "needs UNSET_KEY. Export that"),
        ("broken = [", r"config\.toml cannot be read .* Fix it"),
    ],
)
async def test_login_names_what_is_wrong(harness, setting, complaint):
    harness.replace_setting(BY_KEY, setting)
    with pytest.raises(OwnerError, match=complaint):
        await KIND.login(CODEX, harness.env)


def test_it_gets_its_providers_variables_and_none_of_a_parent_codex(harness):
    harness.replace_setting(BY_KEY, 'env_key = "MINE"\nenv_http_headers = { Team = "TEAM" }')
    names = ["MINE", "TEAM", "CODEX_CA_CERTIFICATE", "OPENAI_API_KEY"]
    others = ["CODEX_THREAD_ID", "CODEX_SQLITE_HOME", "CODEX_EXEC_SERVER_URL", "AWS_REGION"]
    given = KIND.variables(CODEX, harness.env | dict.fromkeys(names + others, "x"))
    assert set(given) == set(names)


@pytest.mark.parametrize(
    "script", ["printf 'the-key\\0'", "yes the-key | head -c 200000", "echo the-key; exit 1"]
)
async def test_a_key_command_that_gives_no_usable_key_is_named(harness, script):
    harness.replace_setting(BY_KEY, 'auth = { command = "./key.sh" }')
    write(harness.home, {".codex/key.sh": f"#!/bin/sh\n{script}"})
    async with harness.launch_request() as request:
        with pytest.raises(OwnerError, match=r"key\.sh") as raised:
            await KIND.launch(request)
    assert "the-key" not in str(raised.value)
