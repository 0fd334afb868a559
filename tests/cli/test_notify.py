import re
import stat

import pytest

from shadowclone_hub.notify import read_push_settings
from tests.support.ntfy import PRIVATE, TOKEN, Ntfy

URL = "https://ntfy.example.com/clones"


def test_the_first_run_makes_a_random_topic_which_stays_until_off(owner):
    shown = owner.run("notify").stdout
    [url] = re.findall(r"https://ntfy\.sh/shadowclone-[0-9a-f]{24}", shown)
    assert "shadowclone-hub notify test" in shown
    with_text = owner.run("notify", "--text")
    assert url in with_text.stdout
    assert "Whoever knows the topic" in with_text.stderr
    owner.run("notify", "--off")
    assert not owner.home.notify_file.exists()
    assert url not in owner.run("notify").stdout


def test_a_token_is_kept_private_and_never_follows_to_another_url(owner):
    shown = owner.run("notify", "--url", URL, "--token", TOKEN, "--text")
    assert TOKEN not in shown.stdout + shown.stderr
    assert stat.S_IMODE(owner.home.notify_file.stat().st_mode) == 0o600
    owner.run("notify", "--url", "https://other.example.com/clones")
    settings = read_push_settings(owner.home)
    assert (settings.topic.token, settings.text) == (None, False)


def test_a_mistake_changes_nothing(owner):
    owner.run("notify", "--url", URL)
    assert "topic" in owner.run("notify", "--url", "https://ntfy.example.com", exits=1).stderr
    owner.run("notify", "--off", "--text", exits=2)
    assert read_push_settings(owner.home).topic.url == URL


def test_only_a_hub_pushes(owner):
    owner.home.create()
    owner.home.link_file.write_text("{}")
    assert "joined node" in owner.run("notify", exits=1).stderr
    assert not owner.home.notify_file.exists()


@pytest.mark.programs
def test_a_test_push_arrives_or_says_what_to_fix(owner, tmp_path):
    assert "Pushes are off" in owner.run("notify", "test", exits=1).stderr
    with Ntfy(tmp_path / "ntfy", **PRIVATE) as ntfy:
        owner.run("notify", "--url", ntfy.url)
        assert "--token" in owner.run("notify", "test", exits=1).stderr
        owner.run("notify", "--token", "-", input=f"\ufeff{TOKEN}\r\n")
        owner.run("notify", "test")
        assert [push["message"] for push in ntfy.pushes()] == ["Pushes work."]
