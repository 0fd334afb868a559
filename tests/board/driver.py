"""The board in Chromium, as a test taps it. Each host has a subclass of `Board`."""

import contextlib
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import new_page
from tests.support.waiting import until

READS = ("list", "get", "sessions")


@contextlib.contextmanager
def phone_page(browser, *, scale=1):
    """A page of its own, in which no script may fail."""
    phone = {"viewport": {"width": 390, "height": 844}, "device_scale_factor": scale}
    with new_page(browser, **phone, has_touch=True, reduced_motion="reduce") as page:
        page.context.add_init_script(path=Path(__file__).with_name("watch.js"))
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


class Board:
    """What a test does in any host. `main` is the locator of the board's `<main>`."""

    main = None

    def __init__(self, page):
        self.page = page

    def sign_in(self, hub):
        """`hub` is a `ServedHub`, or an `Owner` who serves one."""
        raise NotImplementedError

    def show(self, id=None):
        """Open the board afresh with the whole screen: at all clones, or at one clone's screen."""
        raise NotImplementedError

    def links(self):
        """The URLs that the board has had opened."""
        raise NotImplementedError

    def calls(self):
        return self.page.evaluate("wire.calls")

    def writes(self):
        return [call for call in self.calls() if call["operation"] not in READS]

    def lose_answers(self, lost=True):
        """Writes reach the hub, but their answers do not come back."""
        self.page.evaluate("lost => { wire.loseAnswers = lost; }", lost)

    @contextlib.contextmanager
    def holding(self, what="holdAnswers"):
        """The answers to writes, or with `holdReads` to reads, come only after this block."""
        hold = "what => { wire[what] = new Promise(resolve => { wire.release = resolve; }); }"
        self.page.evaluate(hold, what)
        yield
        self.page.evaluate("wire.release()")

    def button(self, name):
        return self.main.get_by_role("button", name=name, exact=True)

    def tap(self, name):
        self.button(name).tap()

    def open(self, words):
        """Tap the row that holds these words."""
        self.main.locator("button.row", has_text=words).first.tap()

    def tab(self, name):
        self.main.get_by_role("tab", name=name).tap()

    def type(self, label, text):
        self.main.get_by_label(label, exact=True).and_(self.main.locator("textarea, input")).fill(
            text
        )

    def select(self, label, option):
        self.main.get_by_role("combobox", name=label).select_option(label=option)

    def choose(self, action):
        """Tap an action in the clone's menu."""
        self.tap("More actions")
        self.main.get_by_role("dialog").get_by_role("button", name=action, exact=True).tap()

    def refresh_until(self, words):
        until(lambda: words in self.main.text_content() or self.tap("Refresh"), repr(words))

    def file(self, path):
        """A file of the tab Changes."""
        return self.main.locator("article.file", has=self.main.page.get_by_text(path, exact=True))

    def top_of(self, locator):
        return round(locator.evaluate("element => element.getBoundingClientRect().top"))

    def pick(self, name, data, media_type="image/png"):
        file = {"name": name, "mimeType": media_type, "buffer": data}
        self.main.locator("input[type=file]").set_input_files(file)

    def shows(self, words):
        expect(self.main).to_contain_text(words)
