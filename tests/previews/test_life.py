"""A preview on its node: what it shows, what it cannot change, and how it ends."""

import pytest
import trio

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.auth.lock import lock_hub
from shadowclone_hub.node.janitor import tidy
from shadowclone_hub.node.previews import folder_of_all, operation
from tests.support.previews import APP_COMMAND, PYTHON, enter, notice_of, preview_processes
from tests.support.puppet import HOLD
from tests.support.waiting import until

pytestmark = pytest.mark.programs


@pytest.fixture
def no_wait(monkeypatch):
    """`preview` answers at once, though nothing listens."""
    monkeypatch.setattr(operation, "START_SECONDS", 0)


def nothing_is_left(desk):
    until(lambda: not preview_processes(desk.owner), "the preview's processes to end")
    until(lambda: not list(folder_of_all(desk.owner.home).glob("*")), "its copy to go")


def answer(desk, clone, text):
    desk.phone.call("answer", id=clone["id"], question=clone["questions"][0]["id"], text=text)


def test_it_shows_edits_during_a_turn_and_outlives_turns(desk):
    desk.node.configure(max_clones=1)
    id = desk.phone.call("start", task=f"run: echo early > note.txt\n{HOLD}")["clone"]["id"]
    browser = enter(desk.phone.url_of_running(id))
    until(lambda: browser.get("/note.txt").text == "early\n", "the first edit")
    (desk.node.workspace(id) / "go").touch()
    desk.phone.until_done(id)

    desk.phone.edit(id, "rm note.txt; mkdir -p node_modules/a; echo new > node_modules/a/b.js")
    until(lambda: browser.get("/node_modules/a/b.js").text == "new\n", "the new package")
    until(lambda: browser.get("/note.txt").status_code == 404, "the removal")

    swap = "rm -r node_modules/a; ln -s ../index.html node_modules/a; rm go; mkdir go"
    desk.phone.edit(id, f"mkdir .next; touch .next/build; {swap}; echo last > go/inside")
    until(lambda: browser.get("/go/inside").text == "last\n", "a folder in a file's place")
    until(lambda: "The sample" in browser.get("/node_modules/a").text, "a symlink in a folder's")
    assert browser.get("/.next/build").status_code == 404


def test_nothing_that_it_writes_is_saved_or_seen_by_the_check(desk):
    granted = desk.owner.user_home / "granted"
    granted.mkdir()
    check = "grep -q first note.txt && ! ls db.sqlite3 && ! ls ~/state && ! ls ~/granted/state"
    desk.register(setup="echo cached > ~/cache", check=check, writable=(str(granted),))
    id = desk.phone.finish()
    browser = enter(desk.phone.url_of_running(id))
    assert browser.get("/read", params={"~/cache": ""}).text == "cached\n"
    written = dict.fromkeys(("note.txt", "db.sqlite3", "~/state"), "the app's")
    assert browser.get("/write", params=written).status_code == 200
    for path in ("~/granted/state", "/run/shadowclone-originals/workspace/db.sqlite3"):
        assert notice_of(browser.get("/write", params={path: "the app's"})) == "bad_answer"

    desk.phone.edit(id, "touch more.txt")

    clone = desk.phone.call("get", id=id)["clone"]
    assert clone["checked"] == "passed"
    assert clone["changes"]["files"] == 1
    until(lambda: browser.get("/more.txt").status_code == 200, "the edit")
    assert browser.get("/note.txt").text == "the app's"


def test_stop_and_archive_end_it_and_a_cookie_opens_no_later_one(desk):
    id = desk.phone.finish()
    assert "stop" not in desk.phone.call("get", id=id)["clone"]["actions"]
    first = enter(desk.phone.url_of_running(id))
    assert {"stop", "preview"} <= set(desk.phone.call("get", id=id)["clone"]["actions"])

    stopped = desk.phone.call("stop", id=id)["clone"]
    assert stopped["state"] == "done"
    assert stopped["preview"]["state"] == "ended"
    nothing_is_left(desk)

    second = enter(desk.phone.url_of_running(id))
    assert notice_of(first.get("/")) == "ended"
    assert second.get("/").status_code == 200
    desk.phone.call("archive", id=id)
    nothing_is_left(desk)
    assert notice_of(second.get("/")) == "ended"
    assert desk.phone.attempt("preview", id=id)["error"]["code"] == "invalid"


def test_a_lock_ends_it(desk):
    id = desk.phone.finish()
    browser = enter(desk.phone.url_of_running(id))
    lock_hub(desk.owner.home)
    assert browser.get("/").status_code == 423
    nothing_is_left(desk)
    desk.hub.configure(locked=False)
    assert notice_of(browser.get("/")) == "ended"


def test_it_ends_30_minutes_after_its_last_request(desk):
    id = desk.phone.finish()
    browser = enter(desk.phone.url_of_running(id))
    for _ in range(2):
        desk.pass_time(minutes=29)
        assert browser.get("/").status_code == 200
    desk.pass_time(minutes=30)
    desk.phone.preview_becomes(id, "ended")
    nothing_is_left(desk)


def test_one_that_crashes_shows_its_output_with_no_secret(desk):
    desk.owner.env["API_TOKEN"] = "s3cr3t-Value-42"
    desk.register(preview=f"{APP_COMMAND} '<b>' $API_TOKEN", env=("API_TOKEN",))
    id = desk.phone.finish()
    browser = enter(desk.phone.url_of_running(id))
    browser.get("/crash")

    output = desk.phone.preview_becomes(id, "failed")["output"]
    page = browser.get("/")
    assert notice_of(page) == "failed"
    assert "&lt;b&gt;" in page.text
    for text in (output, page.text):
        assert "The app gives up." in text
        assert "s3cr3t" not in text
    nothing_is_left(desk)


def test_one_that_never_listens_says_so_and_is_given_up(desk, no_wait):
    desk.register(preview="echo Listening elsewhere; sleep 1000")
    id = desk.phone.finish()
    browser = enter(desk.phone.call("preview", id=id)["url"])
    until(lambda: "elsewhere" in desk.phone.preview_becomes(id, "starting")["output"], "its output")
    page = browser.get("/")
    assert notice_of(page) == "starting"
    assert "Listening elsewhere" in page.text

    desk.pass_time(minutes=10)

    assert "$PORT" in desk.phone.preview_becomes(id, "failed")["reason"]
    assert notice_of(browser.get("/")) == "failed"
    nothing_is_left(desk)


def test_the_app_gets_a_remembered_host_but_no_private_address_by_it(desk):
    asks = "curl -sm5 --noproxy '' http://localhost:1/ > answer.txt"
    desk.register(preview=f"{asks}; {APP_COMMAND}", remembered_hosts=("localhost",))
    browser = enter(desk.phone.url_of_running(desk.phone.finish()))
    assert "private" in browser.get("/answer.txt").text


def test_services_start_first(desk):
    service = f"echo ready > /tmp/service; PORT=5000 {APP_COMMAND}"
    fetch = "import urllib.request as r; r.urlopen('http://127.0.0.1:5000')"
    id = desk.phone.finish()
    desk.register(services=(service,), preview=f'{PYTHON} -IS -c "{fetch}" && {APP_COMMAND}')
    browser = enter(desk.phone.url_of_running(id))
    assert browser.get("/read", params={"/tmp/service": ""}).text == "ready\n"


def test_a_workspace_that_was_removed_is_made_again_with_no_slot(desk):
    desk.register(setup="echo installed > ~/cache")
    id = desk.phone.finish("run: echo saved > note.txt")
    desk.clock.advance(days=6)
    desk.node.configure(keep_days=0)
    desk.node.tidy()
    assert not desk.node.workspace(id).exists()
    desk.node.configure(max_clones=1)
    desk.node.wait_for_file(desk.phone.start(HOLD), "holding")

    browser = enter(desk.phone.url_of_running(id))

    assert browser.get("/read", params={"~/cache": ""}).text == "installed\n"
    assert desk.phone.clone(id)["state"] == "done"
    trio.run(tidy, desk.node.context)
    assert browser.get("/note.txt").text == "saved\n"
    assert desk.node.workspace(id).exists()


def test_dependencies_that_were_given_up_come_back_and_then_stay(desk):
    desk.register(setup="mkdir node_modules; echo installed > node_modules/a.js")
    id = desk.phone.finish()
    installed = desk.node.workspace(id) / "node_modules"
    desk.clock.advance(days=2)
    desk.node.tidy()
    assert not installed.exists()

    browser = enter(desk.phone.url_of_running(id))

    assert browser.get("/node_modules/a.js").text == "installed\n"
    desk.node.tidy()
    assert installed.exists()


def test_in_ask_it_waits_for_a_permission(desk):
    desk.register(mode=Mode.ASK, preview=f"setsid sleep 1000 & {APP_COMMAND}")
    id = desk.phone.finish()
    asked = desk.phone.call("preview", id=id)
    assert [each["kind"] for each in asked["clone"]["questions"]] == ["permission"]
    assert notice_of(enter(asked["url"]).get("/")) == "waiting"
    answer(desk, asked["clone"], "no")
    desk.phone.preview_becomes(id, "ended")
    nothing_is_left(desk)

    asked = desk.phone.call("preview", id=id)
    answer(desk, asked["clone"], "Always")
    desk.phone.preview_becomes(id, "running")
    assert enter(asked["url"]).get("/note.txt").text == "first"
    desk.phone.call("stop", id=id)
    nothing_is_left(desk)

    assert desk.phone.call("preview", id=id)["clone"]["questions"] == []
    desk.register(mode=Mode.ASK, preview=f"{APP_COMMAND} changed")
    assert desk.phone.call("preview", id=id)["clone"]["preview"]["state"] == "waiting"


def test_a_node_has_at_most_three_and_remember_covers_other_clones(desk, no_wait):
    desk.register(mode=Mode.ASK, preview="sleep 1000")
    started = [desk.phone.call("start", task=f"say: {n}")["clone"]["id"] for n in range(4)]
    *three, fourth = map(desk.phone.until_done, started)
    asked = [desk.phone.call("preview", id=id)["clone"] for id in three]
    assert desk.phone.attempt("preview", id=fourth)["error"]["code"] == "limit"

    answer(desk, asked[0], "remember")
    desk.phone.call("stop", id=three[0])
    assert desk.phone.call("preview", id=fourth)["clone"]["preview"]["state"] == "starting"


def test_it_needs_a_command_and_a_hub(desk):
    desk.register(preview=None)
    id = desk.phone.finish()
    assert "preview" not in desk.phone.call("get", id=id)["clone"]["actions"]
    assert desk.phone.attempt("preview", id=id)["error"]["code"] == "invalid"

    desk.register()
    desk.hub.stop()
    assert desk.owner.json("clone", "preview", id, exits=1)["error"]["code"] == "offline"


@pytest.mark.parametrize("mode", [Mode.SANDBOXED, Mode.UNRESTRICTED])
def test_none_is_left_after_a_kill_of_the_hub(desk, mode):
    desk.register(mode=mode, preview=f"setsid sleep 1000 & {APP_COMMAND}")
    id = desk.phone.finish()
    desk.hub.stop()
    hub = desk.owner.serve()
    url = desk.owner.run("clone", "preview", id).stdout.split()[-1]
    browser = enter(url)
    until(lambda: browser.get("/note.txt").text == "first", "the app")

    hub.process.kill()

    nothing_is_left(desk)
    assert desk.node.clone(id)["preview"]["state"] == "ended"
