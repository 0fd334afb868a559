"""The board's part in working while the owner is away: schedules, the morning, desk sessions."""

import pytest
from playwright.sync_api import expect

from tests.board import staged

pytestmark = pytest.mark.programs


def test_a_schedule_is_made_paused_resumed_and_removed_and_a_start_publishes(
    desk, project, phone, board
):
    def schedules():
        return phone.call("list")["schedules"]

    board.sign_in(desk)
    board.show()
    board.tap("New task")
    board.select("Repository", project)
    board.type("Task", "run: echo one > notes")
    board.select("When", "Every weekday")
    board.type("Time", "22:05")
    board.type("Time zone", "Nowhere")
    board.tap("Schedule")
    expect(board.main.get_by_role("alert")).to_contain_text("Nowhere")
    board.type("Time zone", "Asia/Tokyo")
    board.tap("Schedule")
    board.shows("Every weekday at 22:05")
    [made] = schedules()
    assert (made["when"], made["timezone"]) == ("5 22 * * 1-5", "Asia/Tokyo")

    desk.set_up("lock", "--stop-clones")
    desk.set_up("unlock")
    board.refresh_until("The hub was locked")
    board.open("Paused")
    board.tap("Resume")
    board.shows("Resumed")
    assert schedules()[0]["paused"] is None
    board.open("Next ")
    board.tap("Remove")
    board.tap("Remove it")
    board.shows("Removed")
    assert schedules() == []

    board.tap("New task")
    board.type("Task", "run: echo one > notes")
    board.main.get_by_role("checkbox", name="Publish when it is done").tap()
    board.tap("Start")
    expect(board.main.locator(".standing")).to_contain_text("Published")
    board.tap("Back")
    board.tap("New task")
    expect(board.main.get_by_role("checkbox")).not_to_be_checked()


def test_the_morning_held_up_schedules_and_desk_sessions_are_read(board, staged_hub, machine):
    staged.a_busy_day(machine)
    staged.add_a_night(machine)
    machine.stage("lastweek", "Of last week", 7 * 24 * 60, state="done")
    board.sign_in(staged_hub)
    board.show()
    board.shows("Of last week")
    expect(board.main.locator("button.row", has_text="Held up")).to_contain_text("quota")
    board.select("Since", "Last 12 hours")
    expect(board.main.locator(".totals strong")).to_have_text(["6", "51K", "$0.21"])
    assert "Of last week" not in board.main.text_content()
    board.open("Desk sessions")
    board.open("Waits at the desk")
    board.shows("Shall I drop the old column?")
    assert board.writes() == []


def test_a_models_since_and_a_sessions_id_each_open_their_own_card(chat, machine):
    staged.a_busy_day(machine)
    staged.add_a_night(machine)
    chat.model_calls(since="yesterday")
    expect(chat.main.locator(".totals")).to_contain_text("$0.21")
    chat.shows("2 paused or held up")
    chat.clear()
    chat.model_calls("get", id=staged.SESSION)
    chat.tap("Its last messages")
    chat.shows("Shall I drop the old column?")


def test_a_task_goes_to_no_other_repository_when_its_own_is_gone(chat, machine):
    machine.set_status(repositories=["a", "b"])
    chat.show()
    chat.tap("Start a task")
    chat.type("Task", "Mend it")
    machine.set_status(repositories=["b"])
    chat.refresh_until("is offline")
    expect(chat.button("Start")).to_be_disabled()
