"""What holds on every screen, and when a board in a chat calls."""

import copy
import itertools

import pytest
from playwright.sync_api import expect

from shadowclone_hub.model.changes import (
    ChangedFile,
    ChangeLists,
    FolderEntry,
    IgnoredPath,
    ListedCommit,
)
from shadowclone_hub.model.ci import Ci
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.results import (
    Base,
    Check,
    CloneWarning,
    Details,
    Message,
    Quota,
    Step,
    TurnSummary,
)
from shadowclone_hub.model.runs import LastRun
from tests.board import staged, tour
from tests.board.chat import VERSIONS, ChatBoard
from tests.board.staged import asking
from tests.support.waiting import until

pytestmark = pytest.mark.programs

FAULTS_OF_LAYOUT = """main => [...main.querySelectorAll("*")].flatMap(element => {
  const box = element.getBoundingClientRect();
  const mayScroll = element.parentElement.closest(".scrolls, nav, .composer > .chips");
  const isTarget = element.matches("button:not(.number), label, textarea, select");
  const size = parseFloat(getComputedStyle(element).fontSize);
  const wraps = element.matches(".title, .prose, .text, .path") && box.height > 3 * size;
  return [
    box.right > innerWidth + 0.5 && !mayScroll && "overflows",
    isTarget && box.width && Math.min(box.width, box.height) < 43.5 && "is a small target",
    wraps && box.width < 5 * size && "has a few letters to a line",
  ].filter(Boolean).map(fault => `${element.outerHTML.slice(0, 80)} ${fault}`);
})"""
# All of the page but its words.
SKELETON = """main => [...main.querySelectorAll("*:not(code)")].map(
  element => [element.tagName, element.getAttribute("class"), ...element.getAttributeNames()].join()
)"""
MARKUP = "</pre></script><img src=x onerror=f()>"


def test_each_screen_fits_a_small_phone_at_both_text_sizes(chat, staged_hub, machine):
    staged.a_busy_day(machine)
    staged.add_the_harder_cases(machine)
    staged.add_a_night(machine)
    machine.stage("longname", "W" * 120, repository="a/" + "b" * 98, state="failed")
    staged_hub.join("a-laptop-with-a-very-long-name-1")
    chat.page.set_viewport_size({"width": 320, "height": 640})
    screens = {}

    def look(name):
        for percent in (200, 100):
            tour.set_text_size(chat, percent)
            assert chat.main.evaluate(FAULTS_OF_LAYOUT) == [], (name, percent)
        screens[name] = chat.main.inner_text()

    tour.tour(chat, look)
    tour.tour_of_cards(chat, look)

    order = ["Needs you", "Working", "Update the snapshots", "Ended", "Machines", "38%", "Wake it"]
    places = [screens["board"].index(words) for words in order]
    assert places == sorted(places)
    assert "Resumes in 2 h" in screens["board"]
    assert screens["race"].index("codex") < screens["race"].index("opencode")
    assert "2 commits behind" in screens["done"]
    assert "test (22)" in screens["failed"]


def test_markup_in_every_field_changes_nothing_but_text(chat, machine):
    def skeletons(words):
        details = Details(
            **dict.fromkeys(("task", "report", "activity", "from_", "state_reason"), words),
            messages=(Message(text=words, by=words, delivered=True),),
            base=Base(ref=words, commit=words),
            check=Check(passed=False, commit=words, output=words),
            progress=[Step(words, False)],
            ci=Ci(state="failed", failing=[words]),
            run=LastRun(command=words, exit=1, output=words),
            findings=(Finding(path=words, severity="low", text=words),),
            attached=[words],
        )
        names = ("repository", "agent", "model", "reason", "branch", "pull_request", "outcome")
        fields = dict.fromkeys(names, words) | {"warnings": [CloneWarning("other", words)]}
        for number, kind in enumerate(("permission", "question", "plan")):
            question = asking(kind, words, options=[words])
            machine.stage(f"asking0{number}", words, number, details, **fields, **question)
        machine.stage("failing1", words, 5, details, state="failed", checked="failed", **fields)
        machine.set_status(repositories=[words], quota=[Quota(words, 5)])
        machine.text = words
        machine.entries = (FolderEntry(name=words, kind="file"),)
        machine.turns = (TurnSummary(number=1, agent=words, report=words),)
        machine.patches = {words: f"@@ -1 +1 @@ {words}\n+{words}\n"}
        machine.lists = ChangeLists(
            notes=[words],
            commits=[ListedCommit(commit=words, subject=words)],
            files=[ChangedFile(path=words, old_path=words, status="renamed", added=1, removed=1)],
            ignored=[IgnoredPath(path=words)],
        )

        def seen(part):
            expect(chat.main.locator(part)).to_contain_text(words)
            expect(chat.main.locator(".loading")).to_have_count(0)
            return chat.main.evaluate(SKELETON)

        chat.show()
        yield seen(".page")
        chat.open("Failed")
        yield seen(".standing")
        for tab in ("Changes", "Turns", "Files", "Log"):
            chat.tab(tab)
            yield seen(".view")

    assert list(skeletons(MARKUP)) == list(skeletons("plain"))
    assert chat.writes() == []


@pytest.mark.parametrize("version", VERSIONS)
def test_it_polls_one_call_at_a_time(page, staged_hub, machine, version):
    machine.stage("abcd1234", "Busy")
    chat = ChatBoard(page)
    chat.sign_in(staged_hub, version)
    chat.model_calls(context={"theme": "dark"})
    until(lambda: any(call.get("wait") for call in chat.calls()), "a poll that waits")
    machine.stage("abcd1234", "Busy", 5, state="done")
    chat.shows("Done")
    calls = chat.calls()
    assert all(one["ended"] <= then["began"] for one, then in itertools.pairwise(calls[1:]))
    assert chat.main.evaluate("main => main.closest('html').dataset.theme") == "dark"


def test_a_board_that_is_older_hidden_untouched_or_closed_stops_calling(chat, machine):
    machine.stage("abcd1234", "A task", state="done")
    chat.page.clock.install()

    def only_polls(*boards):
        def polls_in_a_while():
            """By each board. The waits let what was set off arrive."""
            chat.page.wait_for_timeout(200)
            before = len(chat.seen("callers"))
            for _ in range(2):
                chat.page.clock.run_for(20_000)
                chat.page.wait_for_timeout(200)
            return set(chat.seen("callers")[before:])

        until(lambda: polls_in_a_while() == {*boards}, f"polls by {boards} alone")

    chat.model_calls(shared_origin=True)
    older = copy.copy(chat)
    older.shows("A task")
    chat.model_calls(shared_origin=True)
    chat.shows("A task")
    older.shows("Paused")
    only_polls(1)

    older.tap("Refresh")
    chat.shows("Paused")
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


def test_an_empty_hub_a_filter_and_a_silent_hub_each_say_what_to_do(chat, staged_hub, machine):
    machine.set_status(repositories=[])
    chat.model_calls(operation=None)
    chat.refresh_until("repo add PATH")

    machine.stage("abcd1234", "A task", state="done")
    chat.clear()
    chat.model_calls(state="failed")
    chat.shows("No clone matches")
    chat.tap("Only: failed")
    chat.open("Show all")
    expect(chat.outer).to_have_attribute("data-mode", "fullscreen")
    chat.shows("A task")

    staged_hub.stop()
    chat.tap("Refresh")
    chat.shows("shadowclone-hub doctor")
    chat.shows("A task")


def test_a_chat_with_no_full_screen_has_the_sheets_too(chat, machine):
    machine.stage("abcd1234", "A task")
    chat.model_calls("get", id="abcd1234", context={"availableDisplayModes": ["inline"]})
    for name in ("Open", "Stop", "Stop it"):
        chat.tap(name)
    chat.wait_until_model_is_told("Clone abcd1234: stopped it.")
