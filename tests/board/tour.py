"""A tour of every screen, over made-up clones.

`python -m tests.board.tour FOLDER` saves a picture of each there, in each of `LOOKS`.
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image

from shadowclone_hub.base.clock import utc_now
from tests.board import staged
from tests.board.app import AppBoard
from tests.board.chat import ChatBoard
from tests.board.driver import phone_page
from tests.support.browser import chromium
from tests.support.hub import ServedHub

# A width, a theme and a text size in percent.
LOOKS = [
    *((width, theme, 100) for width in (320, 430, 1280) for theme in ("light", "dark")),
    (320, "light", 200),
    (430, "dark", 200),
]
# What docs/images/board.png shows, side by side.
COVER = ["430-light-100-board", "430-light-100-done", "430-dark-100-comment"]


def tour(board, look):
    """Go through each screen, and call `look(name)` on it."""

    def at(name, words):
        board.shows(words)
        look(name)

    board.show()
    at("board", "3 of 5")
    board.main.get_by_role("heading", name="Working").evaluate(
        "heading => heading.scrollIntoView()"
    )
    look("list")
    board.tap("New task")
    board.select("When", "Every day")
    at("start", "Time zone")
    board.tap("Back")
    board.select("Since", "Last 12 hours")
    at("morning", "reported")
    board.open("Sum up new issues")
    at("schedule", "Resuming makes it yours")
    board.tap("Close")
    look("schedules")
    board.open("Desk sessions")
    at("sessions", "Tidy the imports")
    board.open("Split the address")
    at("session", "Last messages")
    board.tap("Back")
    board.tap("Back")
    board.open("Fix the cart")
    at("done", "A new test covers it")
    board.tap("More actions")
    at("menu", "Discard its work")
    board.tap("Close")
    board.tap("Merge")
    at("merge", "Merge into main?")
    board.tap("Cancel")
    for tab, words in {"Turns": "Turn 2", "Log": "42 passed", "Files": "README"}.items():
        board.tab(tab)
        at(tab.lower(), words)
    board.tab("Changes")
    at("changes", "adds in cents")
    board.tap("Comment on line 11")
    board.type("Your comment", "What about an empty cart?")
    look("comment")
    board.tap("Add comment")
    board.pick("chart.png", staged.png())
    board.button("Remove the photo").wait_for()
    look("composer")
    board.open("cart.png")
    at("picture", "Fit")
    for name, id, words in [
        ("permission", "k3v9x2ma", "Remember"),
        ("plan", "m2b8r4ty", "Approve"),
        ("choices", "w9e3j7ux", "Yen"),
        ("working", "p7d2w8qe", "Progress"),
        ("review", "r3v1e7ws", "Findings"),
        ("failed", "f4i1e2dx", "expected 1900"),
        ("entry", "race0001", "Ranked 1"),
    ]:
        board.show(id)
        at(name, words)
    board.open("Ranked 1")
    at("race", "Moved the search")


def tour_of_cards(chat, look):
    for name, call, words in [
        ("inline", {}, "Show all"),
        ("card", {"operation": "get", "id": "k3v9x2ma"}, "Allow"),
        ("card-done", {"operation": "get", "id": "t5n1c6hz"}, "cents"),
        ("card-error", {"operation": "get", "id": "unknown1"}, "No node has"),
    ]:
        chat.clear()
        chat.model_calls(**call)
        chat.shows(words)
        look(name)


def set_text_size(board, percent):
    change = "(_, size) => { document.documentElement.style.fontSize = size; }"
    board.main.evaluate(change, f"{percent}%")


def _saver(board, folder):
    def save(name):
        for width, theme, percent in LOOKS:
            board.page.set_viewport_size({"width": width, "height": 880})
            board.page.emulate_media(color_scheme=theme)
            set_text_size(board, percent)
            board.page.wait_for_timeout(100 if width > 320 else 600)
            board.page.screenshot(path=folder / f"{width}-{theme}-{percent}-{name}.png")
        set_text_size(board, 100)

    return save


def _save_cover(folder):
    pictures = [Image.open(folder / f"{name}.png") for name in COVER]
    width, height = pictures[0].size
    cover = Image.new("RGB", (3 * width + 4 * 32, height + 2 * 32), "#d9d7e6")
    for number, picture in enumerate(pictures):
        cover.paste(picture, (32 + number * (width + 32), 32))
    cover.quantize(dither=Image.Dither.NONE).save(folder / "board.png", optimize=True)


def _save_pictures(folder):
    machine = staged.StagedMachine()
    staged.a_busy_day(machine)
    staged.add_the_harder_cases(machine)
    staged.add_a_night(machine)
    with (
        tempfile.TemporaryDirectory() as home,
        ServedHub(Path(home, "hub"), machine=machine, clock=utc_now) as hub,
        chromium(Path.home()) as browser,  # with the fonts that are installed there
    ):
        hub.join("laptop")
        for kind, walk in ((AppBoard, tour), (ChatBoard, tour_of_cards)):
            with phone_page(browser, scale=1.5) as page:
                board = kind(page)
                if kind is AppBoard:
                    board.url = f"{hub.url}/board"
                    page.goto(board.url)
                    _saver(board, folder)("welcome")
                board.sign_in(hub)
                walk(board, _saver(board, folder))
    _save_cover(folder)


if __name__ == "__main__":
    _save_pictures(Path(sys.argv[1]))
