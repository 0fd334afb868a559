"""An app that has secrets opens in a browser that cannot hold it only with the owner's leave."""

import re

import pytest

from shadowclone_hub.web.previews import LEAVE_PATH
from tests.support.previews import READABLE, browser_for, notice_of, open_desk, post_ticket

pytestmark = pytest.mark.programs

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15"
SAFARI = f"{IPHONE} Version/26.0 Mobile/15E148 Safari/604.1"
ANDROID = "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 Chrome/{}.0.0.0 Mobile"


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with open_desk(tmp_path_factory.mktemp("leave") / "desk") as desk:
        desk.plain = desk.phone.finish()
        desk.phone.url_of_running(desk.plain)
        desk.later = desk.phone.finish("say: Done for now.")
        desk.phone.url_of_running(desk.later)
        settings = desk.owner.user_home / ".npmrc"
        settings.write_text("//npm.example.com/:_authToken=q8Zr41-ours-77Kd\n")
        desk.register(readable=(*READABLE, str(settings)))
        desk.given = desk.phone.finish("say: Done too.")
        desk.phone.url_of_running(desk.given)
        yield desk


def browser_at(desk, id, agent):
    url = desk.phone.call("preview", id=id)["url"]
    browser = browser_for(url)
    browser.headers["User-Agent"] = agent
    assert post_ticket(browser, url).status_code == 303
    return browser


def proof_in(answer):
    return re.search(r'name="proof" value="(.*?)"', answer.text)[1]


@pytest.mark.parametrize(
    ("agent", "notice"),
    [
        (SAFARI, "has_secrets"),
        (f"{IPHONE} CriOS/156.0.0.0 Mobile/15E148 Safari/604.1", "has_secrets"),
        ("Mozilla/5.0 (X11; Linux x86_64; rv:150.0) Gecko/20100101 Firefox/150.0", "has_secrets"),
        (ANDROID.format(151), "has_secrets"),
        (ANDROID.format(152), None),
        ("curl/8.0", None),
    ],
)
def test_only_a_browser_that_cannot_hold_the_page_asks(desk, agent, notice):
    assert notice_of(browser_at(desk, desk.given, agent).get("/")) == notice


def test_an_app_with_no_secrets_opens_at_once(desk):
    assert "The sample" in browser_at(desk, desk.plain, SAFARI).get("/").text


def test_the_owners_tap_opens_it_in_that_browser_alone(desk):
    browser = browser_at(desk, desk.given, SAFARI)
    other = browser_at(desk, desk.given, SAFARI)
    proof = proof_in(browser.get("/"))
    for each in (browser, other):
        each.post(LEAVE_PATH, data={"proof": proof})
    assert "The sample" in browser.get("/").text
    assert notice_of(other.get("/")) == "has_secrets"


def test_a_page_cannot_give_itself_leave(desk):
    browser = browser_at(desk, desk.given, SAFARI)
    fetched = browser.get("/", headers={"Sec-Fetch-Dest": "empty"})
    for proof in (proof_in(fetched), "é"):
        browser.post(LEAVE_PATH, data={"proof": proof})
    disguised = browser.get("/", headers={"User-Agent": ANDROID.format(152)})
    assert notice_of(disguised) == "has_secrets"


def test_a_preview_ends_when_its_clone_first_gets_a_secret(desk):
    browser = browser_at(desk, desk.later, SAFARI)
    assert "The sample" in browser.get("/").text

    desk.phone.edit(desk.later, "true")  # a turn takes the options as they are now

    desk.phone.preview_becomes(desk.later, "ended")
    assert notice_of(browser.get("/")) == "ended"
