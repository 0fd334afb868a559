import base64

import pytest

from shadowclone_hub.model.masking import MASK, Masker
from shadowclone_hub.model.secret_rule import KEY_SHAPES, secrets_in, shaped_like_keys
from shadowclone_hub.workspaces import read_included_secrets
from tests.model.test_masking import KEYS
from tests.support.caps import capped
from tests.support.files import write

RANDOM = "q7Zr2Lx9Vb4Nk8Tc3Wm6"
HOOK = f"https://hooks.example.com/services/T01/B02/{RANDOM}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASS", "hunter2"),
        ("DB_PASS", "letmein"),
        ("PGPASSWORD", "123456"),
        ("MYSQL_PWD", "letmein"),
        ("SSHPASS", "letmein"),
        ("adminPassword", "letmein"),
        ("password_2", "two words"),
        ("SLACK_WEBHOOK", HOOK),
        ("DISCORD_WEBHOOK_URL", "https://chat.example.com/hooks/ours"),
        ("NPM_TOKEN", "not-random-at-all"),
        ("APIKEY", "abc-123"),
        ("SECRET_KEY_BASE", "a" * 30),
        ("AWS_SECRET_ACCESS_KEY", "/" + RANDOM + "/" + RANDOM),
        ("TWILIO", RANDOM),
        ("VAULT_SECRET_ID", "3f2b8c1e-7a4d-4e9b-b1c6-5d0e8f7a2c93"),
    ],
)
def test_these_values_are_secrets(name, value):
    assert value in secrets_in(name, f" {value}\r\n")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("MAX_THINKING_TOKENS", "128000"),
        ("TOKEN_TYPE", "bearer-token"),
        ("SECRET_STORE", "keychain"),
        ("DB_PASS", "short"),
        ("PASSWORD_FILE", "/run/secrets/db"),
        ("PWD", "/home/someone/code"),
        ("SSH_ASKPASS", "/usr/bin/ksshaskpass"),
        ("BYPASS_PROXY", "localhost"),
        ("SSH_AUTH_SOCK", f"/tmp/ssh-{RANDOM}/agent.1"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/someone/key.json"),
        ("GIT_AUTHOR_NAME", "Test Owner"),
        ("TOKENIZER", "bert-base-uncased"),
        ("TOKEN_URL", "https://login.example.com/oauth/token"),
        ("API_URL", "http://localhost:3000/api/v1"),
        ("NODE_OPTIONS", "--max-old-space-size=4096"),
        ("ANTHROPIC_MODEL", "claude-sonnet-4-5-20250929"),
        ("AUTH_CALLBACK", "http://localhost:3000"),
        ("AUTH0_SCOPE", "openid profile"),
        ("PASSWORD_RESET_PAGE", "/reset-password"),
        ("DATABASE_URL", "postgres://app:${DB_PASS}@db/app?password=$DB_PASS"),
        ("JAVA_OPTS", "-Djavax.net.ssl.keyStore=cacerts.jks"),
        ("GIT_COMMIT", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
    ],
)
def test_these_values_are_none(name, value):
    assert secrets_in(name, value) == set()


def test_under_any_name_the_secret_part_of_a_url_counts():
    assert secrets_in("DATABASE_URL", "postgres://app:p%40ss-word@db/app") == {
        "p%40ss-word",
        "p@ss-word",
    }
    assert secrets_in("REDIS_URL", "redis://:letmein@cache") == {"letmein"}
    assert RANDOM in secrets_in("ALERTS", HOOK)


@pytest.mark.parametrize(
    "value",
    [
        "postgres://app:{}@db/app",
        "jdbc:postgresql://db/app?user=app&password={}&ssl=true",
        "Server=db;User Id=sa;Password={};",
        "https://api.example.com/v1?api_key={}",
    ],
)
def test_a_password_within_a_connection_string_counts(value):
    assert secrets_in("DATABASE", value.format("Sup3r$ec*ret")) == {"Sup3r$ec*ret"}


def test_a_plain_password_is_masked_only_where_it_stands_alone():
    mask = Masker({"DB_PASS": "128000"})
    assert mask(r"pin=128000, 1280000, \n128000") == rf"pin={MASK}, 1280000, \n{MASK}"


@pytest.mark.parametrize("before", ["", "a", "user:"])
def test_a_secret_is_masked_in_base64(before):
    encoded = base64.b64encode(f"{before}{RANDOM}\n".encode()).decode()
    assert MASK in Masker({}, [RANDOM])(encoded)


@pytest.mark.parametrize("before", ["", "x ", "task-", "line\\n", "\x1b[1;31m", "a"])
def test_the_quick_search_finds_the_keys_that_masking_does(before):
    text = "\n".join(before + key for key in KEYS)
    assert list(shaped_like_keys(text)) == KEY_SHAPES.findall(text)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (".env", "\ufeffexport DB_PASS='it is here' # the database\r\n"),
        (".env.local", '# DB_PASS="it is here"\nBROKEN="\n'),
        ("prod.env", "DB_PASS=it is here\n".encode("utf-16")),
        ("config/secrets.json", '{"db": {"password": "it is here"}}'),
        ("config/secrets.yml", "db:\n  password: it is here # ours\n"),
        ("settings.toml", "[db]\npassword = 'it is here'\n"),
        ("local_settings.py", 'DATABASES = {"PASSWORD": "it is here"}\n'),
        ("wp-config.php", "define( 'DB_PASSWORD', 'it is here' );"),
        ("settings.xml", "<server><password>it is here</password></server>"),
        ("Web.config", '<add key="DbPassword" value="it is here" />'),
        ("compose.override.yml", "environment:\n  - DB_PASS=it is here\n"),
        ("compose.override.yml", 'environment:\n  - "DB_PASS=it is here"\n'),
        (".npmrc", "//registry.example.com/:_authToken=it is here\n"),
    ],
)
def test_a_secret_is_found_in_a_file_as_people_save_it(tmp_path, path, content):
    write(tmp_path, {path: ""})
    (tmp_path / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert read_included_secrets(tmp_path, [path]).secrets == {"it is here"}


def test_a_file_of_one_value_is_that_secret_and_code_and_dependencies_hold_none(tmp_path):
    files = {
        "config/master.key": f"{RANDOM}\n",
        "generated.js": "const token = readToken(now);\nconst row = {key: 'content-type'};\n",
        "node_modules/tool/settings.json": '{"token": "left-paren"}',
        "package-lock.json": f'{{"resolved": "{RANDOM[::-1]}"}}',
    }
    write(tmp_path, files)
    assert read_included_secrets(tmp_path, [*files, "gone", "config/"]).secrets == {RANDOM}


@pytest.mark.parametrize("piece", ["a=", 'a:"', "a: ", "<a>", "sk-", "eyJ", "a1", " ", "A", "#"])
@pytest.mark.parametrize("name", [".env", "settings.yml"])
def test_a_file_of_near_misses_is_read_quickly(tmp_path, name, piece):
    write(tmp_path, {name: piece * (250_000 // len(piece)) + "\nDB_PASS=letmein\n"})
    with capped(megabytes=64, cpu_seconds=10):
        found = read_included_secrets(tmp_path, [name]).secrets
    assert "letmein" in found or piece == 'a:"'
