"""What the board shows and when it calls, in Chromium, on a real hub with made-up clones."""

import itertools

import attrs
import pytest
from playwright.sync_api import expect

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.model.changes import ChangedFile, ChangeLists, IgnoredPath, ListedCommit
from shadowclone_hub.model.quoting import quote_data
from shadowclone_hub.model.results import (
    Base,
    Changes,
    Check,
    Detail,
    Details,
    Message,
    Quota,
    Step,
)
from tests.board import staged
from tests.board.chat import VERSIONS
from tests.board.staged import StagedMachine, asking
from tests.support.hub import ServedHub
from tests.support.waiting import until

pytestmark = pytest.mark.programs

FAULTS_OF_LAYOUT = """main => [...main.querySelectorAll("*")].flatMap(element => {
  const box = element.getBoundingClientRect();
  const isTarget = element.matches("button, label, textarea");
  return [
    box.right > innerWidth + 0.5 && "overflows",
    isTarget && Math.min(box.width, box.height) < 43.5 && "is a small target",
  ].filter(Boolean).map(fault => `${element.outerHTML.slice(0, 80)} ${fault}`);
})"""
# All of the page but its words.
SKELETON = """main => [...main.ownerDocument.querySelectorAll("*")].map(
  element => [element.tagName, element.getAttribute("class"), ...element.getAttributeNames()].join()
)"""
MARKUP = "</pre></script><img src=x onerror=alert(1)><a href='javascript:1'>`b`&amp;\"'"


@pytest.fixture
def machine(request):
    return getattr(request, "param", StagedMachine)()


@pytest.fixture
def hub(tmp_path, machine):
    with ServedHub(tmp_path / "hub", machine=machine, clock=utc_now) as served:
        yield served


@pytest.fixture
def chat(open_chat, hub):
    with open_chat(hub.url, hub.sign_in().access_token, width=320) as opened:
        yield opened


@pytest.mark.parametrize("machine", [staged.a_busy_day], indirect=True)
def test_each_screen_fits_a_small_phone_at_both_text_sizes(chat, hub, machine):
    staged.add_the_harder_cases(machine)
    machine.stage("longname", "W" * 120, repository="a/" + "b" * 98, state="failed")
    hub.join("a-laptop-with-a-very-long-name-1")
    screens = {}

    def look(name, board):
        for percent in (200, 100):
            staged.set_text_size(board, percent)
            assert board.main.evaluate(FAULTS_OF_LAYOUT) == [], (name, percent)
        screens[name] = board.main.inner_text()
        assert board.main.evaluate("main => main.closest('html').dataset.theme") == "dark"

    staged.tour(chat, look, theme="dark")

    order = ["Needs you", "Working", "Update the snapshots", "Ended", "Machines", "38%", "Wake it"]
    places = [screens["board"].index(words) for words in order]
    assert places == sorted(places)
    assert "Resumes in 2 h" in screens["board"]
    assert screens["race"].index("codex") < screens["race"].index("opencode")
    assert "Check failed" in screens["race"]
    assert "2 commits behind" in screens["done"]


def test_markup_in_every_field_changes_nothing_but_text(chat, hub, machine):
    def skeletons(words):
        details = Details(
            **dict.fromkeys(("task", "report", "activity", "workspace", "from_"), words),
            messages=(Message(text=words, by=words, delivered=True),),
            base=Base(ref=words, commit=words),
            check=Check(passed=False, commit=words, output=words),
            progress=[Step(words, False)],
        )
        names = ("repository", "agent", "reason", "branch", "pull_request", "group")
        fields = dict.fromkeys(names, words)
        for id, kind in (
            ("asking01", "permission"),
            ("asking02", "question"),
            ("asking03", "plan"),
        ):
            question = asking(kind, words, f"q0000{id[-2:]}", [words])
            machine.stage(id, words, int(id[-1]), details, **fields, **question)
        machine.stage("failing1", words, 5, details, state="failed", **fields)
        machine.set_status(repositories=[words], quota=[Quota(words, 5)])
        machine.pages = {"log": words, "file": f"Folder .:\n  {words}\n"}
        machine.lists = ChangeLists(
            notes=[words],
            commits=[ListedCommit(commit=words, subject=words)],
            files=[ChangedFile(path=words, old_path=words, status="renamed", added=1, removed=1)],
            ignored=[IgnoredPath(path=words)],
        )
        machine.pages["diff"] = f"diff --git a/{words} b/{words}\n@@ {words}\n+{words}\n"

        def seen():
            expect(board.main.locator(".loading")).to_have_count(0)
            board.shows(words)
            return board.main.evaluate(SKELETON)

        chat.clear()
        board = chat.show(context={"displayMode": "fullscreen"})
        yield seen()
        board.open("Failed")
        board.shows("Check failed")
        yield seen()
        for tab in ("Changes", "Diff", "Files", "Log"):
            board.tab(tab)
            expect(board.main.locator(".view")).to_contain_text(words)
            yield seen()
        board.tap("Compare")
        expect(board.main.locator(".clamp")).to_have_count(4)
        yield seen()

    assert list(skeletons(MARKUP[:39])) == list(skeletons("plain"))
    assert list(skeletons(MARKUP[39:])) == list(skeletons("plain"))
    assert chat.writes() == []
    assert chat.seen("links") == []


@pytest.mark.parametrize(
    ("start", "operation"),
    # What `list` leaves of the second is as short as a question that is shown whole.
    [("echo harmless; " * 400, "get"), ("echo " + "字" * 260, "list")],
    ids=["long", "wide"],
)
def test_allow_is_only_beside_the_whole_command(chat, machine, start, operation):
    command = f"{start}; rm -rf the-end"
    machine.stage("abcd1234", "A long command", **asking("permission", command))
    for board in (chat.show(), chat.show(operation, id="abcd1234")):
        board.button("Read it all").wait_for()
        expect(board.button("Allow")).to_have_count(0)
    board.tap("Read it all")
    board.button("Allow").wait_for()
    shown = board.main.locator(".command")
    assert shown.text_content() == command
    assert shown.evaluate("box => box.scrollHeight <= box.clientHeight && !box.closest('.glimpse')")


def test_a_tap_does_not_land_on_a_question_that_has_just_taken_anothers_place(chat, machine):
    machine.stage("abcd1234", "A task", **asking("permission", "ls"))
    board = chat.show()
    expect(board.button("Allow")).to_be_enabled()
    board.main.evaluate("""main => new MutationObserver(() => {
      if (main.textContent.includes("rm -rf") && !window.tapped) {
        window.tapped = true;
        main.querySelector(".primary").click();
      }
    }).observe(main, {childList: true, subtree: true, characterData: true})""")
    machine.stage("abcd1234", "A task", **asking("permission", "rm -rf", "q000002"))

    def shows_the_new_one():
        board.tap("Refresh")
        return "rm -rf" in board.main.text_content()

    until(shows_the_new_one)
    board.tap("Deny")
    board.shows("Denied.")
    assert board.main.evaluate("() => window.tapped")
    assert [(call["question"], call["text"]) for call in chat.writes()] == [("q000002", "deny")]


def test_a_lost_answer_swallows_no_later_stop_and_a_slow_one_no_later_words(chat, machine):
    machine.stage("abcd1234", "A task", 5)
    board = chat.show("get", id="abcd1234")
    board.tap("Open")
    chat.page.evaluate("chat.loseAnswers = true")
    board.tap("Stop")
    board.tap("Stop it")
    board.shows("Tap again")

    chat.page.evaluate("""() => {
      chat.loseAnswers = false;
      chat.holdAnswers = new Promise(resolve => { chat.release = resolve; });
    }""")
    board.type("Give it more to do", "Go on.")
    board.tap("Send")
    board.main.locator("textarea").fill("Go on.And then")
    board.pick("dot.png", staged.png(10, 10))
    board.main.locator(".thumbnail").wait_for()
    chat.page.evaluate("chat.release()")
    board.shows("Message sent.")
    expect(board.main.locator("textarea")).to_have_value("And then")
    expect(board.main.locator(".thumbnail")).to_have_count(1)

    board.tap("Stop")
    board.tap("Stop it")
    chat.wait_until_model_is_told("stopped it")
    assert [call.operation for call in machine.effects] == ["stop", "send", "stop"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_question_takes_an_option_or_words_and_a_pull_request_opens(
    open_chat, hub, machine, version
):
    url = "https://github.example/acme/shop/pull/7"
    machine.stage("abcd1234", "Pick", **asking("question", "Which?", options=["Euro", "Dollar"]))
    machine.stage("efgh5678", "Tell", 5, **asking("question", "Why?", "q000002"), pull_request=url)
    with open_chat(hub.url, hub.sign_in().access_token, version) as chat:
        board = chat.show()
        board.tap("Dollar")
        board.type("Your answer", "Because.")
        board.tap("Answer")
        chat.wait_until_model_is_told("Clone efgh5678: answered the question q000002.")
        assert "Clone abcd1234: answered" in chat.seen("contexts")[-1]
        board.open("Tell")
        board.tap("Pull request")
        assert until(lambda: chat.seen("links")) == [url]
    assert [(call.id, call.text) for call in machine.effects] == [
        ("abcd1234", "Dollar"),
        ("efgh5678", "Because."),
    ]


def test_it_polls_one_call_at_a_time_and_keeps_what_is_being_typed(chat, machine):
    machine.stage("abcd1234", "Busy")
    machine.stage("efgh5678", "Curious", **asking("question", "Which?"))
    board = chat.show()
    board.type("Your answer", "The sec")
    until(lambda: any(call.get("wait") for call in chat.seen("calls")), "a poll that waits")
    machine.stage("abcd1234", "Busy", 5, state="done")

    board.shows("Done")
    expect(board.main.get_by_label("Your answer")).to_be_focused()
    expect(board.main.get_by_label("Your answer")).to_have_value("The sec")
    calls = chat.seen("calls")
    assert all(one["ended"] <= then["began"] for one, then in itertools.pairwise(calls))


def test_a_board_that_is_older_hidden_untouched_or_closed_stops_calling(chat, machine):
    machine.stage("abcd1234", "A task", state="done")
    chat.page.clock.install()

    def polls_in_a_minute():
        """By each board. The wait lets what was set off arrive."""
        chat.page.wait_for_timeout(500)
        before = len(chat.seen("calls"))
        for _ in range(3):
            chat.page.clock.run_for(20_000)
            chat.page.wait_for_timeout(200)
        return {call["board"] for call in chat.seen("calls")[before:]}

    def only_polls(*boards):
        until(lambda: polls_in_a_minute() == {*boards}, f"polls by {boards} alone")

    older = chat.show(shared_origin=True)
    older.shows("A task")
    newer = chat.show(shared_origin=True)
    newer.shows("A task")
    older.shows("Paused")
    only_polls(1)

    older.tap("Refresh")
    newer.shows("Paused")
    only_polls(0)

    older.tap("Refresh")
    older.outer.evaluate("frame => frame.style.marginTop = '5000px'")
    only_polls()
    assert "Paused" not in older.main.text_content()
    older.outer.evaluate("frame => frame.style.marginTop = ''")
    chat.page.clock.run_for(6 * 60_000)
    older.shows("Paused")

    older.tap("Refresh")
    chat.page.evaluate("chat.bridges[0].teardownResource({})")
    only_polls()
    assert "Paused" not in older.main.text_content()


def test_an_empty_hub_a_filter_and_a_silent_hub_each_say_what_to_do(chat, hub, machine):
    board = chat.show(operation=None)
    board.shows("Start a clone on project")
    machine.set_status(repositories=[])
    until(lambda: board.tap("Refresh") or "repo add PATH" in board.main.text_content())

    for number in range(25):
        machine.stage(f"clone{number:03}", f"Task {number}.", number, state="done")
    chat.clear()
    board = chat.show(state="failed")
    board.shows("No clone matches")
    board.tap("Only: failed")
    board.tap("Show 16 more")
    expect(board.outer).to_have_attribute("data-mode", "fullscreen")
    board.tap("Show older")
    board.shows("Task 24.")

    hub.stop()
    board.tap("Refresh")
    board.shows("shadowclone-hub doctor")
    board.shows("Task 24.")


def test_a_long_diff_goes_on_ten_photos_fit_and_a_nodes_remark_is_shown(chat, machine):
    async def with_more(call, by):
        result = await StagedMachine.call(machine, call, by)
        if getattr(call, "view", None) != "diff":
            return attrs.evolve(result, warning=quote_data("It has no disk left."))
        text, cursor = ("+second\n", None) if call.cursor else ("@@\n+first\n", "next")
        return attrs.evolve(result, text=text, cursor=cursor)

    machine.stage("abcd1234", "A task", state="done")
    machine.call = with_more
    board = chat.show()
    board.open("A task")
    board.tab("Diff")
    board.tap("Show more")
    expect(board.main.locator("ins.line")).to_have_text(["+first", "+second"])

    for count in range(1, 12):
        board.pick("dot.png", staged.png(10, 10))
        expect(board.button("Remove the photo")).to_have_count(min(count, 10))
    board.shows("10 photos at most")
    board.button("Remove the photo").first.tap()
    board.tap("Send")
    expect(board.main.get_by_role("status")).to_have_text("Message sent. It has no disk left.")
    assert [call.operation for call in machine.effects] == ["attach"] * 9 + ["send"]


def test_a_clone_on_an_offline_node_offers_no_action(chat, machine):
    async def last_heard(call, by):
        detail = await StagedMachine.call(machine, call, by)
        return attrs.evolve(detail, clone=attrs.evolve(detail.clone, stale=True))

    machine.stage("abcd1234", "A task", **asking("permission", "ls"))
    machine.call = last_heard
    board = chat.show("get", id="abcd1234")
    board.tap("Open")
    board.shows("About")
    board.shows("desk is offline")
    expect(board.main.locator(".action")).to_have_count(0)


@pytest.mark.parametrize("actions", [["send", "archive"], ["stop", "publish"]], ids=str)
def test_a_clone_has_a_button_for_each_of_its_actions_and_no_other(chat, machine, actions):
    machine.stage("abcd1234", "A fix", state="done", changes=Changes(1, 1, 0), actions=actions)
    board = chat.show("get", id="abcd1234")
    board.tap("Open")
    board.shows("About")
    for operation in ("send", "stop", "publish", "archive"):
        expect(board.button(operation.title())).to_have_count(actions.count(operation))


def test_show_more_adds_the_next_page_of_changes(chat, machine, monkeypatch):
    async def call(call, by):
        file = ChangedFile(path=call.cursor or "first", status="added", added=1, removed=0)
        page = {"text": "Words", "lists": ChangeLists(files=(file,))}
        return Detail(clone=clone, cursor=None if call.cursor else "second", **page)

    clone = machine.stage("abcd1234", "A fix", state="done")
    monkeypatch.setattr(machine, "call", call)
    board = chat.show("get", id="abcd1234")
    board.tap("Open")
    board.tab("Changes")
    board.tap("Show more")
    expect(board.main.locator(".view .path")).to_have_text(["first", "second"])
