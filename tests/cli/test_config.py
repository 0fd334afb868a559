import pytest
from click.testing import CliRunner

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.home import HOME_VARIABLE, Home
from shadowclone_hub.base.settings import name_from_host
from shadowclone_hub.cli.main import commands
from tests.support.hub import ServedHub


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path))
    return Home(tmp_path)


def config(*arguments):
    result = CliRunner().invoke(commands, ["config", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def values():
    return {line.split()[0]: line.split()[1] for line in config().splitlines()[1:]}


def test_a_new_home_has_the_defaults():
    assert values() == {
        "name": name_from_host(),
        "max-clones": "2",
        "daily-clones": "50",
        "daily-usd": "(none)",
        "unattended-quota": "80",
        "max-minutes": "170",
        "keep-days": "7",
        "resume": "on",
        "park-minutes": "30",
        "keep-awake": "on",
        "board": "on",
        "access-token-minutes": "10080",
        "origins": "(none)",
    }


@pytest.mark.parametrize(
    ("key", "typed", "shown"),
    [
        (" MAX_CLONES", "\ufeff4\r\n", "max-clones = 4"),
        ("max-minutes", "0.5", "max-minutes = 0.5"),
        ("daily-clones", "0", "daily-clones = 0"),
        ("park-minutes", "0.05", "park-minutes = 0.05"),
        ("resume", " OFF ", "resume = off"),
        ("keep_awake", "no", "keep-awake = off"),
        ("board", "True", "board = on"),
        ("name", "Desk-2", "name = desk-2"),
        ("origins", "A.example, https://a.example:443/", "origins = https://a.example"),
        (
            "origins",
            "vscode-file://code/ b.example",
            "origins = vscode-file://code, https://b.example",
        ),
        ("origins", "", "origins = (none)"),
    ],
)
def test_a_value_is_saved_as_it_was_meant(key, typed, shown):
    assert config("set", key, typed) == f"{shown}\n"


@pytest.mark.parametrize(
    ("key", "typed", "advice"),
    [
        ("resume", "maybe", "on or off"),
        ("park-minutes", "-1", "from 0"),
        ("colour", "red", "The keys: access-token-minutes, board"),
        *(("max-clones", bad, "whole number from 1") for bad in ("0", "-1", "1.5", "nan", "", "x")),
        ("keep-days", "1,5", "number from 0 to 3650"),
        ("name", "my desk", "a-z, 0-9"),
        ("origins", "*", "https://app.example.com"),
    ],
)
def test_a_bad_value_says_what_is_wanted_and_changes_nothing(key, typed, advice):
    before = values()
    with pytest.raises(OwnerError, match=advice):
        config("set", key, typed)
    assert values() == before


@pytest.mark.parametrize(
    ("key", "least", "most", "step"),
    [
        ("max-clones", 1, 1000, 1),
        ("daily-clones", 0, 100_000, 1),
        ("max-minutes", 0.01, 100_000, 0.001),
        ("keep-days", 0, 3650, 0.001),
        ("park-minutes", 0, 100_000, 0.001),
        ("access-token-minutes", 1, 43_200, 1),
    ],
)
def test_a_number_is_taken_at_its_limits_and_not_past_them(key, least, most, step):
    for limit, past in ((least, least - step), (most, most + step)):
        assert config("set", key, str(limit)) == f"{key} = {limit}\n"
        with pytest.raises(OwnerError, match=f"from {least} to {most}"):
            config("set", key, str(past))


def test_a_running_hub_obeys_from_its_next_request(home):
    with ServedHub(home) as hub:
        client = hub.sign_in()
        origin = {"Origin": "https://app.example"}
        assert client.rpc("ping", headers=origin).status_code == 403

        config("set", "origins", "app.example")
        config("set", "access-token-minutes", "5")

        assert client.rpc("ping", headers=origin).status_code == 200
        assert client.refresh().json()["expires_in"] == 300


def test_the_hub_cannot_take_the_name_of_a_node(home):
    with ServedHub(home) as hub:
        hub.join("laptop")
    with pytest.raises(OwnerError, match="named laptop already"):
        config("set", "name", "Laptop")


def test_a_joined_node_keeps_its_name_and_has_no_settings_of_a_hub(home):
    home.create()
    home.link_file.touch()

    assert "origins" not in values()
    with pytest.raises(OwnerError, match="keeps its name"):
        config("set", "name", "other")
    with pytest.raises(OwnerError, match="belongs to the hub"):
        config("set", "origins", "app.example")
    assert not home.hub_database.exists()
