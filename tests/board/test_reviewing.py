"""Reading a clone's work on the board, and keeping one's place in it."""

import pytest
from playwright.sync_api import expect

from shadowclone_hub.model.calls import Publish, Send
from shadowclone_hub.model.changes import ChangedFile, ChangeLists
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Changes, Details
from tests.board import staged
from tests.board.app import AppBoard
from tests.board.driver import phone_page
from tests.board.staged import StagedMachine
from tests.support.browser import launch
from tests.support.waiting import until

pytestmark = pytest.mark.programs


def stage_25_files(machine):
    paths = [f"file{number}" for number in range(24)]
    files = [ChangedFile(path=path, status="added", added=30, removed=0) for path in paths]
    lock = ChangedFile(path="uv.lock", status="modified", added=9, removed=9, generated=True)
    machine.lists = ChangeLists(files=(lock, *files))
    machine.patches = {path: "@@ -0,0 +1,30 @@\n" + f"+{path}\n" * 30 for path in paths}
    machine.stage("abcd1234", "A fix", state="done", changes=Changes(25, 729, 9))


def refusing(machine, kind):
    async def call(call, by):
        if isinstance(call, kind):
            raise Refusal(Code.FAILED, "The disk is full.")
        return await StagedMachine.call(machine, call, by)

    machine.call = call


def read_on(board, path):
    """Go on to the file after this one, once all are read."""
    board.tab("Changes")
    expect(board.main.locator(".lines")).to_have_count(24)
    board.file(path).get_by_role("button", name="Next file").tap()


def test_files_fold_and_the_place_outlasts_back_a_send_and_a_refusal(board, machine, staged_hub):
    stage_25_files(machine)
    board.sign_in(staged_hub)
    board.show("abcd1234")
    read_on(board, "file8")
    assert "uv.lock" not in [call.get("path") for call in board.calls()]
    ninth = board.file("file9")
    top = board.top_of(ninth)
    assert 0 < top < 120
    ninth.get_by_role("button", name="Show the whole file").tap()
    board.shows("42 passed")
    board.tap("Back")
    until(lambda: board.top_of(ninth) == top, "the same place")
    board.type("Message", "Go on.")
    board.tap("Send")
    board.shows("Message sent.")
    assert board.top_of(ninth) == top

    machine.stage("abcd1234", "A fix", state="done")
    refusing(machine, Publish)
    board.tab("Overview")
    board.tap("Publish")
    board.tap("Publish it")
    board.tab("Changes")
    expect(board.main.get_by_role("alert")).to_contain_text("The disk is full.")
    expect(board.main.get_by_role("alert")).to_be_in_viewport()


@pytest.mark.parametrize("cache", [True, False], ids=["cached", "uncached"])
def test_the_browsers_back_keeps_the_place_and_what_is_typed(
    browser, machine, staged_hub, tmp_path, cache
):
    stage_25_files(machine)
    with launch(browser.browser_type, tmp_path, keeps_pages=cache) as own, phone_page(own) as page:
        board = AppBoard(page)
        board.sign_in(staged_hub)
        board.open("A fix")
        read_on(board, "file8")
        board.type("Message", "Half a thought")
        top = board.top_of(board.file("file9"))
        page.goto(f"{staged_hub.url}/.well-known/oauth-authorization-server")
        page.evaluate("void setTimeout(() => history.back())")
        expect(board.main.locator(".lines")).to_have_count(24)
        until(lambda: board.top_of(board.file("file9")) == top, "the same place")
        expect(board.main.get_by_label("Message", exact=True)).to_have_value("Half a thought")
        page.evaluate("void setTimeout(() => history.back())")
        board.shows("Machines")
        page.evaluate("void setTimeout(() => history.forward())")
        until(lambda: board.top_of(board.file("file9")) == top, "the same place")


def test_a_models_since_goes_with_the_card(chat, machine):
    machine.stage("abcd1234", "A fix", state="done")
    chat.model_calls("get", id="abcd1234", view="diff", since="1")
    chat.tap("Open")
    chat.shows("toCents")
    assert {call["since"] for call in chat.calls() if call.get("view") in ("changes", "diff")} == {
        "1"
    }


def test_a_pull_request_is_opened_by_the_host(chat, machine):
    url = "https://github.example/acme/shop/pull/7"
    machine.stage("abcd1234", "A fix", state="done", pull_request=url)
    chat.show("abcd1234")
    chat.open("Pull request")
    assert until(chat.links) == [url]


def test_a_comment_on_a_removed_line_names_no_present_one(chat, machine):
    machine.stage("abcd1234", "A fix", state="done")
    chat.show("abcd1234")
    chat.tab("Changes")
    chat.main.locator("del.text", has_text="let sum").tap()
    chat.type("Your comment", "Why?")
    chat.tap("Add comment")
    chat.tap("Send")
    chat.shows("Message sent.")
    [comment] = machine.effects[0].comments
    assert comment.line is None
    assert comment.text == "About the removed line 9: Why?"


def test_a_photo_whose_send_failed_shows_and_can_be_removed(board, machine, staged_hub):
    machine.stage("abcd1234", "A fix", 0, Details(attached=["earlier.jpg"]), state="done")
    refusing(machine, Send)
    board.sign_in(staged_hub)
    board.show("abcd1234")
    expect(board.main.locator(".thumbnail")).to_have_text("earlier.jpgRemove the photo")
    board.pick("dot.png", staged.png(10, 10))
    expect(board.button("Remove the photo")).to_have_count(2)
    board.tap("Send")
    board.shows("The disk is full.")
    board.button("Remove the photo").last.tap()
    expect(board.button("Remove the photo")).to_have_count(1)
    until(lambda: len(machine.effects) > 1, "the removal to reach the machine")
    attached, removed = machine.effects
    assert removed.name == attached.name
    assert removed.size == 0


def test_a_slow_send_swallows_no_later_words_or_photo(chat, machine):
    machine.stage("abcd1234", "A task")
    chat.show("abcd1234")
    chat.type("Message", "Go on.")
    with chat.holding():
        chat.tap("Send")
        chat.type("Message", "Go on.And then")
        chat.pick("dot.png", staged.png(10, 10))
        chat.main.locator(".thumbnail").wait_for()
    chat.shows("Message sent.")
    expect(chat.main.locator("textarea")).to_have_value("And then")
    expect(chat.main.locator(".thumbnail")).to_have_count(1)


def test_a_race_names_its_models_and_has_no_winner_if_all_failed(chat, machine):
    for model in ("opus", "haiku"):
        entry = {"group": "g8r2race", "model": model, "checked": "failed"}
        machine.stage(f"{model:0<8}", "Speed it up", state="failed", **entry)
    chat.show()
    chat.open("No winner")
    expect(chat.main.locator("article h2")).to_have_text(["claude (haiku)", "claude (opus)"])
    expect(chat.main.locator(".winner, .rank")).to_have_count(0)


def test_several_agents_start_a_race(chat, machine):
    machine.set_status(agents=["claude", "codex"])
    chat.show()
    chat.tap("New task")
    chat.type("Task", "Speed it up")
    for name in ("Plan first", "claude", "codex", "Start the race"):
        chat.tap(name)
    chat.shows("Started.")
    assert machine.effects[0].agents == ("claude", "codex")
    assert machine.effects[0].kind == "plan"


def test_changes_keeps_up_while_the_agent_works(chat, machine):
    machine.stage("abcd1234", "A fix")
    chat.show("abcd1234")
    chat.tab("Changes")
    chat.shows("toCents")
    machine.patches = {
        path: patch.replace("toCents", "toPence") for path, patch in staged.PATCHES.items()
    }
    chat.shows("toPence")


def test_old_and_archived_clones_are_found(chat, machine):
    for number in range(25):
        machine.stage(f"clone{number:03}", f"Task {number}.", number, state="done")
    machine.stage("archived", "Task of last year", 99, state="done", archived=True)
    chat.show()
    chat.tap("Show older")
    chat.shows("Task 24.")
    chat.tap("Archived")
    expect(chat.main.locator("section button.row .title")).to_have_text(["Task of last year"])
    chat.tap("Archived")
    chat.type("Search", "24")
    expect(chat.main.locator("section button.row .title")).to_have_text(["Task 24."])
    chat.type("Search", "YEAR")
    expect(chat.main.locator("section button.row .title")).to_have_text(["Task of last year"])


def test_markdown_is_formatted_with_no_html_no_picture_and_no_hidden_address(chat, machine):
    report = (
        "# Result\n\n**Bold** <b>tag</b> [docs](https://elsewhere.example/a 'why')\n\n"
        "![chart](https://elsewhere.example/b.png) &#x202e;\n\n[unseen]: https://elsewhere.example/c"
    )
    machine.stage("abcd1234", "A fix", 0, Details(report=report), state="done")
    chat.show("abcd1234")
    shown = chat.main.locator(".markdown")
    expect(shown.locator("h3, strong")).to_have_text(["Result", "Bold"])
    expect(shown.locator("a, img, b")).to_have_count(0)
    for words in ("<b>tag</b>", "example/a why", "example/b.png", "example/c", "&#x202e;"):
        assert words in shown.inner_text()


@pytest.mark.parametrize(("row", "tables"), [("| 1 | a \\| b |", 1), ("| 1 | 2 | a | b |", 0)])
def test_no_cell_of_a_table_is_dropped(chat, machine, row, tables):
    report = f"| One | Two |\n| - | - |\n{row}"
    machine.stage("abcd1234", "A fix", 0, Details(report=report), state="done")
    chat.show("abcd1234")
    chat.shows("a | b")
    expect(chat.main.locator("table")).to_have_count(tables)
