"""Answering on the board, when answers are lost, questions change and machines sleep."""

import threading

import attrs
import pytest
import trio
from playwright.sync_api import expect

from shadowclone_hub.fleet.roster import Roster
from shadowclone_hub.model.calls import Answer, Get
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import Changes
from tests.board.staged import StagedMachine, asking

pytestmark = pytest.mark.programs

MERGEABLE = {"state": "done", "checked": "passed", "commit": "a" * 40, "changes": Changes(1, 1, 0)}


def question(board, words):
    return board.main.locator(".question", has_text=words)


def test_a_lost_answers_note_and_its_repeat_belong_to_that_question(chat, machine):
    machine.stage("abcd1234", "A task", **asking("permission", "ls"))
    chat.show("abcd1234")
    chat.lose_answers()
    chat.tap("Allow")
    chat.shows("may or may not")
    chat.lose_answers(False)
    machine.stage("abcd1234", "A task", **asking("permission", "rm -rf x", "q000002"))
    chat.refresh_until("rm -rf x")
    expect(question(chat, "rm -rf x").locator(".note")).to_have_count(0)
    question(chat, "No longer open").get_by_role("button", name="Try again").tap()
    expect(chat.main.locator(".outcome")).to_contain_text("Allowed: “ls” An earlier tap")
    assert [call.question for call in machine.effects] == ["q000001"]


def test_words_beside_an_option_go_as_its_note_and_a_double_tap_is_one_write(chat, machine):
    machine.stage("abcd1234", "Pick", **asking("question", "Go?", options=["Yes", "No"]))
    machine.stage("efgh5678", "Tell", 5, **asking("question", "Why?", "q000002"))
    chat.show()
    chat.type("A note, or your own answer", "Only on weekdays.")
    chat.button("Yes").dblclick()
    chat.shows("Answered: “Go?”")
    chat.type("Your answer", "Because.")
    chat.tap("Answer")
    chat.wait_until_model_is_told("Clone efgh5678: answered the question q000002.")
    assert "weekdays" not in "".join(chat.seen("contexts"))
    answers = [(call.text, call.note) for call in machine.effects]
    assert answers == [("Yes", "Only on weekdays."), ("Because.", None)]


@pytest.mark.parametrize(
    "start",
    # What `list` leaves of the second is as short as a question that is shown whole.
    ["echo harmless; " * 400, "echo " + "字" * 260],
    ids=["long", "wide"],
)
def test_allow_is_only_beside_the_whole_command(chat, machine, start):
    command = f"{start}; rm -rf the-end"
    machine.stage("abcd1234", "A long command", **asking("permission", command))
    chat.model_calls()
    chat.button("Read it all").wait_for()
    expect(chat.button("Allow")).to_have_count(0)
    chat.tap("Read it all")
    chat.button("Allow").wait_for()
    shown = chat.main.locator(".command")
    assert shown.text_content() == command
    assert shown.evaluate("box => box.scrollHeight <= box.clientHeight && !box.closest('.glimpse')")


def test_a_tap_does_not_land_on_a_question_that_has_just_taken_anothers_place(chat, machine):
    machine.stage("abcd1234", "A task", **asking("permission", "ls"))
    chat.show()
    expect(chat.button("Allow")).to_be_enabled()
    chat.main.evaluate("""main => new MutationObserver(() => {
      if (main.textContent.includes("rm -rf") && !window.tapped) {
        window.tapped = true;
        main.querySelector(".primary").click();
      }
    }).observe(main, {childList: true, subtree: true, characterData: true})""")
    machine.stage("abcd1234", "A task", **asking("permission", "rm -rf", "q000002"))
    chat.refresh_until("rm -rf")
    chat.tap("Deny")
    chat.shows("Denied")
    assert chat.main.evaluate("() => window.tapped")
    assert [(call["question"], call["text"]) for call in chat.writes()] == [("q000002", "deny")]


def test_send_takes_a_tap_at_the_very_moment_at_which_the_clone_ends(chat, machine):
    machine.stage("abcd1234", "A task")
    chat.show("abcd1234")
    chat.type("Message", "Go on.")
    chat.main.evaluate("""main => new MutationObserver((_, observer) => {
      if (main.textContent.includes("Done")) {
        observer.disconnect();
        main.querySelector("[aria-label=Send]").click();
      }
    }).observe(main, {childList: true, subtree: true, characterData: true})""")
    machine.stage("abcd1234", "A task", state="done")
    chat.shows("Message sent.")


def test_all_that_wait_are_counted_and_the_box_stays_while_another_asks(
    chat, machine, staged_hub, monkeypatch
):
    def last_heard(roster, node, id, known=Roster.clone):
        clone = known(roster, node, id)
        return clone and attrs.evolve(clone, stale=id == "asleep01")

    monkeypatch.setattr(Roster, "clone", last_heard)
    staged_hub.join("laptop")
    machine.stage("asleep01", "Asleep", **asking("permission", "ls"))
    machine.stage("curious1", "Curious", 5, **asking("question", "Which?"))
    for number in range(21):
        machine.stage(f"older{number:03}", "Older", 10, **asking("permission", "pwd"))
    machine.stage("working1", "Busy")
    chat.model_calls()
    count = chat.main.locator("h2", has_text="Needs you").locator(".count")
    expect(count).to_have_text("23")
    chat.shows("Offline: laptop")
    chat.type("Your answer", "The sec")
    machine.stage("newcomer", "New", **asking("question", "Why?"))
    chat.main.evaluate("() => refreshNow()")
    expect(count).to_have_text("24")
    expect(chat.main.get_by_label("Your answer")).to_be_focused()
    expect(chat.main.get_by_label("Your answer")).to_have_value("The sec")


def test_a_machine_that_sleeps_holds_up_only_its_own_clone(chat, machine):
    awake = threading.Event()

    async def call(call, by):
        while isinstance(call, Answer) and call.id == "asleep01" and not awake.is_set():
            await trio.sleep(0.05)
        return await StagedMachine.call(machine, call, by)

    machine.call = call
    machine.stage("asleep01", "Asleep", **asking("permission", "first"))
    machine.stage("awake001", "Awake", 5, **asking("permission", "second"))
    chat.show()
    question(chat, "first").get_by_role("button", name="Allow").tap()
    expect(question(chat, "first").get_by_role("button", name="Deny")).to_be_disabled()
    question(chat, "second").get_by_role("button", name="Allow").tap()
    chat.shows("Allowed: “second”")
    chat.shows("Waiting for desk")
    awake.set()
    chat.shows("Allowed: “first”")


def test_a_hub_that_hangs_or_is_locked_is_named_and_no_machine_looks_well(board, staged_hub):
    board.page.clock.install()
    board.sign_in(staged_hub)
    board.show()
    board.shows("2 slots free")
    with board.holding("holdReads"):
        board.tap("Refresh")
        board.page.clock.run_for(6000)
        board.shows("Still waiting for the hub")
        expect(board.main.locator(".machine")).to_contain_text("Unknown")
    board.shows("2 slots free")
    staged_hub.configure(locked=True)
    board.refresh_until("shadowclone-hub unlock")
    expect(board.main.locator(".machine")).to_contain_text("Unknown")


def test_a_clone_on_an_offline_node_offers_no_action(chat, machine):
    async def last_heard(call, by):
        assert isinstance(call, Get)
        detail = await StagedMachine.call(machine, call, by)
        return attrs.evolve(detail, clone=attrs.evolve(detail.clone, stale=True))

    machine.stage("abcd1234", "A task", **asking("permission", "ls"))
    machine.call = last_heard
    chat.show("abcd1234")
    chat.shows("About")
    chat.shows("desk is offline")
    expect(chat.main.locator(".action").or_(chat.button("More actions"))).to_have_count(0)


@pytest.mark.parametrize(
    ("actions", "offered"),
    [
        (["send", "archive"], ["Rename", "Archive", "Discard its work"]),
        (["stop", "run", "merge"], ["Merge", "Stop", "Run a command"]),
    ],
    ids=["few", "others"],
)
def test_a_clone_offers_each_of_its_actions_and_no_other(chat, machine, actions, offered):
    machine.stage("abcd1234", "A fix", state="done", actions=actions)
    chat.show("abcd1234")
    chat.tap("More actions")
    expect(chat.main.get_by_role("dialog").locator(".row")).to_have_text(offered)
    expect(chat.main.locator(".composer")).to_have_count(actions.count("send"))


def test_a_plan_that_cannot_be_read_has_no_approve_below_the_one_before(chat, machine):
    machine.text = "The first plan."
    machine.stage("abcd1234", "A task", **asking("plan", "One. " * 3000))
    chat.show("abcd1234")
    chat.button("Approve").wait_for()

    async def call(call, by):
        if call.view == "report":
            raise Refusal(Code.FAILED, "The disk is full.")
        return await StagedMachine.call(machine, call, by)

    machine.call = call
    machine.stage("abcd1234", "A task", **asking("plan", "Two. " * 3000, "q000002"))
    chat.refresh_until("The disk is full.")
    assert "The first plan." not in chat.main.text_content()
    expect(chat.button("Approve")).to_have_count(0)


def test_a_permission_that_is_cut_even_in_get_can_only_be_denied(chat, machine):
    machine.stage("abcd1234", "A task", **asking("permission", "echo harmless; " * 900))
    chat.show("abcd1234")
    expect(chat.main.locator(".question .action")).to_have_text(["Deny"])


def test_merge_takes_no_work_that_came_while_its_sheet_was_open(chat, machine):
    machine.stage("abcd1234", "A fix", **MERGEABLE)
    chat.show("abcd1234")
    chat.tap("Merge")
    machine.stage("abcd1234", "Amended", commit="b" * 40)
    chat.main.evaluate("() => refreshNow()")
    chat.shows("Amended")
    chat.tap("Merge it")
    chat.shows("Its work has changed")
    assert chat.writes() == []


def test_merge_names_the_commit_that_the_board_showed(chat, machine):
    machine.stage("abcd1234", "A fix", **MERGEABLE)
    chat.show("abcd1234")
    chat.tap("Merge")
    chat.tap("Merge it")
    chat.main.locator(".outcome").wait_for()
    assert [call["commit"] for call in chat.writes()] == ["a" * 40]


def test_trying_an_undo_again_tells_that_the_first_had_gone_through(chat, machine):
    machine.stage("abcd1234", "A fix", **MERGEABLE)
    chat.show("abcd1234")
    chat.choose("Undo the last turn")
    chat.lose_answers()
    chat.tap("Go there")
    chat.shows("may or may not")
    chat.lose_answers(False)
    machine.stage("abcd1234", "Put back", **MERGEABLE | {"commit": "b" * 40})
    chat.refresh_until("Put back")
    chat.tap("Try again")
    expect(chat.main.locator(".outcome")).to_contain_text("An earlier tap")
    assert len(machine.effects) == 1


def test_a_second_tap_on_a_sheet_does_not_land_on_what_lay_under_it(chat, machine):
    machine.stage("abcd1234", "A task", **asking("permission", "ls"))
    chat.show("abcd1234")
    expect(chat.button("Allow")).to_be_enabled()
    chat.tap("More actions")
    chat.main.get_by_role("dialog").wait_for()
    chat.main.evaluate("""main => {
      main.querySelector("[aria-label=Close]").click();
      main.querySelector("[aria-label=Allow]").click();
    }""")
    chat.tap("Deny")
    chat.shows("Denied")
    assert [call["text"] for call in chat.writes()] == ["deny"]
