import re
import stat

import pytest

from shadowclone_hub.notify.settings import read_push_settings
from tests.support.in_process import run_here
from tests.support.ntfy import PRIVATE, TOKEN, Ntfy

URL = "https://ntfy.example.com/clones"


def test_the_first_run_makes_a_random_topic_which_stays_until_off(owner):
    shown = run_here(owner, "notify").stdout
    [url] = re.findall(r"https://ntfy\.sh/shadowclone-[0-9a-f]{24}", shown)
    assert re.search(rf"^Topic +{url}$", shown, re.MULTILINE)
    assert "shadowclone-hub notify test" in shown
    with_text = run_here(owner, "notify", "--text")
    assert url in with_text.stdout
    assert "Whoever knows the topic" in with_text.stderr
    run_here(owner, "notify", "--off")
    assert not owner.home.notify_file.exists()
    assert url not in run_here(owner, "notify").stdout


def test_a_token_is_kept_private_and_never_follows_to_another_url(owner):
    shown = run_here(owner, "notify", "--url", URL, "--token", TOKEN, "--text")
    assert TOKEN not in shown.stdout + shown.stderr
    assert stat.S_IMODE(owner.home.notify_file.stat().st_mode) == 0o600
    run_here(owner, "notify", "--url", "https://other.example.com/clones")
    settings = read_push_settings(owner.home)
    assert settings.topic.token is None
    assert settings.text is False


def test_a_mistake_changes_nothing(owner):
    run_here(owner, "notify", "--url", URL)
    assert "topic" in run_here(owner, "notify", "--url", "https://ntfy.example.com", exits=1).stderr
    run_here(owner, "notify", "--off", "--text", exits=2)
    assert read_push_settings(owner.home).topic.url == URL


def test_only_a_hub_pushes(owner):
    owner.home.create()
    owner.home.link_file.write_text("{}")
    assert "joined node" in run_here(owner, "notify", exits=1).stderr
    assert not owner.home.notify_file.exists()


@pytest.mark.programs
def test_a_test_push_arrives_or_says_what_to_fix(owner, tmp_path):
    assert "Pushes are off" in run_here(owner, "notify", "test", exits=1).stderr
    with Ntfy(tmp_path / "ntfy", **PRIVATE) as ntfy:
        run_here(owner, "notify", "--url", ntfy.url)
        assert "--token" in run_here(owner, "notify", "test", exits=1).stderr
        owner.run("notify", "--token", "-", input=f"\ufeff{TOKEN}\r\n")
        run_here(owner, "notify", "test")
        assert [push["message"] for push in ntfy.pushes()] == ["Pushes work."]


def test_an_own_server_is_told_what_an_iphone_needs(owner):
    assert "upstream-base-url" not in run_here(owner, "notify").stdout
    assert "upstream-base-url" in run_here(owner, "notify", "--url", URL).stdout
